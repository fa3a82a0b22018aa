"""A map from a file, as the values of a field on any grid."""

from typing import Any

from oceanhalo.domain.values import Source, source_of
from oceanhalo.grid.grid import Grid
from oceanhalo.readers.placing import placed
from oceanhalo.readers.samples import Samples
from oceanhalo.stencils.graph import FieldType


class Raster(Samples):
    def source(self, grid: Grid, kind: FieldType) -> Source:
        """A function that gives a field's values in any box of the grid, reprojected if the two differ."""
        on_grid = placed(self, grid, kind)
        on_grid.require_enough()
        return on_grid.source


@source_of.register
def _source_of_raster(raster: Raster, grid: Grid, kind: FieldType, read: Any = None) -> Source:
    return raster.source(grid, kind)

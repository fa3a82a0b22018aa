"""Running a model's `Start`, which makes a gradient from those of the fields that it keeps."""

from collections.abc import Mapping

from oceanhalo.domain import binding
from oceanhalo.domain.catalogue import Catalogue, Start
from oceanhalo.domain.field import Field, FieldCore, stored_of
from oceanhalo.domain.lowering import kernels_for
from oceanhalo.domain.operation import perform
from oceanhalo.domain.program import Program
from oceanhalo.faces import core_of
from oceanhalo.stencils.expression import as_number


class Conversion:
    """It is compiled for the first gradients that it is given, and then runs on any that lie as those did."""

    def __init__(self, catalogue: Catalogue, start: Start, given: Mapping[str, Field], result: FieldCore) -> None:
        self.start = start
        keywords = {f"by_{name}": given[name] for name in start.weights} | dict(start.scalars)
        value = core_of(as_number(binding.trace(catalogue, start.stencil, keywords))).ref
        kernels = kernels_for(catalogue, start.stencil.name, {result.kind: value}, derived=True)
        self._program, self._catalogue = Program(catalogue.weak, kernels, derived=True), catalogue.weak
        self._program.fields = []  # or it would keep those gradients alive
        self._names = {core_of(given[name]).kind: name for name in start.weights}

    def run(self, given: Mapping[str, Field], result: FieldCore) -> None:
        """Collective."""
        program, names, context = self._program, self._names, result.context
        read = (stored_of(given[names[k]]) if k in names else self._catalogue.stored(k.name) for k in program.kinds[1:])
        context.storage.widen(program.least_padding)
        context.storage.refit(fields := [result.stored, *read])
        perform(context, program.operation(fields, 1, self.start.scalars))

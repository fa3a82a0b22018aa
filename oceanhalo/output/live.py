"""A picture of a field as it is now."""

import io
import math
from pathlib import Path

from matplotlib.figure import Figure

from oceanhalo import drawing
from oceanhalo.domain.quantity import Quantity
from oceanhalo.errors import one_of
from oceanhalo.files import refusal

_MOST_ENTRIES = 2**22


class _Shown(Figure):
    """A notebook shows it even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(data := io.BytesIO(), format="png", bbox_inches="tight")
        return data.getvalue()


def plot(quantity: Quantity, path: Path | None, cut: str | None) -> Figure | None:
    """Collective. A large field is thinned, so that rank 0 never holds much."""
    context, stride, figures = quantity._context, 1, []
    while math.prod(-(-length // stride) for length in quantity.shape) > _MOST_ENTRIES:
        stride += 1
    values, grid = quantity.gather(stride=stride), context.grid
    lines = {name: grid.axes[name] for name, along in zip("zyx", quantity._kind.varies, strict=True) if along}
    axes = {name: (line.faces if name in quantity.stagger else line.centres)[::stride] for name, line in lines.items()}

    def draw() -> None:
        assert values is not None
        index, left = drawing.plane(axes, cut)
        picture = drawing.Picture(values[index], left, degrees=grid.radius is not None)
        name = quantity.name.removeprefix("derived ")
        figures.append(drawing.draw(picture, name, name, drawing.limits([picture], name), kind=_Shown))
        if path is not None:
            one_of("The picture's ending", path.suffix.lower(), (".png", ".pdf", ".svg"))
            try:
                figures[0].savefig(path, dpi=120, bbox_inches="tight")
            except OSError as error:
                raise refusal(path, error) from error

    context.comm.on_root(draw, f"plotting {quantity.name}")
    return figures[0] if figures else None

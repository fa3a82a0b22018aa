"""Draw the diagrams of docs/concepts.md: python -m scripts.manual.diagrams"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

TILES = ("#a6cee3", "#fdbf6f", "#b2df8a", "#cab2d6")
OWN, RIM, GHOST, INK = "#a6cee3", "#4f9bcb", "#fdbf6f", "#222222"
CENTRED = {"ha": "center", "va": "center"}


def box(axes: Axes, x: float, y: float, width: float, height: float, colour: str, text: str = "") -> None:
    axes.add_patch(Rectangle((x, y), width, height, facecolor=colour, edgecolor=INK))
    axes.text(x + width / 2, y + height / 2, text, **CENTRED)


def cells(axes: Axes, x: float, y: float, columns: int, rows: int, colour: str, outlined: bool = True) -> None:
    for i, j in np.ndindex(columns, rows):
        axes.add_patch(Rectangle((x + i, y + j), 1, 1, facecolor=colour, edgecolor="white", linewidth=0.8))
    if outlined:
        box(axes, x, y, columns, rows, "none")


def arrow(axes: Axes, start: tuple[float, float], end: tuple[float, float], text: str = "") -> None:
    axes.annotate(text, end, start, arrowprops={"arrowstyle": "->", "color": INK}, **CENTRED)


def staggering(axes: Axes) -> None:
    places = {"centres": "", "x faces": "x", "y faces": "y", "corners": "xy"}
    for n, (name, stagger) in enumerate(places.items()):
        cells(axes, 4 * n, 0, 3, 2, OWN)
        x, y = (np.arange(size + 1) if a in stagger else np.arange(size) + 0.5 for a, size in (("x", 3), ("y", 2)))
        axes.scatter(*np.meshgrid(4 * n + x, y), color=INK, s=25, zorder=3)
        axes.text(4 * n + 1.5, 2.5, name, **CENTRED)
        axes.text(4 * n + 1.5, -0.6, f'stagger="{stagger}"', family="monospace", **CENTRED)
    axes.set(xlim=(-0.3, 15.3), ylim=(-1, 3))


def tiles(axes: Axes) -> None:
    for rank, colour in enumerate(TILES):
        x, y = 6 * (rank % 2), 4 * (rank // 2)
        cells(axes, x, y, 6, 4, colour)
        axes.text(x + 3, y + 2, f"rank {rank}", backgroundcolor=colour, **CENTRED)
    axes.text(6, 8.8, "a grid of 12x8 cells, on the layout 2x2", **CENTRED)
    cells(axes, 16, 1, 8, 6, "#dddddd", outlined=False)
    for place, colour in zip(((17, 2, 6, 4), (23, 2, 1, 4), (17, 6, 6, 1), (23, 6, 1, 1)), TILES, strict=True):
        cells(axes, *place, colour, outlined=colour == TILES[0])
    axes.text(20, 4, "tile", backgroundcolor=TILES[0], **CENTRED)
    axes.text(20, 8.8, "rank 0's tile, with a halo one cell deep", **CENTRED)
    arrow(axes, (27.3, 4.5), (23.5, 4.5), "ghosts: copies\nof other\nranks' cells")
    arrow(axes, (20, -0.3), (19.5, 1.5), "ghosts beyond a wall")
    axes.set(xlim=(-0.3, 29.8), ylim=(-1, 9.5))


def walls(axes: Axes) -> None:
    rows = {
        '"mirror"': ("b", "a", "e", "d"),
        "oh.Value(v)": ("2v-b", "2v-a", "2v-e", "2v-d"),
        "periodic=True": ("d", "e", "a", "b"),
    }
    for n, (name, ghosts) in enumerate(rows.items()):
        for i, text in enumerate([*ghosts[:2], *"abcde", *ghosts[2:]]):
            box(axes, 1.5 * i, -1.4 * n, 1.5, 1, OWN if 2 <= i < 7 else "#dddddd", text)
        axes.text(-0.3, 0.5 - 1.4 * n, name, family="monospace", ha="right", va="center")
    axes.vlines([3, 10.5], -1.55, 1.15, color=INK, linewidth=4)
    for x, text in ((1.5, "ghosts"), (6.75, "the cells of an axis"), (12, "ghosts")):
        axes.text(x, 1.5, text, **CENTRED)
    axes.set(xlim=(-3.6, 13.7), ylim=(-3, 2))


def overlap(axes: Axes) -> None:
    for inset, colour in enumerate((GHOST, RIM, OWN)):
        cells(axes, inset, inset, 10 - 2 * inset, 8 - 2 * inset, colour, outlined=inset == 1)
    for y, text, colour in ((4, "interior", OWN), (1.5, "rim", RIM), (0.5, "halo", GHOST)):
        axes.text(5, y, text, bbox={"facecolor": colour, "edgecolor": "none", "pad": 0}, **CENTRED)
    box(axes, 12, 4.5, 2.5, 1.6, "white", "pack")
    box(axes, 14.5, 4.5, 9.5, 1.6, OWN, "compute the interior")
    box(axes, 24, 4.5, 3, 1.6, "white", "unpack")
    box(axes, 27, 4.5, 2.5, 1.6, RIM, "rim")
    box(axes, 14.5, 2.5, 7.5, 1.6, GHOST, "messages travel")
    arrow(axes, (12.8, 1.3), (29.5, 1.3), "time")
    axes.text(20.7, 7.2, "one pass, on one rank", **CENTRED)
    axes.set(xlim=(-0.3, 29.8), ylim=(-0.3, 8.3))


def tape(axes: Axes) -> None:
    forward, backward = ("inputs", "step 1", "step 2", "step 3"), ("gradient", "adjoint 1", "adjoint 2", "adjoint 3")
    for n, names in enumerate(zip(forward, backward, strict=True)):
        box(axes, 5 * n, 4, 3.6, 1.4, OWN if n else "white", names[0])
        box(axes, 5 * n, 0, 3.6, 1.4, GHOST if n else "white", names[1])
        arrow(axes, (5 * n + 3.6, 4.7), (5 * n + 5, 4.7))
        arrow(axes, (5 * n + 5, 0.7), (5 * n + 3.6, 0.7))
    for x in (6.8, 11.8, 16.8):
        arrow(axes, (x, 4), (x, 1.4))
    axes.text(11.8, 2.7, "the tape keeps what each adjoint reads", backgroundcolor="white", **CENTRED)
    box(axes, 20, 0, 3, 5.4, "white", "loss")
    axes.set(xlim=(-0.3, 23.3), ylim=(-0.3, 5.7))


if __name__ == "__main__":
    for draw in (staggering, tiles, walls, overlap, tape):
        figure = Figure(figsize=(8, 3))
        draw(figure.add_axes((0, 0, 1, 1), aspect="equal"))
        figure.axes[0].set_axis_off()
        figure.savefig(f"docs/pictures/{draw.__name__}.png", dpi=130, bbox_inches="tight")

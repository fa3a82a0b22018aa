import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oceanhalo as oh
from oceanhalo.grid.box import Box
from oceanhalo.grid.grid import cell_counts, three_axes
from oceanhalo.grid.layout import make_layout
from tests.support.checks import grid


def test_faces_number_one_more_at_walls():
    assert oh.Axis(4, bounds=(1, 3)).faces.tolist() == [1, 1.5, 2, 2.5, 3]
    assert oh.Axis(4, bounds=(1, 3), periodic=True).faces.tolist() == [1, 1.5, 2, 2.5]
    assert oh.Axis(49, bounds=(0, 1)).faces[-1] == 1


def test_a_stretched_axis_has_its_centres_midway():
    axis = oh.Axis(faces=[0, 1, 3, 7])
    assert (axis.cells, axis.bounds, axis.centres.tolist(), axis.widths.tolist()) == (3, (0, 7), [0.5, 2, 5], [1, 2, 4])


@pytest.mark.parametrize(
    ("make", "phrase"),
    [
        (lambda: oh.Axis(0), "whole number"),
        (lambda: oh.Axis(2.5), "whole number"),
        (lambda: oh.Axis(4, bounds=(1, 1)), "ascend"),
        (lambda: oh.Axis(4, bounds=(0, np.nan)), "finite"),
        (lambda: oh.Axis(4, bounds=3), "pair"),
        (lambda: oh.Axis(4, periodic="no"), "True or False"),
        (lambda: oh.Axis(faces=[0, 2, 1]), "entry 1 is 2"),
        (lambda: oh.Axis(5, faces=[0, 1, 2]), "faces alone"),
        (lambda: oh.Grid(x=64), "must be an Axis"),
        (lambda: make_layout(grid(8, 8), 4, "2x3"), "mpirun -n 6.*1x4, 2x2, 4x1"),
        (lambda: make_layout(grid(8, 8), 4, "2by2"), "as in 2x4"),
        (lambda: make_layout(grid(8, 8), 4, "2x1x2"), "more axes"),
        (lambda: make_layout(grid(3, 8), 4, "4x1"), "At most 3 rank"),
        (lambda: make_layout(grid(2, 2), 5, None), "fewer ranks"),
    ],
)
def test_bad_geometry_is_refused(make, phrase):
    with pytest.raises(oh.Error, match=phrase):
        make()


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(0, 9), st.booleans()), min_size=1, max_size=3))
def test_every_entry_has_one_owner(axes):
    counts, cells = [count for count, _, _ in axes], [count + more for count, more, _ in axes]
    periodic = "".join(name for name, axis in zip("xyz", axes, strict=False) if axis[2])
    layout = make_layout(grid(*cells, periodic=periodic), int(np.prod(counts)), counts)
    for stagger in itertools.product((0, 1), repeat=3):
        owners = np.zeros(
            [
                n + (s and not a.periodic)
                for n, s, a in zip(cell_counts(layout.grid), stagger, three_axes(layout.grid), strict=True)
            ]
        )
        for rank in range(np.prod(counts)):
            tile = layout.tile(rank)
            owners[tile.owned(stagger).shifted(tile.box.lo).slices] += 1
        assert (owners == 1).all()


@pytest.mark.parametrize(
    ("cells", "periodic", "ranks", "expected"),
    [
        ((4096, 256), "", 8, (1, 1, 8)),
        ((512, 512), "", 4, (1, 2, 2)),
        ((512, 512), "", 2, (1, 2, 1)),
        ((600, 512), "x", 2, (1, 2, 1)),
        ((2048, 2048, 2048), "xyz", 4096, (16, 16, 16)),
    ],
)
def test_the_default_layout_cuts_least(cells, periodic, ranks, expected):
    assert make_layout(grid(*cells, periodic=periodic), ranks, None).counts == expected


def test_a_short_layout_leaves_z_whole():
    assert make_layout(grid(8, 8, 8), 8, "1x8").counts == (1, 8, 1)


@given(st.tuples(*[st.integers(1, 6)] * 3), st.integers(1, 50))
def test_slabs_cover_a_box_in_memory_order(shape, most):
    numbers = np.arange(np.prod(shape)).reshape(shape)
    parts = [numbers[slab.slices].ravel() for slab in Box((0, 0, 0), shape).slabs(most)]
    assert max(map(len, parts)) <= most
    assert np.concatenate(parts).tolist() == numbers.ravel().tolist()

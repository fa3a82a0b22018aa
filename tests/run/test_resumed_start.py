"""A checkpoint replaces the fields that a script has started, so a start that was edited is reported."""

import contextlib
import io

import pytest

import oceanhalo as oh
from oceanhalo import notices
from tests.support.checks import grid
from tests.support.folders import shared_folder

pytestmark = pytest.mark.usefixtures("nothing_said_yet")


@pytest.mark.parametrize(("kind", "name"), [(oh.Diffusion, "T"), (oh.ShallowWater, "eta"), (oh.Inundation, "eta")])
@pytest.mark.slow
def test_only_another_start_gets_a_warning(kind, name, tmp_path, capsys):
    def warns(height, until):
        domain = oh.Domain(oh.Grid(x=oh.Axis(8, bounds=(0, 80)), y=oh.Axis(6, bounds=(0, 60))), device="cpu")
        model = kind(domain, **({} if kind is oh.Diffusion else {"bed": -10.0}))
        model.set(**{name: lambda x: height * (x < 40)})
        oh.Simulation(model, output=oh.Output(tmp_path / "a.h5", every=1, resume=True)).run(until=until)
        return "the new start is not used" in capsys.readouterr().err

    assert [warns(0.1, 1), warns(0.1, 2), warns(0.1, 3), warns(0.2, 4)] == [False, False, False, True]


@pytest.mark.ranks(2)
@pytest.mark.backends("staged")
def test_another_device_and_layout_are_no_other_start(job):
    job.patch.setattr(notices, "_said", set())

    def warns(domain, height, until):
        model = oh.Diffusion(domain)
        model.set(T=lambda x: height * x)
        with contextlib.redirect_stderr(io.StringIO()) as said:
            oh.Simulation(model, output=oh.Output(folder / "a.h5", every=1, resume=True), dt=1 / 1024).run(until=until)
        return "the new start is not used" in said.getvalue()

    with shared_folder(job) as folder:
        assert not warns(oh.Domain(grid(8, 6), comm=job.comm, device="cpu", layout="2x1"), 0.1, 1 / 512)
        assert not warns(job.domain(grid(8, 6), layout="1x2"), 0.1, 2 / 512)
        assert warns(job.domain(grid(8, 6), layout="1x2"), 0.2, 3 / 512) == (job.rank == 0)

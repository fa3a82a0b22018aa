"""A checkpoint replaces the fields that a script has started, so a start that was edited is reported."""

import pytest

import oceanhalo as oh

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

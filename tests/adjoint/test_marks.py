"""Numbers that leave a tape and come back are named once. Those that are only looked at are not."""

import copy
import json
import pickle

import numpy as np
import pytest

import oceanhalo as oh
from tests.support.checks import grid, noise

pytestmark = pytest.mark.usefixtures("nothing_said_yet")


def scale(T, by):
    return {"T": T * by}


def decay(T, dt):
    return {"T": T - dt * T}


def captured(domain, T):
    mean = T.sum() / 12
    domain.apply(lambda T: {"T": T - mean})


def in_a_list(domain, T):
    ends = [T.min(), T.max()]
    domain.apply(lambda T: {"T": T - ends[0]})


def in_derived(domain, T):
    mean = T.sum() / 12
    T.set(domain.derived(lambda T: T - mean))


def added_in_place(domain, T):
    values = np.ones(T.shape)
    values += T.gather()
    T.set(values)


def in_a_model(domain, T):
    oh.Model(domain, step=scale, scalars={"by": T.max()}).advance(steps=2)


RETURNS = {
    "the scalar by": [
        lambda domain, T: domain.apply(scale, by=1 / np.sqrt(abs(-T.sum()) ** 2 + 1), steps=9),
        lambda domain, T: domain.apply(scale, by=np.float64(2) * domain.reduce(T.min, T.max)[1]),
        lambda domain, T: domain.apply(scale, by=T.gather().mean()),
        lambda domain, T: domain.apply(scale, by=T.gather()[1, 2]),
        lambda domain, T: domain.apply(scale, by=oh.per_step([1.0, T.min()]), steps=2),
        lambda domain, T: domain.apply(lambda T, by: {"T": T * by[1]}, by=T.gather()[0]),
        lambda domain, T: T.set(domain.derived(lambda T, by: T * by, by=T.max())),
        in_a_model,
    ],
    "a value for field T": [
        lambda domain, T: T.set(np.roll(np.where(T.gather() > 0, T.gather().T.T.copy(), 0), 1)),
        lambda domain, T: T.set(np.fft.irfft2(np.fft.rfft2(T.gather()))),
        lambda domain, T: T.set(lambda x, top=T.max(): x * top),  # noqa: B008
        lambda domain, T: T.set(T.min()),
        added_in_place,
    ],
    "a number that a stencil takes": [captured, in_a_list, in_derived],
    "a value that is injected": [lambda domain, T: domain.apply(oh.Points(domain, [(1, 1)]).inject(T, [T.max()]))],
}


def started(dtype="float64"):
    domain = oh.Domain(grid(4, 3), device="cpu", dtype=dtype)
    return domain, domain.field("T", noise((3, 4)))


@pytest.mark.parametrize(("what", "number"), [(what, n) for what, each in RETURNS.items() for n in range(len(each))])
def test_a_number_that_comes_back_is_named_once_and_changes_no_bit(what, number, capsys):
    (domain, T), plain = started("float32"), started("float32")
    with oh.Tape(domain):
        RETURNS[what][number](domain, T)
    RETURNS[what][number](*plain)
    (line,) = [each for each in capsys.readouterr().err.splitlines() if "warning" in each]
    assert what in line and all(remedy in line for remedy in ("oh.total", "oh.with_adjoint", "float(x)"))
    assert T.checksum() == plain[1].checksum()


def test_looking_choosing_a_step_and_holding_fixed_are_silent(capsys):
    domain, T = started()
    with oh.Tape(domain):
        earlier = T.sum()
    with oh.Tape(domain):
        domain.apply(scale, by=earlier)
        domain.apply(decay, dt=0.1 / T.max())
        oh.Model(domain, step=decay).advance(dt=0.1 / T.max(), steps=2)
        domain.derived(scale_alone := lambda T, by: T * by, by=T.max()).sum()
        T.set(domain.derived(scale_alone, by=float(T.max())))
        T.set(np.asarray(T.gather()) * 2)
        T.set(T.gather() > 0)
    assert "warning" not in capsys.readouterr().err


def test_a_simulation_with_output_is_silent(capsys, tmp_path):
    domain = oh.Domain(grid(6, 5), device="cpu")
    model = oh.Diffusion(domain, diffusivity=1 + noise((5, 6)) / 2)
    model.set(T=noise((5, 6)))
    with oh.Tape(domain):
        oh.Simulation(model, output=oh.Output(tmp_path / "run.nc", every=0.5)).run(until=1.0)
    assert "warning" not in capsys.readouterr().err


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_marked_values_print_save_and_round_as_plain_ones(dtype):
    def uses(T):
        total, array = T.sum(), T.gather()
        values = [total, array, array[0, 0], array.mean(), array * total, total * array[0, 0], divmod(total, 2), +total]
        values += [np.linalg.norm(array), array @ array.T, list(array[0]), np.float32(3) / total, copy.deepcopy(array)]
        return repr(values), f"{total:.3f} {total} {array}", json.dumps(total), repr(pickle.loads(pickle.dumps(values)))

    domain, T = started(dtype)
    with oh.Tape(domain):
        found = uses(T)
        assert b"oceanhalo" not in pickle.dumps([T.sum(), T.gather()])
    assert found == uses(T)
    assert type(T.sum()) is float and type(T.gather()) is np.ndarray


def reversed_in_time(domain, T):
    points = oh.Points(domain, [[1.2, 1.1]])
    domain.apply([traces := points.record("T")], steps=2)
    domain.apply([points.inject("T", traces.values[::-1])], steps=2)


def in_the_loss(domain, T):
    mean = T.sum() / 12
    return domain.derived(lambda T: T / mean)


def a_tensor(domain, T):
    import torch

    domain.apply(scale, by=torch.tensor(2.0, requires_grad=True))


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (reversed_in_time, "or record that was read"),
        (in_the_loss, "a number in the loss comes from"),
        (lambda domain, T: domain.apply(scale, by=T.interior.mean()), "the scalar by comes from"),
        (lambda domain, T: domain.field("other").set(T.interior), "a value for field other comes from"),
        (a_tensor, "a tensor that requires a gradient"),
    ],
)
def test_other_ways_round_the_tape_are_named_too(run, words, capfd):
    domain = oh.Domain(grid(4, 3))
    T = domain.field("T", noise((3, 4)))
    with oh.Tape(domain) as tape:
        loss = run(domain, T)
    tape.gradient(loss or T, wrt="T")
    assert words in capfd.readouterr().err

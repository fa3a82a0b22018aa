"""The kernels' own exp, log, sin and their kin: how accurate they are, and that all devices give the same bits."""

import functools
import re
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import oceanhalo as oh
from benchmarks.functions import hard_arguments, near_quarter_turns, ulps, without_subnormals
from oceanhalo.compiler.body import Array, new_body
from oceanhalo.compiler.emit_llvm import LlvmSource
from oceanhalo.devices.cpu import jit
from oceanhalo.errors import InputError
from oceanhalo.stencils import graph
from oceanhalo.stencils.expression import call
from oceanhalo.stencils.maths import constants
from oceanhalo.stencils.operations import LIBRARY, OPERATIONS
from tests.support.assembly import assembly
from tests.support.checks import assert_same_bits, grid, noise
from tests.support.launch import ROOT

DTYPES = pytest.mark.parametrize("dtype", ["float32", "float64"])
NAMES = sorted(LIBRARY)
MOST_ULPS = dict.fromkeys(NAMES, 2) | dict.fromkeys(["tanh", "sinh", "arctan2"], 3) | {"power": 1, "cbrt": 1}
MOST_ULPS["fmod"] = 0
HARD, RAW = 16384, 4096
CELLS = grid(173, 126)


def special_arguments(name, dtype):
    kind = np.finfo(dtype)
    sizes = [0, kind.smallest_subnormal, kind.tiny * 0.75, kind.tiny, kind.eps, 0.5, 1 - kind.epsneg, 1, 2, 2.5, 3]
    sizes += [1 / kind.eps + 1, 2 / kind.eps, 1 / kind.tiny, kind.max, np.inf, np.nan]
    values = np.array([sign * size for size in sizes for sign in (1, -1)], dtype)
    return [each.ravel() for each in np.meshgrid(*[values] * getattr(np, name).nin)]


def raw_arguments(name, dtype):
    """Any bits, those of subnormals and NaNs too. Many end in zeros, so that their products are ties to round."""
    kind, random = np.finfo(dtype), np.random.default_rng(0)
    shape, word = (getattr(np, name).nin, RAW), f"u{kind.bits // 8}"
    zeros = random.integers(kind.nmant, size=shape, dtype=word)
    return (random.integers(2**kind.bits, size=shape, dtype=word) >> zeros << zeros).view(dtype)


def exact_cases(dtype):
    """For some functions, rows of arguments and a result that the type holds exactly."""
    kind = np.finfo(dtype)
    most, twos = 2 ** (kind.nmant + 1), range(kind.minexp, kind.maxexp)
    roots = np.random.default_rng(0).integers(1, int(most ** (1 / 3)), 300).tolist()
    powers = [(x, y, x**y) for x in range(-40, 41) for y in range(54) if abs(x) ** y < most]
    powers += [(x**4, y / 4, x**y) for x in range(2, 30) for y in range(1, 12) if x**y < most]
    powers += [(x / 8, y, Fraction(x, 8) ** y) for x in range(1, 30) for y in range(2, 5)]
    sides = [(a * a - b * b, 2 * a * b, a * a + b * b) for a in range(2, 20) for b in range(1, a)]
    return {
        "log2": [(2.0**n, n) for n in twos],
        "log10": [(10**n, n) for n in range(30) if 5**n < most],
        "cbrt": [(x**3 * size**3, x * size) for x in roots for size in (1, -(2.0**-41), 2.0**30)],
        "power": [*powers, *((2, n, 2.0**n) for n in twos)],
        "hypot": [np.array(each) * size for each in sides for size in (1, kind.tiny, 2.0 ** (kind.maxexp - 11))],
        "arctan": [(1, np.pi / 4)],
        "arcsin": [(1, np.pi / 2)],
        "arccos": [(-1, np.pi)],
    }


def evaluate(domain, arguments):
    """Each function of its own arguments, all in one kernel."""
    for name, arrays in arguments.items():
        domain.field(name)
        for place, values in enumerate(arrays):
            assert values.size <= np.prod(CELLS.shape)
            domain.field(f"{name}_{place}", np.resize(values, CELLS.shape))
    calls = {name: ", ".join(f"{name}_{place}" for place in range(len(arrays))) for name, arrays in arguments.items()}
    results = ", ".join(f"{name!r}: np.{name}({call})" for name, call in calls.items())
    domain.apply(eval(f"lambda {', '.join(calls.values())}: {{{results}}}"))
    return {name: domain[name].gather().ravel()[: arrays[0].size] for name, arrays in arguments.items()}


def on_cpu(arguments, dtype):
    """Functions that are not asked for get a zero, so that one kernel serves all tests."""
    zeros = {name: [np.zeros(1, dtype)] * getattr(np, name).nin for name in NAMES}
    return evaluate(oh.Domain(CELLS, dtype=dtype, device="cpu"), zeros | arguments)


def assert_all_same(got, expected):
    for name in expected:
        try:
            assert_same_bits(got[name], expected[name])
        except AssertionError as error:
            raise AssertionError(f"{name} differs") from error


@functools.cache
def all_arguments(dtype):
    def joined(name):
        kinds = hard_arguments(name, dtype, HARD), special_arguments(name, dtype), raw_arguments(name, dtype)
        return [np.concatenate(each) for each in zip(*kinds, strict=True)]

    return {name: joined(name) for name in NAMES}


@DTYPES
def test_errors_are_within_their_bounds(dtype):
    arguments = all_arguments(dtype)
    results = on_cpu(arguments, dtype)
    errors = {name: ulps(results[name], name, *map(without_subnormals, arguments[name])).max() for name in NAMES}
    assert {name: error for name, error in errors.items() if not error <= MOST_ULPS[name]} == {}


def test_the_hard_arguments_hold_the_float_nearest_to_a_multiple_of_half_pi():
    worst = 6381956970095103 * 2.0**797
    assert abs(np.cos(worst)) < 2**-60
    assert worst in near_quarter_turns("float64")
    assert np.isin(near_quarter_turns("float64"), all_arguments("float64")["cos"]).all()


@DTYPES
def test_zeros_infinities_and_nan_are_numpys_and_subnormals_are_zero(dtype):
    arguments = {name: special_arguments(name, dtype) for name in NAMES}
    for name, got in on_cpu(arguments, dtype).items():
        flushed = [without_subnormals(each) for each in arguments[name]]
        with np.errstate(all="ignore"):
            exact = getattr(np, name)(*(each.astype(np.longdouble) for each in flushed))
            expected = without_subnormals(exact.astype(dtype))
        special = np.any([(each == 0) | ~np.isfinite(each) for each in (*flushed, expected)], axis=0)
        assert_all_same({name: got[special]}, {name: expected[special]})


@DTYPES
def test_results_that_the_type_holds_are_exact(dtype):
    columns = {name: np.array(rows, float).astype(dtype).T for name, rows in exact_cases(dtype).items()}
    results = on_cpu({name: each[:-1] for name, each in columns.items()}, dtype)
    for name, each in columns.items():
        np.testing.assert_array_equal(results[name], each[-1], err_msg=name)


class Wide(jit.Target):
    vector_bytes = 64


@DTYPES
def test_the_width_of_the_vectors_changes_no_bit(dtype, monkeypatch):
    arguments, own = all_arguments(dtype), jit.this_processor()
    expected = on_cpu(arguments, dtype)
    other = jit.Target(own.triple, "haswell") if own.vector_bytes == 64 else Wide(own.triple, "generic", own.features)
    monkeypatch.setattr(jit, "this_processor", lambda: other)
    domain = oh.Domain(CELLS, dtype=dtype, device="cpu")
    assert_all_same(evaluate(domain, arguments), expected)
    lanes = other.vector_bytes // np.dtype(dtype).itemsize
    assert f"%real = type <{lanes} x" in domain.describe(lambda exp: {"exp": exp + 1}).source


@DTYPES
@pytest.mark.ranks(1)
@pytest.mark.backends("staged")
def test_a_gpu_gives_the_bits_of_the_cpu(job, dtype):
    arguments = all_arguments(dtype)
    expected = evaluate(job.alone(CELLS, dtype=dtype), arguments)
    assert_all_same(evaluate(job.domain(CELLS, dtype=dtype), arguments), expected)


@pytest.mark.ranks(1)
@pytest.mark.backends("cpu", "staged")
def test_functions_of_neighbours_coordinates_scalars_and_literals(job):
    def terms(a, right, above, x, y, s):
        huge = np.sin(2.0**70 * a) + np.tan(2.0**70 * y) / 100
        return huge + np.cos(x) + abs(a) ** s + 3**a + abs(a) ** 1.7 + np.hypot(right, above) + np.arctan2(s, a)

    def stencil(a, x, y, s):
        shared = terms(a, a.at(x=1), a.at(y=1), x, y, s)
        return {"b": shared.at(x=-1) + 2 * shared + 3 * shared.at(y=-1)}

    cells, a = grid(37, 9, periodic="xy"), noise((9, 37))
    domain = job.domain(cells)
    domain.field("a", a), domain.field("b")
    domain.apply(stencil, s=0.3)
    y = domain.derived(lambda a, y: 0 * a + y).gather()
    each = terms(a, np.roll(a, -1, 1), np.roll(a, -1, 0), np.arange(37) + 0.5, y, 0.3)
    expected = each[1:, :-1] + 2 * each[1:, 1:] + 3 * each[:-1, 1:]
    np.testing.assert_allclose(domain["b"].gather()[1:, 1:], expected, rtol=0, atol=1e-13)


def body_of(names, dtype):
    fields = [graph.leaf("field", Array(number, (1, 1, 1))) for number in range(2)]
    results = [graph.operation(name, *fields[: getattr(np, name).nin]) for name in names]
    return new_body(dict(enumerate(results, 2)), {}, [], 0, dtype)


@DTYPES
@pytest.mark.parametrize("triple, name", [("aarch64-linux-gnu", "generic"), ("x86_64-linux-gnu", "haswell")])
def test_neon_and_avx2_need_no_library(triple, name, dtype):
    target = jit.Target(triple, name)
    text = assembly(LlvmSource(body_of(NAMES, dtype), target.vector_bytes).text, target)
    symbols = {*re.findall(r"(?:\$|:abs_g0_nc:|:got:|\b(?:bl|callq)\s+)([A-Za-z_]\w*)", text)}
    assert symbols == {"huge_sine", "huge_tangent", "long_remainder"}


def test_each_cost_is_near_that_of_the_expansion():
    counted = {}
    for name in NAMES:
        nodes = graph.nodes_in_order([body_of([name], "float64").results[0].node])
        counted[name] = sum(OPERATIONS[node.op].cost for node in nodes if node.args)
    assert {name: OPERATIONS[name].cost for name in NAMES} == pytest.approx(counted, rel=0.1)


def test_a_stencil_cannot_call_the_primitives():
    with pytest.raises(InputError, match="fma does not work"):
        call("fma", 1, 2, 3)


@pytest.mark.slow
def test_the_constants_are_those_that_the_script_makes():
    made = subprocess.check_output([sys.executable, ROOT / "scripts" / "maths_constants.py"], text=True)
    assert made == Path(constants.__file__).read_text()

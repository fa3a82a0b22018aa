"""The same sea and stepper in JAX: one jitted scan, in the fastest of several forms."""

import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name

from benchmarks.gradients.contest import seconds
from benchmarks.peers import problems as p
from oceanhalo.models.steppers import STEPPERS

jax.config.update("jax_enable_x64", True)

_TRIAL_STEPS = 8
_POLICIES = {
    "the state": jax.checkpoint_policies.nothing_saveable,
    "the state and the shared terms": jax.checkpoint_policies.save_only_these_names("shared"),
    "everything": jax.checkpoint_policies.everything_saveable,
}


def _rolled(array):
    return lambda i, j: jnp.roll(array, (-j, -i), (0, 1))


def _sliced(array):
    rows, columns = array.shape
    return lambda i, j: array[1 + j : rows - 1 + j, 1 + i : columns - 1 + i]


class Form(NamedTuple):
    shifts: str
    kept: str

    def __str__(self):
        return f"{self.shifts}, keeping {self.kept}"

    def rates(self, fields):
        reader = _rolled if self.shifts == "rolls" else _sliced
        fields = fields if self.shifts == "rolls" else [jnp.pad(field, 2, mode="wrap") for field in fields]
        shared = [checkpoint_name(term(0, 0), "shared") for term in p.intermediates(*map(reader, fields))]
        return p.rates(*map(reader, shared))


# A barrier after the shared terms gained nothing, and carrying them through the scan was slower. Both are left out.
FORMS = [Form(*each) for each in itertools.product(("slices", "rolls"), _POLICIES)]


def _weights(steps):
    """A row for each evaluation of Adams-Bashforth, its start included."""
    rows, gaps = [], ()
    for _ in range(steps):
        evaluations, gaps = STEPPERS["ab3"].step(p.DT, gaps)
        rows += [each.weights for each in evaluations]
    return jnp.array(rows)


def _compiled(form, start, steps):
    @functools.partial(jax.checkpoint, policy=_POLICIES[form.kept], prevent_cse=False)  # as is advised in a scan
    def evaluate(state, w):
        fields, old, older = state
        now = form.rates(fields)
        terms = zip(fields, now, old, older, strict=True)
        return ([field + w[0] * a + w[1] * b + w[2] * c for field, a, b, c in terms], now, old), None

    def loss(fields):
        zeros = tuple(map(jnp.zeros_like, fields))
        ((eta, _, _), _, _), _ = jax.lax.scan(evaluate, (fields, zeros, zeros), _weights(steps))
        return jnp.sum(eta**2)

    start = jax.device_put(start)
    function = jax.jit(jax.value_and_grad(loss)).lower(start).compile()
    return lambda: jax.block_until_ready(function(start))


def _trial(form, start):
    run = _compiled(form, start, _TRIAL_STEPS)
    return min(seconds(run) for _ in range(2))


def fastest(start, steps, forms):
    """The form that wins a short run, and its function for the value and the gradient."""
    best = min(forms, key=lambda form: _trial(form, start)) if forms[1:] else forms[0]
    return best, _compiled(best, start, steps)

"""What is public stays. `python -m tests.test_api` adds what is new to public_api.txt, and removes nothing."""

import importlib.metadata
import inspect
import re
import types

import typer

import oceanhalo as oh
import oceanhalo.jax
import oceanhalo.torch
from oceanhalo import applications
from oceanhalo.cli.main import app
from oceanhalo.readers.settings import _kinds, _tables_in
from scripts.manual.reference import NOT_CALLED, RETURNED, is_ours
from tests.support import launch

PINNED = launch.ROOT / "tests/public_api.txt"
ROOMS = {"torch": oceanhalo.torch, "jax": oceanhalo.jax}


def is_made_by_users(thing):
    return inspect.isclass(thing) and thing not in (*NOT_CALLED, *RETURNED)


def parameters(name, function):
    """A line for each, so that a new option adds a line and changes none."""
    listed = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for place, each in enumerate(listed):
        where = "" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else f"{place}: "
        yield f"{name}({where}{each.replace(annotation=each.empty)})"


def describe(name, thing):
    yield name
    if inspect.isfunction(thing):
        yield from parameters(name, thing)
    if inspect.isclass(thing) and not issubclass(thing, Exception):
        if is_made_by_users(thing):
            yield from parameters(name, thing)
        for member in sorted({*dir(thing), *getattr(thing, "__dataclass_fields__", ())}):
            if not member.startswith("_"):
                yield from describe(f"{name}.{member}", getattr(thing, member, None))


def keys(place, table):
    """Each key by its place in a run file, as model.bed[gaussian].radius, where brackets hold a table's kind.

    A sum's terms and a nest's options are tables that are pinned elsewhere, so only their kinds are listed.
    """
    for name, field in table.model_fields.items():
        yield f"{place}{name}"
        for inner in set(_tables_in(field.annotation)):
            kinds = "".join(f"[{kind}]" for kind in _kinds(inner) if name != "model")
            is_repeated = name == "terms" or place.endswith("nests.model.")
            yield from [f"{place}{name}{kinds}"] if is_repeated else keys(f"{place}{name}{kinds}.", inner)


def public():
    for name in oh.__all__:
        yield from describe(name, getattr(oh, name))
    for prefix, room in ROOMS.items():
        for name in room.__all__:
            yield from describe(f"{prefix}.{name}", getattr(room, name))
    for made in RETURNED:
        yield from describe(f"<{made.__name__}>", made)
    for name, command in typer.main.get_command(app).commands.items():
        yield from (
            f"oceanhalo {name} {flag}" for each in command.params for flag in (*each.opts, *each.secondary_opts)
        )
    for model in applications.MODELS:
        yield from keys(f"run file of {model}: ", applications.experiment_type(model).schema)


def test_nothing_public_has_changed_and_all_of_it_is_pinned():
    """A parameter that was needed may gain a default, which breaks no call."""
    now, pinned = set(public()), set(PINNED.read_text().splitlines())
    assert now <= pinned <= now | {f"{line.partition('=')[0]})" for line in now if "=" in line}


def test_the_manual_lists_every_name():
    listed = re.findall(r"`([\w.]+)`", (launch.ROOT / "docs/api.md").read_text())
    names = [f"oceanhalo.{prefix}.{name}" for prefix, room in ROOMS.items() for name in room.__all__]
    assert {*names, *(f"oh.{name}" for name in oh.__all__), *(each.__name__ for each in RETURNED)} <= set(listed)


def undocumented(name, thing):
    """What the reference would lack: a docstring, or the meaning of a parameter."""
    if not (text := inspect.getdoc(thing)):
        yield name
    elif inspect.isfunction(thing) or is_made_by_users(thing):
        taken = inspect.signature(thing).parameters.keys() - {"self"}
        yield from (f"{name}({each})" for each in taken if not re.search(rf"^ +\**{each}:", text, re.MULTILINE))
    for member in dir(thing) if inspect.isclass(thing) else ():
        value = inspect.getattr_static(thing, member)
        if not member.startswith("_") and isinstance(value, types.FunctionType | property | classmethod):
            yield from undocumented(f"{name}.{member}", getattr(thing, member))


def test_every_name_and_parameter_is_documented():
    things = [*(getattr(oh, name) for name in filter(is_ours, oh.__all__)), *RETURNED]
    things += [getattr(room, name) for room in ROOMS.values() for name in room.__all__]
    assert not [lack for thing in things for lack in undocumented(thing.__name__, thing)]


def test_importing_loads_no_library_but_numpy_and_psutil():
    code = "import sys; before = set(sys.modules); import oceanhalo; print(*set(sys.modules) - before)"
    loaded = {name.partition(".")[0] for name in launch.succeed("-c", code).stdout.split()}
    assert loaded & importlib.metadata.packages_distributions().keys() - {"oceanhalo"} == {"numpy", "psutil"}


if __name__ == "__main__":
    before = PINNED.read_text().splitlines() if PINNED.exists() else []
    PINNED.write_text("".join(f"{line}\n" for line in sorted({*before, *public()})))

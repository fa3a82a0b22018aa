"""A model's scalars in a checkpoint.

Python's and NumPy's numbers, text, NumPy's arrays, fields, and lists, tuples and dicts of these are kept. Any other
thing must be as the run began, for a resumed run has it from the script.
"""

import base64
import contextlib
import io
import json
import numbers
import pickle
import zlib
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from oceanhalo.domain.field import Field
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.guards import Unpicklable
from oceanhalo.models.model import Model
from oceanhalo.notices import warn_once
from oceanhalo.stencils.arrays import is_library_array, on_host

_PLAIN = (bool, int, float, str, type(None))
_RULE = "Let only numbers, NumPy arrays, fields and lists of them change, and alike on all ranks."


class _NotKeptError(Exception):
    """A checkpoint cannot hold this."""


class KeptScalars:
    """It is made as a run begins. Its methods are collective.

    A thing that a scalar held then is known by its place, as `w[0]`, and is restored in place: the script may hold it.
    """

    def __init__(self, model: Model) -> None:
        self._model, self._comm = model, core_of(model).context.comm
        self._is_strict = core_of(model).has_own_python
        """Without own Python only callbacks change scalars, and may set them again, so a loss is no refusal."""
        self._things = dict(pair for name, value in model.scalars.items() for pair in _within(name, value))
        self._places = {id(thing): place for place, thing in self._things.items()}
        self._checksums: dict[str, int | None] = {}
        """Of the things that cannot be kept, as they began."""
        self._began = self._texts()

    def state(self) -> dict[str, Any]:
        """For JSON: the scalars that have changed, and the names of those that a resumed run would have wrong."""
        texts = dict.fromkeys(self._began) | self._texts()
        changed = {name: text for name, text in texts.items() if text is None or text != self._began.get(name)}
        sums = {name: text and zlib.crc32(text.encode()) for name, text in changed.items()}
        by_rank = self._comm.allgather(sums, "comparing the scalars")
        lost = sorted({n for own in by_rank for n in own if own[n] is None or any(o.get(n) != own[n] for o in by_rank)})
        for name in lost if self._is_strict and self._comm.rank == 0 else ():
            warn_once(f"the run cannot be resumed, for no checkpoint holds what the scalar {name} has become. {_RULE}")
        kept = {name: json.loads(text) for name, text in changed.items() if text}
        return {"scalars": kept} | ({"lost": lost} if lost else {})

    def require_none_lost(self, state: Mapping[str, Any]) -> None:
        for name in state.get("lost", ()):
            fault = f"the scalar {name} had changed to what no checkpoint holds. {_RULE}"
            if self._is_strict:
                raise InputError(f"The run cannot resume: {fault} Then start a new run.")
            if self._comm.rank == 0:
                warn_once(f"the run resumes, but {fault}")

    def restore(self, state: Mapping[str, Any]) -> None:
        self._model.scalars.update({name: self._decoded(code) for name, code in state["scalars"].items()})

    def _texts(self) -> dict[str, str | None]:
        texts: dict[str, str | None] = dict.fromkeys(self._model.scalars)
        for name, value in self._model.scalars.items():
            with contextlib.suppress(_NotKeptError):
                texts[name] = json.dumps(self._encoded(value))
        return texts

    def _encoded(self, value: Any) -> Any:
        """A plain value, or a list of its kind, its contents and its place."""
        kind, place = type(value), self._places.get(id(value))
        if kind in _PLAIN:
            return value
        if kind in (complex, Fraction):
            return [kind.__name__, str(value), None]
        if kind in (list, tuple, dict):
            entries = [self._encoded(each) for each in (value.items() if kind is dict else value)]
            return [kind.__name__, entries, None if kind is tuple else place]
        if isinstance(value, Field) and self._model.domain.fields.get(value.name) is value:
            return ["field", value.name, None]
        if (kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
            np.save(file := io.BytesIO(), value)
            text = base64.b64encode(file.getvalue()).decode()
            return ["array", text, place] if kind is np.ndarray else ["entry", text, None]
        if place is not None and self._checksums.setdefault(place, found := _checksum(value)) == found:
            return ["as it began", None, place]
        if isinstance(value, numbers.Real) and not self._is_strict:
            return float(value)
        raise _NotKeptError

    def _decoded(self, code: Any) -> Any:
        if not isinstance(code, list):
            return code
        kind, contents, place = code
        thing: Any = self._things.get(place)
        value = thing if kind == "as it began" else self._made(kind, contents)
        if thing is value or type(thing) is not type(value) or (kind == "array" and thing.shape != value.shape):
            return value
        if kind == "dict":
            thing.clear()
            thing.update(value)
        elif kind == "list":
            thing[:] = value
        elif thing.flags.writeable:
            thing[...] = value
        return thing

    def _made(self, kind: str, contents: Any) -> Any:
        if kind == "field":
            return self._model.domain[contents]
        if kind in ("array", "entry"):
            array = np.load(io.BytesIO(base64.b64decode(contents)))
            return array if kind == "array" else array[()]
        make: Any = next(each for each in (complex, Fraction, list, tuple, dict) if each.__name__ == kind)
        return make(contents if isinstance(contents, str) else map(self._decoded, contents))


def as_settings(name: str, value: Any) -> dict[str, Any]:
    """How a scalar began, which a resumed run must share. Older files know all but numbers only as "varying"."""
    if isinstance(value, numbers.Real):
        return {name: float(value)}
    words = json.loads(json.dumps(value, default=_in_words, skipkeys=True))
    return {name: "varying"} | ({} if words == "varying" else {f"the scalar {name}": words})


def _in_words(value: Any) -> Any:
    if isinstance(value, Field):
        return f"the field {value.name}"
    if is_library_array(value):
        with contextlib.suppress(InputError):
            return np.asarray(on_host(value)).tolist()
    return str(value) if isinstance(value, numbers.Number) else "varying"


def _within(place: str, value: Any) -> Iterator[tuple[str, Any]]:
    if type(value) not in _PLAIN:
        yield place, value
    if type(value) in (list, tuple, dict):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _within(f"{place}[{key!r}]", each)


class _Contents(pickle.Pickler):
    def persistent_id(self, obj: Any) -> int | None:
        return id(obj) if callable(obj) or isinstance(obj, Unpicklable) else None


def _checksum(thing: Any) -> int | None:
    """It shows a change in place, within one process. Another library's array is known by its values alone."""
    if is_library_array(thing):
        with contextlib.suppress(InputError):
            thing = on_host(thing)
    with contextlib.suppress(Exception):  # an open file, say
        _Contents(file := io.BytesIO()).dump(thing)
        return zlib.crc32(file.getvalue())
    return None

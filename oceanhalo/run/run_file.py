"""Reading a run file. Nothing in one is ever evaluated."""

import codecs
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pydantic
import tomli_w

from oceanhalo.errors import InputError, suggest
from oceanhalo.run.schema import TABLES, FromFile, RunFile

_MOST_BYTES = 2**24
_KINDS = {"number", "gaussian", "file", "shallow-water", "diffusion"}


def read(path: Path, overrides: Sequence[str] = ()) -> RunFile:
    """Paths of input files come back absolute, so that the resolved file runs from anywhere."""
    text = _text(path)
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes, and decimals a point."
        ) from None
    for override in overrides:
        _override(tables, override)
    version = tables.get("format_version", 1)
    if isinstance(version, int) and version > 1:
        raise InputError(f"{path} has format version {version}, and this oceanhalo reads up to 1. Upgrade oceanhalo.")
    try:
        case = RunFile.model_validate(tables)
    except pydantic.ValidationError as error:
        # A mistyped key also shows as a missing one, and is the better thing to report.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise InputError(_explain(path, text, first, overrides)) from None
    for values in (*dict(case.model).values(), *case.initial.values()):
        if isinstance(values, FromFile):
            values.path = str((path.parent / Path(values.path).expanduser()).resolve())
    return case


def _text(path: Path) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. Name a run file, such as examples/hump.toml."
        ) from None
    if len(data) > _MOST_BYTES or data.startswith(b"\x89HDF"):
        raise InputError(f"{path} is no run file. To get the one inside an output, use oceanhalo inspect --run-file.")
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeError:
        text = data.decode("cp1252", errors="replace")  # what older Windows editors save
    return "\n".join(re.split(r"\r\n?|\n", text))


def _override(tables: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    *outer, last = key.strip().split(".")
    if not equals:
        raise InputError(f"--set takes key=value, as in run.until=7200; got {override!r}.")
    for name in outer:
        tables = tables.setdefault(name, {})
        if not isinstance(tables, dict):
            raise InputError(f"--set {key}: {name} is a single value. Set it whole, as in {name}={{kind=...}}.")
    try:
        tables[last] = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        tables[last] = text.strip()  # the shell has taken the quotes


def _explain(path: Path, text: str, error: Any, overrides: Sequence[str]) -> str:
    trail = [str(part) for part in error["loc"] if not isinstance(part, int)]
    names = [
        name
        for at, name in enumerate(trail)
        if name not in _KINDS or (at == len(trail) - 1 and error["type"] == "extra_forbidden")
    ]
    key = ".".join(names)
    overridden = any(f"{key}.".startswith(each.partition("=")[0].strip() + ".") for each in overrides)
    place = "--set" if overridden else f"{path}{_line(text, names)}"
    if error["type"] == "extra_forbidden":
        return (
            f"{place}: there is no key {key}. {suggest(trail[-1], TABLES[trail[-2] if trail[1:] else ''].model_fields)}"
        )
    if error["type"] == "missing":
        return f"{place}: {key} is missing. Add it."
    if error["type"].startswith("union_tag"):
        kind = error["input"].get("kind")
        return f"{place}: {key}.kind {f'cannot be {kind!r}' if kind else 'is missing'}. {suggest(kind, ('shallow-water', 'diffusion'))}"
    return f"{place}: {key} cannot be {error['input']!r}: {error['msg'][0].lower()}{error['msg'][1:]}."


def _line(text: str, names: Sequence[str]) -> str:
    """tomllib keeps no places, so follow the names through the text, outside comments."""
    text, at = re.sub(r"#.*", "", text), None
    for name in names:
        found = re.compile(rf"(?<![\w-]){re.escape(name)}[\"']?\s*[=.\]]").search(text, at or 0)
        at = found.start() if found else at
    return "" if at is None else f", line {text.count(chr(10), 0, at) + 1}"


def resolved_text(case: RunFile) -> str:
    return tomli_w.dumps(case.model_dump(exclude_none=True))


def fixed_keys(case: RunFile) -> dict[str, Any]:
    """What must not change when a run resumes. Files may move; what was read from them is checked by checksum."""
    keys = dict(_flattened(case.model_dump(mode="json"), ""))
    free = ("format_version", "run.until", "output.checkpoint_every")
    return {key: value for key, value in keys.items() if key not in free and not key.endswith((".path", ".faces"))}


def _flattened(tables: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in tables.items():
        if isinstance(value, dict):
            yield prefix + name, "a table"
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value

"""TOML files of settings, checked against a schema. Nothing in one is ever evaluated."""

import re
import tomllib
import typing
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from oceanhalo.errors import InputError, suggest
from oceanhalo.readers.text import read_text

_MOST_BYTES = 2**24
_QUOTED_OR_HARD_SPACE = re.compile(r"""("[^"\n]*"|'[^'\n]*')|\xa0""")


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


Whole = Annotated[int, BeforeValidator(_whole)]
Count = Annotated[Whole, Field(gt=0)]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]


class Table(BaseModel):
    """A table of a schema. Where several may stand in one place, a literal `kind` tells them apart."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


Schema = TypeVar("Schema", bound=Table)


class SettingsFile:
    """`overrides` are as in run.until=7200. `remedy` is for a file that is something else altogether."""

    def __init__(self, path: Path, remedy: str, overrides: Sequence[str] = ()) -> None:
        self._path, self._overrides, self._text = path, overrides, read_text(path, _MOST_BYTES, remedy)
        # Text pasted from a web page has no-break spaces. Inside quotes they may be meant.
        self._text = _QUOTED_OR_HARD_SPACE.sub(lambda found: found[1] or " ", self._text)
        try:
            self.tables = tomllib.loads(self._text)
        except tomllib.TOMLDecodeError as error:
            raise InputError(
                f"{path} is not valid TOML: {error}. Text needs straight quotes, and decimals a point."
            ) from None
        for override in overrides:
            _override(self.tables, override)
        version = self.tables.get("format_version", 1)
        if isinstance(version, int | float) and version > 1:
            raise InputError(f"{path} has format version {version}, and this oceanhalo reads up to 1. Upgrade it.")

    def checked(self, schema: type[Schema]) -> Schema:
        try:
            return schema.model_validate(self.tables)
        except ValidationError as error:
            # A mistyped key also shows as a missing one, and is the better thing to report.
            first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
            raise InputError(self._explain(schema, first)) from None

    def _explain(self, schema: type[Table], error: Any) -> str:
        names, tables = _follow(schema, self.tables, error["loc"], error["type"] == "missing")
        key = ".".join(names)
        overridden = any(f"{key}.".startswith(each.partition("=")[0].strip() + ".") for each in self._overrides)
        place = "--set" if overridden else f"{self._path}{_line(self._text, names)}"
        if error["type"] == "extra_forbidden":
            return f"{place}: there is no key {key}. {suggest(names[-1], tables[0].model_fields)}"
        if error["type"] == "missing":
            return f"{place}: {key} is missing. Add it."
        if error["type"].startswith("union_tag") and isinstance(error["input"], dict):
            kind, kinds = error["input"].get("kind"), [each for table in tables for each in _kinds(table)]
            return f"{place}: {key}.kind {f'cannot be {kind!r}' if kind else 'is missing'}. {suggest(kind, kinds)}"
        reason = error["msg"].removeprefix("Value error, ")
        return f"{place}: {key} cannot be {error['input']!r}: {reason[0].lower()}{reason[1:].rstrip('.')}."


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


def _follow(
    schema: type[Table], data: Any, trail: Sequence[str | int], missing: bool
) -> tuple[list[str], list[type[Table]]]:
    """The user's keys in pydantic's trail, which also holds union tags, and the tables that may stand at its end."""
    names: list[str] = []
    tables = [schema]
    for at, part in enumerate(trail):
        tagged = [table for table in tables if part in _kinds(table)]
        if tagged and isinstance(data, dict) and data.get("kind") == part:
            tables = tagged
        elif isinstance(data, list) and isinstance(part, int):
            data = data[part] if part < len(data) else None
        elif isinstance(data, dict) and (part in data or (missing and at == len(trail) - 1)):
            names.append(str(part))
            data = data.get(part)
            if tables and part in tables[0].model_fields:
                tables = list(_tables_in(tables[0].model_fields[str(part)].annotation))
    return names, tables


def _tables_in(annotation: Any) -> Iterator[type[Table]]:
    if typing.get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, Table):
        yield annotation
    for inner in typing.get_args(annotation):
        yield from _tables_in(inner)


def _kinds(table: type[Table]) -> tuple[str, ...]:
    return typing.get_args(table.model_fields["kind"].annotation) if "kind" in table.model_fields else ()


def _line(text: str, names: Sequence[str]) -> str:
    """tomllib keeps no places, so follow the names through the text, outside comments."""
    text, at = re.sub(r"#.*", "", text), None
    for name in names:
        found = re.compile(rf"(?<![\w-]){re.escape(name)}[\"']?\s*[=.\]]").search(text, at or 0)
        at = found.start() if found else at
    return "" if at is None else f", line {text.count(chr(10), 0, at) + 1}"

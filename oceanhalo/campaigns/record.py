"""What counts as a finished repeat, to a campaign and its report alike. Only keys that every record has are needed."""

import math
from typing import Any

from pydantic import TypeAdapter, ValidationError

from oceanhalo.bench.record import Record

_RECORD = TypeAdapter(Record)


def record_or_fault(found: dict[str, Any] | None) -> Record | str:
    if found is None:
        return "it cannot be read as JSON"
    try:
        record = _RECORD.validate_python(found)
    except ValidationError as error:
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg'].lower()}"
    if not record.ranks == len(record.per_rank) == math.prod(record.layout):
        return "ranks, layout and per_rank disagree"
    return record

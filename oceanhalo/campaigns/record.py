"""What counts as a finished repeat, to a campaign and its report alike. Only keys that every record has are needed."""

import math
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

Seconds = Annotated[float, Field(ge=0)]
Sizes = Annotated[list[Annotated[int, Field(gt=0, lt=2**63)]], Field(min_length=1, max_length=3)]


class Keys(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)


class Rank(Keys):
    rank: int
    host: str
    device: str
    step_seconds: Seconds
    isolated_step_seconds: Seconds | None = None
    phase_seconds: dict[str, Seconds] | None = None


class Record(Keys):
    model: str
    ranks: Annotated[int, Field(gt=0)]
    layout: Sizes
    grid: Sizes
    dtype: str
    device: str
    transport: str
    step_seconds: Annotated[float, Field(gt=0)]
    per_rank: Annotated[list[Rank], Field(min_length=1)]
    efficiency: float | None = None
    exchange_efficiency: float | None = None
    checksum: Any = None
    scaling: str | None = None
    steps: int | None = None
    steps_per_exchange: int | None = None
    threads: int | None = None
    overlap: bool | None = None
    sharing: list[str] | None = None
    mpi: str | None = None
    versions: dict[str, str] | None = None


def record_or_fault(found: dict[str, Any] | None) -> Record | str:
    if found is None:
        return "it cannot be read as JSON"
    try:
        record = Record.model_validate(found)
    except ValidationError as error:
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg'].lower()}"
    if not record.ranks == len(record.per_rank) == math.prod(record.layout):
        return "ranks, layout and per_rank disagree"
    return record

"""The CPU's side of `devices.summary`."""

from typing import Any

from numpy import float64 as real
from numpy import int64, nan, uint64

from oceanhalo.devices.cpu.intrinsics import as_bits, entry, helper, moved
from oceanhalo.devices.summary import HASHED, HIGHEST, LOWEST, NANS, PLUS_INFINITIES, RANGE, SLOTS, SUM, WORDS

SEGMENT = 65536
LOW = uint64(0xFFFFFFFF)
SIGN = uint64(1 << 63)


@helper
def add_up(values: Any, count: int, out: Any) -> None:
    # Neighbours mostly fall in the same limbs, so three running sums spare most of the stores.
    limb, low, middle, high = 0, uint64(0), uint64(0), uint64(0)
    for i in range(count):
        bits = as_bits(values[i])
        exponent, fraction = int64(bits >> uint64(52)) & 0x7FF, bits & uint64((1 << 52) - 1)
        if exponent == 0x7FF:
            out[NANS if fraction else PLUS_INFINITIES + int64(bits >> uint64(63))] += uint64(1)
        elif exponent or fraction:
            digits, shift = fraction | uint64(exponent > 0) << uint64(52), int(exponent) - int(exponent > 0)
            if shift >> 5 != limb:
                out[limb], out[limb + 1], out[limb + 2] = (
                    out[limb] + low,
                    out[limb + 1] + middle,
                    out[limb + 2] + high,
                )
                limb, low, middle, high = shift >> 5, uint64(0), uint64(0), uint64(0)
            a, b = (digits & LOW) << uint64(shift & 31), (digits >> uint64(32)) << uint64(shift & 31)
            sign = uint64(int64(bits) >> 63 | 1)
            low += sign * (a & LOW)
            middle += sign * ((a >> uint64(32)) + (b & LOW))
            high += sign * (b >> uint64(32))
    out[limb], out[limb + 1], out[limb + 2] = out[limb] + low, out[limb + 1] + middle, out[limb + 2] + high


@helper
def widen(values: Any, count: int, out: Any) -> None:
    highest, lowest = out[HIGHEST], out[LOWEST]
    for i in range(count):
        bits = as_bits(values[i])
        key = bits ^ (uint64(int64(bits) >> 63) | SIGN)
        highest, lowest = max(highest, key), max(lowest, ~key)
    out[HIGHEST], out[LOWEST] = highest, lowest


@helper
def mixed(word: Any) -> Any:
    word = (word ^ word >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> uint64(27)) * uint64(0x94D049BB133111EB)
    return word ^ word >> uint64(31)


@helper
def add_hashes(values: Any, count: int, index: int, out: Any) -> None:
    total = out[HASHED]
    for i in range(count):
        total += mixed(mixed(uint64(index + i + 1)) ^ as_bits(values[i] if values[i] == values[i] else nan))
    out[HASHED] = total


@entry(f"{real.__name__}*", "int64*", "uint64*")
def kernel(field: Any, frame: Any, table: Any) -> None:
    turn = 0
    for z in range(frame[1]):
        for y in range(frame[2]):
            for x in range(0, frame[3], SEGMENT):
                values, count = moved(field, z * frame[4] + y * frame[5] + x), min(SEGMENT, frame[3] - x)
                out = moved(table, turn % SLOTS * WORDS)
                turn += 1
                if frame[0] == SUM:
                    add_up(values, count, out)
                elif frame[0] == RANGE:
                    widen(values, count, out)
                else:
                    add_hashes(values, count, frame[6] + z * frame[7] + y * frame[8] + x, out)

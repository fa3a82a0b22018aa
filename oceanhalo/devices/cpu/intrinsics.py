"""What the CPU kernels need beyond Numba's own functions.

Kernels work on bare pointers: an array's index is tested for wrap-around, which stops vectorisation.
"""

import platform
from collections.abc import Sequence
from typing import Annotated, Any, get_args, get_origin

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.compiler import Compiler
from numba.extending import intrinsic

from oceanhalo.devices.records import fields_of

types: Any = numba.types
_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
_I32, _I64 = ir.IntType(32), ir.IntType(64)
_MACHINE = platform.machine().lower()


class _NoAlias(Compiler):
    """Promises LLVM that no two pointer arguments overlap. Numba's flag for that is not public."""

    def define_pipelines(self) -> Any:
        self.state.flags.noalias = True
        return super().define_pipelines()


inner = numba.njit(pipeline_class=_NoAlias, **_OPTIONS)
helper = numba.njit(forceinline=True, **_OPTIONS)


def entry(function: Any, kinds: Sequence[Any]) -> Any:
    """A function as a cfunc, for arguments of the types in `compiler.type_of`. It gets each record by value."""
    given = [_numba_type(kind) for kind in kinds]
    is_record = [isinstance(kind, types.BaseTuple) for kind in given]
    parameters = ", ".join(f"a{number}" for number in range(len(given)))
    arguments = ", ".join(f"a{number}{'[0]' * record}" for number, record in enumerate(is_record))
    inlined = numba.njit(inline="always", **_OPTIONS)(function)  # so that it is compiled only once
    loading = eval(f"lambda {parameters}: function({arguments})", {"function": inlined, "__name__": __name__})
    signature = [types.CPointer(kind) if record else kind for kind, record in zip(given, is_record, strict=True)]
    return numba.cfunc(types.void(*signature), error_model="numpy", _nrt=False)(loading)


def _numba_type(kind: Any) -> Any:
    if isinstance(kind, np.dtype):
        return types.CPointer(numba.from_dtype(kind))
    if isinstance(kind, tuple):
        return types.UniTuple(_numba_type(kind[0]), 3)
    if kind in (int, float, Any):
        return types.float64 if kind is float else types.int64
    if get_origin(kind) is tuple:
        return types.UniTuple(_numba_type(get_args(kind)[0]), 3)
    if get_origin(kind) is Annotated:
        return types.CPointer(_numba_type(get_args(kind)[1]))
    return types.BaseTuple.from_types([_numba_type(each) for each in fields_of(kind).values()], kind)


@helper
def share(thread: Any, count: int) -> Any:
    """The first of some items that a `tables.Thread` takes, and the one past its last."""
    return count * thread.number // thread.total, count * (thread.number + 1) // thread.total


@helper
def block_corner(blocks: Any, number: int) -> Any:
    """The first cell of one of `tables.Blocks`, which are numbered with k fastest, then i, then j."""
    column, (k, j, i), size, counts = number // blocks.counts[0], blocks.corner, blocks.size, blocks.counts
    return k + number % counts[0] * size[0], j + column // counts[2] * size[1], i + column % counts[2] * size[2]


def _call(builder: Any, name: str, result: Any, args: Any, *attributes: str) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    for attribute in attributes:
        function.attributes.add(attribute)
    return builder.call(function, args)


@intrinsic
def select(_: Any, test: Any, yes: Any, no: Any) -> Any:
    return yes(test, yes, no), lambda context, builder, signature, args: builder.select(*args)


@intrinsic
def moved(_: Any, start: Any, by: Any) -> Any:
    """A pointer plus a number of entries."""
    return start(start, types.int64), lambda context, builder, signature, args: builder.gep(args[0], [args[1]])


@intrinsic
def pointer(_: Any, address: Any, like: Any) -> Any:
    """An address as a pointer of another pointer's type."""
    return like(address, like), lambda context, builder, signature, args: builder.inttoptr(args[0], args[1].type)


@intrinsic
def address_of(_: Any, at: Any) -> Any:
    return types.int64(at), lambda context, builder, signature, args: builder.ptrtoint(args[0], _I64)


@intrinsic
def as_float(_: Any, bits: Any) -> Any:
    return types.float64(bits), lambda context, builder, signature, args: builder.bitcast(args[0], ir.DoubleType())


@intrinsic
def as_bits(_: Any, value: Any) -> Any:
    return types.uint64(types.float64), lambda context, builder, signature, args: builder.bitcast(args[0], _I64)


@intrinsic(prefer_literal=True)
def on_stack(_: Any, like: Any, entries: Any) -> Any:
    """A pointer to a fixed number of entries of a value's type."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once(builder, args[0].type, size=entries.literal_value)

    return types.CPointer(like)(like, entries), generate


@intrinsic(prefer_literal=True)
def copy_entries(_: Any, target: Any, source: Any, count: Any) -> Any:
    """Copy a fixed number of entries, in one load and one store."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        run = ir.VectorType(ir.IntType(source.dtype.bitwidth), count.literal_value).as_pointer()
        to, origin = (builder.bitcast(arg, run) for arg in args[:2])
        builder.store(builder.load(origin, align=4), to, align=4)

    return types.none(target, source, count), generate


LANES = 16


@intrinsic
def round_lanes(_: Any, values: Any, constant: Any, totals: Any, rest: Any) -> Any:
    """For LANES float64: add the bits of value + constant to `totals`, and put what that rounded away in `rest`.

    The vectors are explicit, since LLVM vectorises no loop that prefetches.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        reals, words = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(_I64, LANES)
        source, target = (builder.bitcast(args[n], reals.as_pointer()) for n in (0, 3))
        sums = builder.bitcast(args[2], words.as_pointer())
        first = builder.insert_element(reals(None), args[1], _I32(0))
        spread = builder.shuffle_vector(first, first, ir.VectorType(_I32, LANES)(None))
        given = builder.load(source, align=8)
        rounded = builder.fadd(given, spread)
        builder.store(builder.add(builder.load(sums, align=8), builder.bitcast(rounded, words)), sums, align=8)
        builder.store(builder.fsub(given, builder.fsub(rounded, spread)), target, align=8)

    return types.none(values, constant, totals, rest), generate


@intrinsic
def prefetch(_: Any, at: Any) -> Any:
    """Start to bring an entry into the cache. It need not exist."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        byte = builder.bitcast(args[0], ir.IntType(8).as_pointer())
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [byte, _I32(0), _I32(3), _I32(1)])

    return types.none(at), generate


@intrinsic
def call_kernel(_: Any, address: Any, frame: Any, addresses: Any, scalars: Any, scratch: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [arg.type for arg in args[1:]])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), args[1:])

    return types.none(address, frame, addresses, scalars, scratch), generate


@intrinsic(prefer_literal=True)
def maths(_: Any, name: Any, value: Any) -> Any:
    """The C library's function of this name, for a float64. Rounding is an instruction, which can be vectorised."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if name.literal_value in ("floor", "rint"):
            return _call(builder, f"llvm.{name.literal_value}.f64", args[1].type, args[1:])
        return _call(builder, name.literal_value, args[1].type, args[1:], "nobuiltin", "readnone", "nounwind")

    return types.float64(name, types.float64), generate


FLUSH_SUBNORMALS = {"x86_64": 0x8040, "aarch64": 1 << 24, "arm64": 1 << 24}.get(_MACHINE, 0)
"""The bits of the floating-point mode that read and write subnormals as zero."""


@intrinsic
def get_float_mode(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if _MACHINE == "x86_64":
            word = cgutils.alloca_once(builder, _I32)
            _call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), [word])
            return builder.zext(builder.load(word), _I64)
        return _call(builder, "llvm.aarch64.get.fpcr", _I64, []) if FLUSH_SUBNORMALS else _I64(0)

    return types.int64(), generate


@intrinsic
def set_float_mode(_: Any, mode: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if _MACHINE == "x86_64":
            word = cgutils.alloca_once_value(builder, builder.trunc(args[0], _I32))
            _call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), [word])
        elif FLUSH_SUBNORMALS:
            _call(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), args)

    return types.none(types.int64), generate


@intrinsic
def widen(_: Any) -> Any:
    """Let the calling function use whole AVX-512 registers, of which on Intel's processors LLVM takes half."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')  # llvmlite's own add takes no such pair

    return types.none(), generate

"""From LLVM IR to machine code, through llvmlite. A stencil's takes milliseconds, so none is kept on disk."""

import functools
from typing import Any, NamedTuple

from oceanhalo.compiler.body import Body
from oceanhalo.compiler.emit_llvm import LlvmSource


class Target(NamedTuple):
    """A processor, in LLVM's words."""

    triple: str
    name: str
    features: str = ""

    @property
    def vector_bytes(self) -> int:
        """Where registers are narrower, as NEON's are, a vector takes two."""
        return 64 if "+avx512f" in self.features.split(",") else 32


@functools.cache
def llvm() -> Any:
    import llvmlite.binding

    llvmlite.binding.initialize_all_targets()
    llvmlite.binding.initialize_all_asmprinters()
    llvmlite.binding.initialize_native_asmparser()
    return llvmlite.binding


@functools.cache
def this_processor() -> Target:
    return Target(llvm().get_process_triple(), llvm().get_host_cpu_name(), llvm().get_host_cpu_features().flatten())


def _machine(target: Target) -> Any:
    kind = llvm().Target.from_triple(target.triple)
    return kind.create_target_machine(cpu=target.name, features=target.features, opt=2, jit=True)


def parsed(text: str, target: Target) -> Any:
    module = llvm().parse_assembly(text)
    module.triple = target.triple
    module.verify()
    return module


def object_code(module: Any, target: Target) -> bytes:
    return bytes(_machine(target).emit_object(module))


class Function:
    """The `kernel` of some object code, which stays in memory as long as this does."""

    def __init__(self, code: bytes, target: Target) -> None:
        self._engine = llvm().create_mcjit_compiler(parsed("", target), _machine(target))
        self._engine.add_object_file(llvm().ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address("kernel")

    def __index__(self) -> int:
        """In a record, a function is its address."""
        return self.address


@functools.lru_cache(256)
def source_of(body: Body, target: Target, side: int) -> LlvmSource:
    return LlvmSource(body, target.vector_bytes, side)


@functools.lru_cache(256)
def function_of(body: Body, target: Target, side: int) -> Function:
    return Function(object_code(parsed(source_of(body, target, side).text, target), target), target)

"""Operations as LLVM IR on vectors."""

import struct
from collections.abc import Sequence

import numpy as np

from oceanhalo.stencils.graph import Node
from oceanhalo.stencils.maths.values import Bits
from oceanhalo.stencils.operations import OPERATIONS, slow_path

# The branch is in a function of its own because a kernel's phi nodes name its blocks.
_SLOW_PATH = """
define internal %real @{op}(%test %needed, %real %usual, {parameters}) nounwind
    "min-legal-vector-width"="512" "prefer-vector-width"="512" {{
  %any = call i1 @llvm.vector.reduce.or.v{width}i1(%test %needed)
  br i1 %any, label %slow, label %fast, !prof !{{!"branch_weights", i32 1, i32 1000}}
fast:
  ret %real %usual
slow:
  {lines}
  %chosen = select %test %needed, %real {value}, %real %usual
  ret %real %chosen
}}"""


class Vectors:
    """The text for vectors of one type and width."""

    def __init__(self, dtype: str, vector_bytes: int) -> None:
        self.dtype, self.itemsize = dtype, np.dtype(dtype).itemsize
        self.width = vector_bytes // self.itemsize
        self.entry = {"float32": "float", "float64": "double"}[dtype]
        self.suffix = f"v{self.width}f{8 * self.itemsize}"
        self._integer = f"i{8 * self.itemsize}"
        self._functions: dict[str, str] = {}
        """The text of each slow path that a statement has called."""

    def declarations(self) -> list[str]:
        """What a module needs besides its kernel. Call it after the kernel's text is made."""
        entries = {"%real": self.entry, "%test": "i1", "%word": self._integer}
        types = [f"{name} = type <{self.width} x {entry}>" for name, entry in entries.items()]
        return [*types, *self._functions.values()]

    def literal(self, node: Node) -> str:
        """IR writes the numbers of both types with the bits of a float64."""
        if isinstance(node.label, Bits):
            return f"bitcast (%word splat ({self._integer} {node.label.pattern}) to %real)"
        with np.errstate(over="ignore"):
            rounded = float(np.array(float(node.label), self.dtype))
        digits = repr(rounded) if rounded.is_integer() and abs(rounded) < 1e6 else None
        return f"splat ({self.entry} {digits or '0x' + struct.pack('>d', rounded).hex().upper()})"

    def statement(self, name: str, node: Node, arguments: Sequence[str]) -> list[str]:
        """The lines that give an operation's value this name."""
        operation = OPERATIONS[node.op]
        if operation.on_words:
            words = [f"{name}.word{place}" for place in range(len(arguments))]
            casts = [f"{word} = bitcast %real {real} to %word" for word, real in zip(words, arguments, strict=True)]
            result = f"{name}.word = {operation.llvm.format(*words)}"
            return [*casts, result, f"{name} = bitcast %word {name}.word to %real"]
        if operation.rare:
            if node.op not in self._functions:
                self._functions[node.op] = self._function(node.op, len(arguments) - 2)
            return [f"{name} = call %real @{node.op}(%test {', %real '.join(arguments)})"]
        return [f"{name} = {operation.llvm.format(*arguments, v=self.suffix)}"]

    def _function(self, op: str, arguments: int) -> str:
        names: dict[Node, str] = {}
        lines = []
        for node in slow_path(op, arguments, self.dtype):
            if node.args:
                names[node] = f"%t{len(names)}"
                lines += self.statement(names[node], node, [names[arg.node] for arg in node.args])
            else:
                names[node] = self.literal(node) if node.op == "number" else f"%a{node.label}"
        parameters = ", ".join(f"%real %a{place}" for place in range(arguments))
        return _SLOW_PATH.format(
            op=op, parameters=parameters, width=self.width, lines="\n  ".join(lines), value=names[node]
        )

    def spread(self, name: str, value: str, entry: str | None = None) -> list[str]:
        """One number in every lane."""
        entry = entry or self.entry
        kind = f"<{self.width} x {entry}>"
        return [
            f"{name}.first = insertelement {kind} poison, {entry} {value}, i64 0",
            f"{name} = shufflevector {kind} {name}.first, {kind} poison, <{self.width} x i32> zeroinitializer",
        ]

    def lanes(self, first: int = 0) -> str:
        return f"<{self.width} x i32> <{', '.join(f'i32 {first + lane}' for lane in range(self.width))}>"

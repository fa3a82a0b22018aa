from oceanhalo.devices.cpu import jit


def assembly(text, target):
    """The machine code of some LLVM IR for any processor, to be read."""
    return str(jit._machine(target).emit_assembly(jit.parsed(text, target)))

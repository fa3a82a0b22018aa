"""The FFT on a tape. All from a `forward` to its `inverse` is one linear map of a field, and one entry of the tape.

Its transpose has the conjugates of the same factors. That holds for factors of any symmetry: on the planes of x's
first and Nyquist wavenumbers the inverse takes the Hermitian part of the product, which conjugating commutes with.
"""

import weakref
from collections.abc import Callable, Sequence

from oceanhalo.devices.device import Array
from oceanhalo.domain.field import FieldCore
from oceanhalo.domain.halo.halos import Halos
from oceanhalo.domain.quantity import Quantity
from oceanhalo.domain.storage import StoredField
from oceanhalo.domain.taping import Backward, Recorder, Taped
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.grid.box import ZERO
from oceanhalo.grid.walls import parse_walls
from oceanhalo.spectral.filters import Checksums, Factors
from oceanhalo.spectral.transform import Transform
from oceanhalo.stencils.graph import FieldType

Filter = Callable[[Array, bool], None]
"""Multiplies a block by some factors, or by their conjugates."""


class Follower:
    """Follows a spectrum from a `forward` on a tape. Every method is collective."""

    def __init__(self, halos: Halos, transform: Transform) -> None:
        self.context, self.transform = halos.context, transform
        storage = self.context.storage
        storage.require_room(2)
        kind = FieldType("a transform's input", ZERO, storage.axes, parse_walls(self.context.grid, None), False, False)
        self.source = FieldCore(halos, kind, ZERO)
        self._saved = transform.block(self.context.device.empty(2 * transform.spectrum.size, self.context.device.dtype))
        self._tape: Callable[[], Recorder | None] = lambda: None
        self._filters: list[Filter] = []
        self._expected: int | None = None
        """The block's checksum, until an inverse uses it up."""
        self._factors: weakref.WeakValueDictionary[object, Factors] = weakref.WeakValueDictionary()
        """Those that the tape holds, so that each step of a run need not keep its own."""
        self._new_bytes, self._checksum_of = 0, Checksums(self.context.device)

    def forward(self, tape: Recorder, quantity: Quantity) -> None:
        if self._tape() is not tape:
            self._tape, self._new_bytes = weakref.ref(tape), 0
            self._factors.clear()
        tape.set(self.source, core_of(quantity))
        with self.context.calling(core_of(quantity).kind.name):
            self.transform.forward(self.transform.tile(self.source.stored))
        self._filters, self._expected = [], self._checksum()

    def multiply(self, tape: Recorder, factors: Factors) -> None:
        key = (factors.reals.shape, factors.is_complex, self._checksum_of(factors.reals))
        self._new_bytes += 0 if key in self._factors else factors.reals.nbytes
        self.filter(tape, self._factors.setdefault(key, factors).multiply)

    def filter(self, tape: Recorder, multiply: Filter) -> None:
        self._require_followed(tape)
        multiply(self.transform.spectrum, False)
        self._filters, self._expected = [*self._filters, multiply], self._checksum()

    def inverse(self, tape: Recorder, target: StoredField) -> None:
        self._require_followed(tape)
        held = max(self.context.comm.allgather(self._new_bytes, "counting a filter's bytes"))
        filters, self._filters, self._expected, self._new_bytes = self._filters, [], None, 0
        with self.context.calling(target.kind.name):
            tape.perform(_Filtering(self, filters, target, held))

    def again(self, source: StoredField, filters: Sequence[Filter], target: StoredField, conjugate: bool) -> None:
        """Transform, filter and transform back. It leaves the user's spectrum as it was."""
        device, block = self.context.device, self.transform.spectrum
        device.copy(self._saved, block)
        try:
            self.transform.forward(self.transform.tile(source))
            for multiply in filters:
                multiply(block, conjugate)
            self.transform.inverse(self.transform.tile(target))
        finally:
            device.copy(block, self._saved)

    def _checksum(self) -> int:
        device = self.context.device
        return self._checksum_of(device.retyped(self.transform.spectrum, device.dtype))

    def _require_followed(self, tape: Recorder) -> None:
        if self._tape() is not tape or self._expected is None:
            raise InputError(
                "A tape is on, and a gradient can follow only a spectrum that fft.forward made on it. Call forward "
                "again for each inverse, or make the field before the tape begins."
            )
        if any(self.context.comm.allgather(self._checksum() != self._expected, "checking a spectrum")):
            raise InputError(
                "The spectrum was changed in place while a tape was on, and a gradient cannot follow that. Use "
                "fft.multiply(factors), or give the code's adjoint with oh.with_adjoint."
            )


class _Filtering(Taped):
    """The entry from a `forward` to its `inverse`. When it is recorded, all but the inverse has been done."""

    def __init__(self, follower: Follower, filters: Sequence[Filter], target: StoredField, held_bytes: int) -> None:
        self._follower, self._filters, self._is_first = follower, filters, True
        self._source, self._target = follower.source.stored, target
        self.reads, self.writes, self.held_bytes = [self._source], [target], held_bytes

    def run(self) -> None:
        follower, is_first, self._is_first = self._follower, self._is_first, False
        with follower.context.storage.writing([self._target]):
            if is_first:
                follower.transform.inverse(follower.transform.tile(self._target))
            else:
                follower.again(self._source, self._filters, self._target, conjugate=False)

    def reverse(self, backward: Backward) -> None:
        follower = self._follower
        source, target = (backward.weight(field).stored for field in (self._source, self._target))
        follower.again(target, self._filters, target, conjugate=True)
        follower.context.device.add(follower.transform.tile(source), follower.transform.tile(target))
        backward.clear(self._target)

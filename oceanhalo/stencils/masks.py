"""`masked`: a stencil that acts on some cells only, so that a device can leave out the others."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from oceanhalo.errors import InputError
from oceanhalo.stencils.stencil import Stencil, stencil, taking


class MaskedResult(NamedTuple):
    """What tracing a masked stencil gives."""

    results: Any
    mask: Any
    promise: int | None


class Masked(Stencil):
    """With a `promise` the mask changes no result. Whoever gives it vouches that the stencil leaves every bit of a
    cell as it is, unless the mask holds within so many cells of it. Such a mask reads changing fields at no
    offset. It need not allow for subnormals or -0 in the stencil's own fields."""

    def __init__(self, inner: Stencil, mask: Stencil, promise: int | None = None) -> None:
        def both(**given: Any) -> MaskedResult:
            return MaskedResult(_traced(inner, given), _traced(mask, given), promise)

        own = [*inner.parameters.values(), *mask.parameters.values()]
        needed = [each for each in own if each.default is each.empty]
        super().__init__(taking([*own, *needed], both, inner.name).function)
        self._parts = (inner, mask, promise)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        raise InputError(
            f"{self.name} is masked, so it cannot be a part of another stencil or give a model's tendencies. "
            "Give it to Domain.apply or to Model(step=...), or use oh.where."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Masked, self._parts


def masked(function: Callable[..., Any], /, *, where: Callable[..., Any]) -> Stencil:
    """Make a stencil that acts only on the cells in which a condition holds.

    In the other cells its fields keep their values, and blocks of such cells take next to no time.

    Args:
        function: The stencil, which must not be masked already.
        where: A stencil that returns one condition, as `lambda fuel: fuel > 0`. It is evaluated before each step. A
            number counts as true unless it is 0.

    Returns:
        A stencil for `Domain.apply` or a `Model`'s `step`. It cannot be called inside another stencil, give tendencies,
        or be derived.
    """
    inner, mask = stencil(function), stencil(where)
    if isinstance(inner, Masked) or isinstance(mask, Masked):
        raise InputError("A stencil takes one mask. Join the conditions with &, and mask the plain stencil.")
    return Masked(inner, mask)


def _traced(part: Stencil, given: Mapping[str, Any]) -> Any:
    return part.function(**{name: given[name] for name in part.parameters if name in given})

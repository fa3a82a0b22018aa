"""Which kernels run a step, and how many steps go on one exchange. All ranks come to the same choice."""

import itertools
import math
from collections.abc import Callable, Sequence

from oceanhalo.compiler.kernel import Kernel
from oceanhalo.compiler.reach import Reach, fused_steps
from oceanhalo.domain import variants
from oceanhalo.domain.context import Context
from oceanhalo.domain.variants import Variant

FEWEST_CELLS = 2**18
"""On a smaller tile launches set a GPU's pace, and no kernel is worth a trial."""


class Choice:
    """It starts with the plain kernels, or those that the user pins. A GPU's first use may then find faster ones."""

    def __init__(self, context: Context, step: Sequence[Kernel], once: bool) -> None:
        """`once` is for a step that never runs twice in a row, and is not worth a trial."""
        self._context, self._step = context, step
        on_gpu = context.device.kind == "gpu"
        self.single = self.best = Variant(variants.CELLS if on_gpu else "vectors", 1, step)
        """The fastest for one step, and for many."""
        self._usual = self.steps_per_exchange = self._usual_steps()
        """0 where the halo for one whole step is too deep, so that each kernel has an exchange of its own."""
        worth_it = on_gpu and not once and math.prod(context.layout.thinnest) >= FEWEST_CELLS
        self._tried_up_to = 0 if worth_it else math.inf
        """The most steps in one kernel that have been considered."""
        if on_gpu and not once and context.pinned_variant:
            # A step that has no such variant takes the nearest plainer one.
            place = list(variants.STEPS).index
            offered = self._candidates(variants.STEPS[context.pinned_variant])
            self._take([each for each in reversed(offered) if place(each.name) <= place(context.pinned_variant)])
            self._tried_up_to = math.inf

    def kernels(self, steps: int) -> list[Kernel]:
        whole, rest = divmod(steps, self.best.steps)
        return list(self.best.kernels) * whole + list(self.single.kernels) * rest

    def is_open(self, steps: int) -> bool:
        """Whether a run of so many steps could use a variant that has not been considered."""
        return self._tried_up_to < min(steps, variants.MOST_STEPS)

    def settle(self, steps: int, fastest: Callable[[Sequence[Variant]], list[Variant]]) -> None:
        """Collective. Steps in one kernel need more spares, which may take half of the memory that is free."""
        storage, needed = self._context.storage, self.single.spares
        room = max(needed, len(storage.spares) + storage.room() // 2)
        candidates = [each for each in self._candidates(steps) if each.spares <= room]
        self._take(fastest(candidates) if len(candidates) > 1 else candidates)
        self._tried_up_to = steps

    def _take(self, ranked: Sequence[Variant]) -> None:
        self.best, self.single = ranked[0], next(each for each in ranked if each.steps == 1)
        self.steps_per_exchange = self._usual
        if self.best.steps > 1 and not self._context.steps_per_exchange:
            whole = [n for n in fused_steps(self._step) if n % self.best.steps == 0 and self._fits(n)]
            self.steps_per_exchange = next((n for n in whole if n >= self._usual), whole[-1])

    def _candidates(self, steps: int) -> list[Variant]:
        context = self._context
        most = min(steps, context.steps_per_exchange or steps)
        offered = variants.gpu_variants(context.grid, self._step, context.device.dtype.name, most)
        return list(itertools.takewhile(lambda each: each.steps == 1 or self._fits(each.steps), offered))

    def _fits(self, steps: int) -> bool:
        return self._context.layout.fits(Reach.on(self._context.layout, list(self._step) * steps).depth)

    def _usual_steps(self) -> int:
        context, layout = self._context, self._context.layout
        if context.steps_per_exchange:
            steps = context.steps_per_exchange
            if steps > 1:
                user = f"{steps} steps for each exchange of {', '.join(kernel.name for kernel in self._step)}"
                layout.require_fit(Reach.on(layout, list(self._step) * steps).depth, f"Running {user}")
        else:
            steps = context.device.best_steps(self._step, layout.thinnest, layout.seams, context.comm.size > 1)
        while steps and not self._fits(steps):
            steps -= 1
        return steps

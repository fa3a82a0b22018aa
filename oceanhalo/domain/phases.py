"""Naming a piece of work on the timeline, where one is kept."""

from collections.abc import Callable

from oceanhalo.domain.context import Context


def phase(context: Context, name: str, action: Callable[..., object], *args: object) -> None:
    if context.timeline is None:
        action(*args)
    else:
        context.timeline.run(name, context.steps, action, *args)

"""Finding where a change began, once it is certain that there was one."""

from collections.abc import Callable

from rlwatch_tui.store.windows import Window


def onset_of(window: Window, score: Callable[[float], float]) -> int:
    """The step from which the scores of the remaining values add up highest.

    `score` is positive for a value like those after the change, and negative for one like
    those before, so a stray row on either side does not move the result.
    """
    total, best, onset = 0.0, -float("inf"), window.steps[-1]
    for step, value in zip(reversed(window.steps), reversed(window.values), strict=True):
        total += score(value)
        if total > best:
            best, onset = total, step
    return onset


def onset_beyond(window: Window, before: float, after: float) -> int:
    """Where values moved from one level to another."""
    middle, side = before / 2 + after / 2, after > before
    return onset_of(window, lambda value: 1.0 if (value > middle) == side else -1.0)

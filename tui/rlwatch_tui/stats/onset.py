"""Finding where a change began."""

from collections.abc import Callable

from rlwatch_tui.stats.windows import Window

# A gradual change has begun once it has come this part of the way.
_LEFT_BY = 1 / 3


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
    """Where values left one level for another."""
    middle, side = before + (after - before) * _LEFT_BY, after > before
    return onset_of(window, lambda value: 1.0 if (value > middle) == side else -1.0)

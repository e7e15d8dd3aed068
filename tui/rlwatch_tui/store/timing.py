"""Splits a step into phases that do not overlap.

A timer is a phase if it fits into what the earlier ones have left of the step. So one that runs
beside the others, as sampling does in asynchronous training, is set apart without being known.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from rlwatch_tui.stats.windows import median
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import EMPTY, SeriesView
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.timers import Timer
from rlwatch_tui.trainers.work import Work

_TESTED_ROWS = 40
# Timers are rounded, and may start a moment before the step's own.
_SLACK = 0.01
_LEAST_FITTING_SHARE = 0.9


class Phase(NamedTuple):
    key: str
    work: Work | None
    series: SeriesView
    # The mean over all steps, also those in which it did not come.
    seconds: float
    # The key of the timer that includes it.
    inside: str | None = None

    @property
    def name(self) -> str:
        return self.work.value if self.work else self.key.rpartition("/")[2].replace("_", " ")

    @property
    def is_pause(self) -> bool:
        return self.work is not None and self.work.is_pause

    def at(self, step: int) -> float:
        value = self.series.at(step) or 0.0
        return value if math.isfinite(value) else 0.0


class Timing(NamedTuple):
    # The mean over the whole run; 0 if steps are not timed.
    step_seconds: float = 0.0
    # Each step's time. Empty if only its phases are timed.
    totals: SeriesView = EMPTY
    # In each of these, the longest comes first.
    phases: tuple[Phase, ...] = ()
    nested: tuple[Phase, ...] = ()
    # Those that lie outside the step, or run beside its phases.
    apart: tuple[Phase, ...] = ()

    @property
    def unaccounted(self) -> float:
        return max(self.step_seconds - sum(phase.seconds for phase in self.phases), 0)

    @property
    def timers(self) -> tuple[Phase, ...]:
        return (*self.phases, *self.nested, *self.apart)

    def share(self, seconds: float) -> float:
        return seconds / self.step_seconds

    def inside(self, phase: Phase) -> list[Phase]:
        return [each for each in self.nested if each.inside == phase.key]


def split_step(history: History) -> Timing:
    logged = history.store.series
    totals = history.roles.get(Role.STEP_TIME, EMPTY).view()
    is_stated = Role.STEP_TIME in history.keys
    timers = history.instruments.timers
    if not is_stated and len(timers) == 1 and not timers[0].is_declared:
        # Nothing bears out that it is a part of a step.
        timers = ()
    of_timers = max((logged[timer.key] for timer in timers), key=len, default=EMPTY)
    rows = totals if is_stated or not of_timers else of_timers
    if not rows:
        return Timing()
    measured = {timer: _phase(timer, logged[timer.key], rows) for timer in timers}
    # The trainer's own come in the order of its file, and then the others by their size.
    in_order = sorted(timers, key=lambda each: 0 if each.is_declared else 1 / _size(measured[each]))
    phases: list[Phase] = []
    apart = []
    for phase in (measured[timer] for timer in in_order if not timer.inside):
        if is_stated and not _fits(phase, phases, totals):
            apart.append(phase)
        else:
            phases.append(phase)
    nested = [phase for phase in measured.values() if phase.inside]
    mean_total = _sum(totals, totals) / len(totals) if totals else 0
    step_seconds = max(mean_total, sum(phase.seconds for phase in phases))
    if not 0 < step_seconds < math.inf:
        return Timing()
    return Timing(step_seconds, totals, *map(_longest_first, (phases, nested, apart)))


def _size(phase: Phase) -> float:
    return max(phase.seconds, 1e-9)


def _longest_first(phases: Sequence[Phase]) -> tuple[Phase, ...]:
    return tuple(sorted(phases, key=_size, reverse=True))


def _phase(timer: Timer, series: SeriesView, rows: SeriesView) -> Phase:
    return Phase(timer.key, timer.work, series, _sum(series, rows) / len(rows), timer.inside)


def _sum(series: SeriesView, rows: SeriesView) -> float:
    """Over the steps that `rows` spans."""
    start = series.count_before(rows.steps[0])
    stop = series.count_through(rows.last_step)
    if start == stop:
        return 0.0
    total = series.summary(start, stop)[2]
    return max(total if math.isfinite(total) else sum(series.rows(start, stop).values), 0.0)


def _fits(phase: Phase, earlier: Sequence[Phase], totals: SeriesView) -> bool:
    def left_at(step: int) -> float:
        return (totals.at(step) or 0) - sum(each.at(step) for each in earlier)

    steps = [step for step in _some_steps(phase.series) if totals.at(step) is not None]
    fitting = [s for s in steps if phase.at(s) <= left_at(s) + _SLACK * (totals.at(s) or 0)]
    if not steps or len(fitting) < _LEAST_FITTING_SHARE * len(steps):
        return False
    others = [step for step in _some_steps(totals) if phase.series.at(step) is None]
    if len(others) < len(_some_steps(totals)) / 2:
        return True
    # One that comes only now and then could fit by chance, so it must also lengthen its steps.
    lengthening = median(list(map(left_at, steps))) - median(list(map(left_at, others)))
    return lengthening >= median(list(map(phase.at, steps))) / 2


def _some_steps(series: SeriesView) -> Sequence[int]:
    # An odd stride does not keep to the steps of a save or an evaluation.
    return series.rows(0, len(series), every=len(series) // _TESTED_ROWS | 1).steps

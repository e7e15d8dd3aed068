"""How fast a run goes, and how long it is usual to hear nothing from it."""

import math
from itertools import pairwise

from rlwatch_tui.alerts.liveness.checks import Pace
from rlwatch_tui.sources.clocks import LEAST_SAVE_GAP_SECONDS
from rlwatch_tui.sources.run_data import RunData
from rlwatch_tui.stats.windows import Window, median
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.trainers.keys import EPOCH_KEY
from rlwatch_tui.trainers.roles import Role

_RECENT_ROWS = 100
_RECENT_ARRIVALS = 10
_RECENT_SAVES = 5
_RECENT_PAUSES = 3
# A gap this many times the usual one is a restart or a rare pause, not the pace.
_OUTLIER = 20


def measure_pace(data: RunData, arrivals: SeriesView, history: History) -> Pace:
    """`arrivals` is when we saw each step arrive."""
    step_time = history.roles.get(Role.STEP_TIME)
    logs = data.active_logs
    if not logs:
        return Pace()
    if data.facts.step is None:
        return Pace(starting=True)
    # The first arrival is dated by a file, so the gap after it says nothing.
    seen = arrivals.rows(max(len(arrivals) - _RECENT_ROWS, 1), len(arrivals))
    times = max(logs, key=lambda log: (log.has_clock, len(log.times))).times
    if len(times) > 1:
        recent = times.latest(_RECENT_ROWS)
    else:
        times = arrivals
        recent = seen
    seconds_per_step = _seconds_per_step(recent) or _rough_seconds_per_step(data, step_time)
    # A buffered log arrives in bursts, however often rows are made.
    arrival_gaps = _gaps(seen[-_RECENT_ARRIVALS:])
    usual_gap = None
    if seconds_per_step:
        usual_gap = max(seconds_per_step * _steps_a_row(data), median(arrival_gaps or [0]))
    return Pace(
        seconds_per_step=seconds_per_step,
        usual_gap=usual_gap,
        longest_gap=max((*_gaps(recent), *arrival_gaps), default=0.0),
        due_pause=_due_pause(data, times),
        starting=max(logs, key=lambda log: log.active_at).starting,
        is_stated=Role.STEP_TIME in history.keys,
        longest_pause=_longest_pause(history),
    )


def _longest_pause(history: History) -> float:
    timers = (each for each in history.instruments.timers if each.work and each.work.is_pause)
    latest = (history.store.series[timer.key].latest(_RECENT_ROWS) for timer in timers)
    return sum(max(rows.values, default=0) for rows in latest)


def save_times(data: RunData) -> Window:
    """The times of the latest checkpoints, if they are those of real saves."""
    saved = [each for each in data.checkpoints if each.saved_at][-_RECENT_SAVES:]
    times = Window([each.step for each in saved], [each.saved_at or 0 for each in saved])
    are_in_order = all(sooner < later for sooner, later in pairwise(times.steps))
    if are_in_order and all(gap >= LEAST_SAVE_GAP_SECONDS for gap in _gaps(times)):
        return times
    return Window((), ())


def _rough_seconds_per_step(data: RunData, step_time: SeriesView | None) -> float | None:
    """For a run whose rows carry no times."""
    logged = step_time.latest(_RECENT_ROWS) if step_time else None
    by_saves = _seconds_per_step(save_times(data)) or 0
    return max(by_saves, logged.median if logged else 0) or None


def _steps_a_row(data: RunData) -> int:
    facts = data.facts
    if data.comes_only_at_saves:
        return facts.save_steps or facts.step or 1
    longest = max(data.store.series.values(), key=len, default=None)
    if longest and len(longest) > 1:
        return longest.last_step - longest.steps[len(longest) - 2]
    return facts.logging_steps or 1


def _gaps(times: Window) -> list[float]:
    return [later - sooner for sooner, later in pairwise(times.values)]


def _seconds_per_step(times: Window) -> float | None:
    step_gaps = [later - sooner for sooner, later in pairwise(times.steps)]
    spans = [span for span in zip(_gaps(times), step_gaps, strict=True) if span[0] >= 0]
    if not spans:
        return None
    # Bars count whole seconds, so the usual gap can read 0.
    limit = _OUTLIER * median([seconds / steps for seconds, steps in spans]) + 1
    kept = [(seconds, steps) for seconds, steps in spans if seconds / steps <= limit]
    return sum(seconds for seconds, _ in kept) / sum(steps for _, steps in kept) or None


def _due_pause(data: RunData, times: SeriesView) -> float | None:
    facts = data.facts
    if facts.eval_steps is None or facts.save_steps is None:
        return None
    if facts.pauses_at_epochs and _is_at_end_of_epoch(data):
        return math.inf
    step = facts.step or 0
    # The pause can come after the last row heard, or before the next.
    next_row = step + (facts.logging_steps or 1)
    longest = 0.0
    for interval in filter(None, (facts.eval_steps, facts.save_steps)):
        due = math.ceil(max(step, 1) / interval) * interval
        if due <= next_row:
            earlier = range(due - interval, 0, -interval)[:_RECENT_PAUSES]
            taken = [seconds for each in earlier if (seconds := _time_around(times, each))]
            longest = max(longest, max(taken, default=math.inf))
    return longest


def _is_at_end_of_epoch(data: RunData) -> bool:
    epochs = data.store.series.get(EPOCH_KEY)
    if not epochs or len(epochs) < 2:
        return False
    done = epochs.last_value % 1
    a_row = epochs.last_value - epochs.values[len(epochs) - 2]
    return done == 0 or done + a_row >= 0.999


def _time_around(times: SeriesView, step: int) -> float | None:
    before = times.count_before(step) - 1
    after = times.count_through(step)
    if before < 0 or after >= len(times):
        return None
    return max(times.values[after] - times.values[before], 1e-3)

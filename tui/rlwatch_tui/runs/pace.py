"""How fast a run goes, and how long it is usual to hear nothing from it."""

import math
import os
from itertools import pairwise
from typing import NamedTuple

from rlwatch_tui.sources.feed import Feed
from rlwatch_tui.sources.source import Source
from rlwatch_tui.stats.windows import Window, median
from rlwatch_tui.store.series import Series, SeriesView
from rlwatch_tui.trainers.keys import EPOCH_KEY

_RECENT_ROWS = 100
# A gap this many times the usual one is a restart or a rare pause, not the pace.
_OUTLIER = 20
# Checkpoints closer in time than this were copied, not saved.
_LEAST_SAVE_GAP_SECONDS = 1.0


class Pace(NamedTuple):
    heard_at: float | None = None
    seconds_per_step: float | None = None
    # The usual time between two pieces of news.
    usual_gap: float | None = None
    # Whether the files' times are those of the run, and not of a copy.
    trusted: bool = False
    # The longest that an evaluation or a save has taken, if one is due now. Infinite if one is
    # due for the first time, and None if the log does not say when they are due.
    due_pause: float | None = None


class PaceTracker:
    def __init__(self) -> None:
        # When we saw each new step arrive.
        self._arrivals = Series()
        self._trusted = False

    def measure(self, feed: Feed, step_time: SeriesView | None) -> Pace:
        step, sources = feed.facts.step, feed.current
        beats = (feed.written_at, *(source.alive_at for source in sources))
        heard_at = max(filter(None, beats), default=None)
        if step is None or heard_at is None:
            return Pace()
        if not self._arrivals or step != self._arrivals.last_step:
            self._arrivals.put(step, heard_at)
        seen_live = len(self._arrivals) > 1
        timed = max(sources, key=lambda source: (source.has_clock, len(source.times)))
        times = timed.times if len(timed.times) > 1 else self._arrivals
        clocked = timed.has_clock and bool(timed.times) and timed.store.last_step == step
        if clocked and not seen_live:
            # Copying a file makes it look fresh; its own clock knows better.
            heard_at = min(heard_at, timed.times.last_value + _longest_lag(timed))
        recent = times.latest(_RECENT_ROWS)
        logged = step_time.latest(_RECENT_ROWS) if step_time else None
        saves = _saves(feed)
        pace = _pace(recent) or max(_pace(saves) or 0, logged.median if logged else 0) or None
        self._trusted |= seen_live or clocked or len(saves) > 1 or any(map(_grew_in_place, sources))
        gap = self._usual_gap(feed, pace) if pace else None
        return Pace(heard_at, pace, gap, self._trusted, _due_pause(feed, times))

    def _usual_gap(self, feed: Feed, pace: float) -> float:
        if all(source.format.only_at_saves for source in feed.current):
            steps = feed.facts.save_steps or feed.facts.step or 1
        else:
            longest = max(feed.store.series.values(), key=len, default=None)
            last = longest.steps[max(len(longest) - 2, 0) : len(longest)] if longest else []
            steps = last[1] - last[0] if len(last) > 1 else feed.facts.logging_steps or 1
        # A buffered log arrives in bursts, however often rows are made.
        seen = [later - sooner for sooner, later in pairwise(self._arrivals.latest(10).values)]
        return max(pace * steps, median(seen) if seen else 0)


def _longest_lag(timed: Source) -> float:
    """Other files may show life after the last timed row, if that row's file is no copy."""
    copied = (timed.written_at or 0) - timed.times.last_value > 300
    return 0 if copied else math.inf


def _pace(times: Window) -> float | None:
    spans = [
        (seconds[1] - seconds[0], steps[1] - steps[0])
        for steps, seconds in zip(pairwise(times.steps), pairwise(times.values), strict=True)
        if seconds[1] >= seconds[0]
    ]
    if not spans:
        return None
    # Bars count whole seconds, so the usual gap can read 0.
    limit = _OUTLIER * median([seconds / steps for seconds, steps in spans]) + 1
    kept = [(seconds, steps) for seconds, steps in spans if seconds / steps <= limit]
    return sum(seconds for seconds, _ in kept) / sum(steps for _, steps in kept) or None


def _saves(feed: Feed) -> Window:
    """The times of the latest checkpoints, if they are those of real saves."""
    saved = [(each.step, each.saved_at) for each in feed.checkpoints if each.saved_at][-5:]
    pairs = list(pairwise(saved))
    real = all(b[0] > a[0] and b[1] - a[1] >= _LEAST_SAVE_GAP_SECONDS for a, b in pairs)
    return Window([s for s, _ in saved], [t for _, t in saved]) if real else Window((), ())


def _grew_in_place(source: Source) -> bool:
    """A copy is written in the instant it is made, which is when its folder last changed."""
    try:
        made_by = os.stat(source.path.parent).st_mtime
    except OSError:
        return False
    return not source.format.only_at_saves and (source.written_at or 0) - made_by > 60


def _due_pause(feed: Feed, times: SeriesView) -> float | None:
    facts, step = feed.facts, feed.facts.step or 0
    if facts.eval_steps is None or facts.save_steps is None:
        return None
    # The pause can come after the last row heard, or before the next.
    reach = step + (facts.logging_steps or 1)
    pauses = [0.0]
    for every in filter(None, (facts.eval_steps, facts.save_steps)):
        due = -(-max(step, 1) // every) * every
        if due <= reach:
            earlier = range(due - every, max(due - 4 * every, 0), -every)
            taken = [seconds for each in earlier if (seconds := _time_around(times, each))]
            pauses.append(max(taken, default=math.inf))
    epochs = feed.store.series.get(EPOCH_KEY)
    if facts.pauses_at_epochs and epochs and len(epochs) > 1:
        before, now = epochs.values[len(epochs) - 2], epochs.last_value
        if now % 1 == 0 or now % 1 + (now - before) >= 0.999:
            pauses.append(math.inf)
    return max(pauses)


def _time_around(times: SeriesView, step: int) -> float | None:
    before, after = times.count_before(step) - 1, times.count_through(step)
    if before < 0 or after >= len(times):
        return None
    return max(times.values[after] - times.values[before], 1e-3)

"""How fast a run goes, and how long it is usual to hear nothing from it."""

import math
import os
from collections.abc import Sequence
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
# A file can be written this long after its last timed row, as by an evaluation or a late flush.
_LONGEST_LAG_SECONDS = 300
_WIDEST_ZONE_SECONDS = 15 * 3600


class Pace(NamedTuple):
    # When the trainer last made progress, by our own clock once we have seen it make some.
    heard_at: float | None = None
    # Whether that time rests on a file's date alone, which another machine's clock may have set.
    is_hint: bool = False
    seconds_per_step: float | None = None
    # The usual time between two pieces of news, and the longest of late.
    usual_gap: float | None = None
    longest_gap: float = 0.0
    # Whether the files' times are those of the run, and not of a copy.
    trusted: bool = False
    # The longest that an evaluation or a save has taken, if one is due now. Infinite if one is
    # due for the first time, and None if the log does not say when they are due.
    due_pause: float | None = None
    # An attempt has begun, and its first step is still to come.
    starting: bool = False


class PaceTracker:
    def __init__(self) -> None:
        # When we saw each new step arrive.
        self._arrivals = Series()
        self._progress: tuple[int | None, int, int] | None = None
        self._heard = _Heard(0.0, is_hint=True, trusted=False)

    def measure(self, feed: Feed, step_time: SeriesView | None, now: float) -> Pace:
        step, sources = feed.facts.step, [*feed.current, *feed.begun]
        if not sources:
            return Pace()
        numbers = sum(map(len, feed.store.series.values()))
        progress = (step, numbers, sum(source.signs_of_life for source in sources))
        if self._progress is None:
            self._heard = _last_heard(feed, sources, now)
        elif progress != self._progress:
            self._heard = _Heard(now, is_hint=False, trusted=True)
        self._progress = progress
        heard_at, is_hint, trusted = self._heard
        latest = max(sources, key=lambda each: max(each.alive_at or 0, each.written_at or 0))
        if step is None:
            return Pace(heard_at, is_hint, trusted=trusted, starting=True)
        if not self._arrivals or step != self._arrivals.last_step:
            self._arrivals.put(step, heard_at)
        timed = max(sources, key=lambda source: (source.has_clock, len(source.times)))
        # The first arrival is dated by a file, so the gap after it says nothing.
        seen = self._arrivals.rows(max(len(self._arrivals) - _RECENT_ROWS, 1), len(self._arrivals))
        recent = timed.times.latest(_RECENT_ROWS) if len(timed.times) > 1 else seen
        logged = step_time.latest(_RECENT_ROWS) if step_time else None
        pace = (
            _pace(recent) or max(_pace(_saves(feed)) or 0, logged.median if logged else 0) or None
        )
        # A buffered log arrives in bursts, however often rows are made.
        gaps = _gaps(seen[-10:])
        usual = max(pace * _steps_a_row(feed), median(gaps) if gaps else 0) if pace else None
        longest = max((*_gaps(recent), *gaps), default=0.0)
        due_pause = _due_pause(feed, timed.times if len(timed.times) > 1 else self._arrivals)
        return Pace(heard_at, is_hint, pace, usual, longest, trusted, due_pause, latest.starting)


class _Heard(NamedTuple):
    at: float
    is_hint: bool
    trusted: bool


def _last_heard(feed: Feed, sources: Sequence[Source], now: float) -> _Heard:
    """On attaching, all that there is to go by is the files' dates and the times in their rows."""
    dates = (feed.written_at, *(source.alive_at for source in sources))
    date = max(filter(None, dates), default=now)
    clocks = [(each.started_at, True) for each in sources if each.starting and each.started_at]
    clocks += [
        (each.times.last_value, each.clock_has_zone)
        for each in sources
        if each.is_timed and each.store.last_step == feed.facts.step
    ]
    if not clocks:
        trusted = len(_saves(feed)) > 1 or any(map(_grew_in_place, sources))
        return _Heard(min(date, now), is_hint=True, trusted=trusted)
    clock, has_zone = max(clocks)
    if not has_zone and abs(date - clock) < _WIDEST_ZONE_SECONDS:
        return _Heard(min(date, now), is_hint=True, trusted=True)
    # Copying makes a file look fresh, and a file server's clock can lag. Its rows know better.
    agree = abs(date - clock) <= _LONGEST_LAG_SECONDS
    return _Heard(min(max(date, clock) if agree else clock, now), not agree, trusted=True)


def _steps_a_row(feed: Feed) -> int:
    if all(source.format.only_at_saves for source in feed.current) and feed.current:
        return feed.facts.save_steps or feed.facts.step or 1
    longest = max(feed.store.series.values(), key=len, default=None)
    last = longest.steps[max(len(longest) - 2, 0) : len(longest)] if longest else []
    return last[1] - last[0] if len(last) > 1 else feed.facts.logging_steps or 1


def _gaps(times: Window) -> list[float]:
    return [later - sooner for sooner, later in pairwise(times.values)]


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
    return (
        not source.format.only_at_saves
        and (source.written_at or source.alive_at or 0) - made_by > 60
    )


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

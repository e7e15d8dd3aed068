"""Which of a folder's logs belong to the latest attempt, and up to which step.

A run that is restarted leaves the logs of its earlier attempts behind. The log written last is
taken as right, and each older one is compared with those already accepted:

- After a resume, the older log agrees up to the checkpoint that was resumed from. Its rows from
  there on are superseded: the trainer has thrown those steps away, and so do we.
- After a fresh start, the older log agrees nowhere, and is left out.
- A log of the same attempt in another format agrees throughout, and is used whole.
"""

import math
import os
from bisect import bisect_left
from collections.abc import Collection, Sequence

from rlwatch_tui.sources.clocks import CLOCK_SLACK_SECONDS, LONGEST_COPY_SECONDS
from rlwatch_tui.sources.formats.format import Exactness
from rlwatch_tui.sources.source import Source
from rlwatch_tui.store.series import EMPTY, SeriesView
from rlwatch_tui.trainers.choice import choose
from rlwatch_tui.trainers.keys import EPOCH_KEY, SUMMARY_KEY, is_known, is_training

# Each source in use, newest first, and the step from which it is superseded.
Plan = dict[Source, float]

_TRAINER_KEYS = 3


def plan_merge(sources: Sequence[Source], behind: Collection[Source] = ()) -> Plan:
    """Logs in `behind` count as older than they are, so they lead only once the others stop."""
    plan: Plan = {}
    for source in _newest_first(sources, behind):
        limits = (_superseded_from(source, newer, until) for newer, until in plan.items())
        limit = min(limits, default=math.inf)
        if limit > 0:
            plan[source] = limit
    return plan


def _newest_first(sources: Sequence[Source], behind: Collection[Source]) -> list[Source]:
    def age(source: Source, time: float) -> float:
        if source in behind:
            return LONGEST_COPY_SECONDS - time
        return -time

    def rank(source: Source) -> tuple[bool, bool, float]:
        return is_side_file(source), _only_counts_rows(source), age(source, source.written_at or 0)

    ordered = sorted(sources, key=rank)
    # Copying scrambles file times, so logs with a clock of their own are ranked by that.
    timed = [source for source in ordered if source.is_timed and not is_side_file(source)]
    by_clock = iter(sorted(timed, key=lambda source: age(source, source.times.last_value)))
    return [next(by_clock) if source in timed else source for source in ordered]


def _only_counts_rows(source: Source) -> bool:
    """With no bar and no epochs, nothing places a console's rows, so it overrules no other log."""
    return source.estimates_steps and EPOCH_KEY not in source.store.series


def is_side_file(source: Source) -> bool:
    """A table of samples or scores in the folder never overrules the trainer's own logs."""
    general = source.was_found and source.format.exactness is Exactness.UNKNOWN
    return source.is_doubtful or (
        general and sum(map(is_known, source.store.series)) < _TRAINER_KEYS
    )


def main_logs(sources: Sequence[Source]) -> list[Source]:
    """The logs with rows, without side files. Where there are only those, each may be a run's."""
    with_rows = [source for source in sources if source.store and not source.is_doubtful]
    fuller = [source for source in with_rows if not is_side_file(source)]
    return fuller or [source for source in with_rows if any(map(is_known, source.store.series))]


def training_rows(source: Source) -> SeriesView:
    logged = source.store.series
    # A tracker also holds timers, from before the first step of an attempt.
    keys = [key for key in logged if is_training(key)]
    return max((logged[k] for k in list(filter(is_known, keys)) or keys), key=len, default=EMPTY)


def _superseded_from(old: Source, new: Source, new_until: float) -> float:
    ours = training_rows(old)
    theirs = training_rows(new)
    size = theirs.count_before(new_until)
    if not ours or not size or (SUMMARY_KEY in new.store.series and size == 1):
        return math.inf
    if _are_of_different_trainers(old, new):
        return 0
    first = theirs.steps[0]
    last = theirs.steps[size - 1]
    # A log that begins within one logging interval of step 0 resumed nothing.
    interval = theirs.steps[1] - first if size > 1 else new.facts.logging_steps or 1
    start = 0 if first <= interval else first
    if _ended_before(old, new):
        return start if ours.last_step >= first or not start else math.inf
    if ours.steps[0] > last and _is_older(old, new, CLOCK_SLACK_SECONDS):
        return 0
    # A log that is ahead, yet long silent or deleted, is of an attempt that got further.
    if ours.last_step > last and new_until == math.inf:
        patience = LONGEST_COPY_SECONDS if os.path.exists(old.path) else 0
        if _is_older(old, new, patience):
            return start
    shared = range(
        theirs.count_before(ours.steps[0]), min(theirs.count_through(ours.last_step), size)
    )
    if not shared or agree_at(old, new, theirs.steps[shared[-1]]):
        return math.inf
    row = bisect_left(shared, True, key=lambda row: not agree_at(old, new, theirs.steps[row]))
    return theirs.steps[shared[row]] if shared[row] else start


def _are_of_different_trainers(old: Source, new: Source) -> bool:
    """Such logs have no value in common to disagree on."""
    ours = old.store.series
    theirs = new.store.series
    return (
        old.format is new.format
        and not old.format.is_general
        and choose(ours).trainer is not choose(theirs).trainer
        and not any(key in theirs for key in ours if is_training(key))
    )


def _ended_before(old: Source, new: Source) -> bool:
    """A rerun with the same seed can agree in every value; then only the clock tells."""
    if not new.is_timed:
        return False
    if old.is_timed:
        return old.times.last_value < new.times.values[0]
    return (old.written_at or 0) < (new.began_at or 0) - CLOCK_SLACK_SECONDS


def _is_older(old: Source, new: Source, by_seconds: float) -> bool:
    return (old.written_at or 0) < (new.written_at or 0) - by_seconds


def agree_at(first: Source, second: Source, step: int) -> bool:
    tolerance = tolerance_between(first, second)
    has_same_keys = first.store.series.keys() == second.store.series.keys()
    is_same_logger = first.format is second.format and has_same_keys
    compared = 0
    differing = 0
    for key, series in first.store.series.items():
        ours = series.at(step)
        theirs = second.store.series.get(key, EMPTY).at(step)
        if ours is not None and theirs is not None and is_training(key):
            compared += 1
            differs_in_nan = is_same_logger and math.isnan(ours) != math.isnan(theirs)
            if differs_in_nan or not is_close(ours, theirs, tolerance):
                differing += 1
    # One key may be defined differently by two loggers.
    return differing < (2 if compared > 2 and not is_same_logger else 1)


def tolerance_between(first: Source, second: Source) -> float:
    """The share by which two logs' copies of one value may differ."""
    kinds = {first.format.exactness, second.format.exactness}
    return 1e-6 if kinds.isdisjoint((Exactness.ROUNDED, Exactness.UNKNOWN)) else 1e-3


def is_close(ours: float, theirs: float, tolerance: float) -> bool:
    """NaN is close to anything, since loggers differ in how they write it."""
    # Small values are rounded to a number of decimals, and not of digits.
    return not abs(ours - theirs) > tolerance * max(abs(ours), 0.6)

"""Telling a folder of runs with one log each from the successive attempts of one run.

Attempts follow one another. Logs that are alike, disagree, and were written side by side are of
different runs. Any of three signs shows that they were written side by side:

- The times in their rows, or in their progress bars, overlap.
- A log that was left out as an earlier attempt grows again.
- On attaching, both were last written within a minute of each other, and neither crashed.
"""

import math
import re
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

from rlwatch_tui.sources.clocks import CLOCK_SLACK_SECONDS
from rlwatch_tui.sources.combine.attempts import Plan, main_logs, training_rows
from rlwatch_tui.sources.find.logs import same_job
from rlwatch_tui.sources.source import Source
from rlwatch_tui.text.patterns import pattern

# Stopping, loading a model and logging again takes longer than this.
_QUICKEST_RESTART_SECONDS = 60
_RANK = pattern(r"(?<![a-z])rank[_-]?[0-9]", re.IGNORECASE)


class _LastRow(NamedTuple):
    step: int
    # As text, so that NaN equals NaN.
    values: str

    @classmethod
    def at(cls, log: Source, step: int) -> "_LastRow":
        values = (series.at(step) for series in log.store.series.values())
        return cls(step, repr([value for value in values if value is not None]))


class Pair(NamedTuple):
    """Two logs that disagree, and were written side by side."""

    superseded: Source
    current: Source
    # False if only file times say so, which copying changes.
    certain: bool

    def may_be_a_resume(self, plan: Plan) -> bool:
        """Two runs with one seed agree at first too, but begin at the same step."""
        first_steps = {
            tuple(training_rows(log).steps[:1]) for log in (self.superseded, self.current)
        }
        return self.superseded in plan and len(first_steps) > 1

    @property
    def are_alike(self) -> bool:
        """One run's different logs can disagree too: by rank, or in how they count or average."""
        first = self.superseded
        second = self.current
        if first.format is not second.format or _are_ranks(first, second):
            return False
        if first.format.shows_crashes:
            return first.estimates_steps == second.estimates_steps
        ours = first.store.series.keys()
        theirs = second.store.series.keys()
        return 2 * len(ours & theirs) > len(ours | theirs)


class ParallelRuns:
    def __init__(self) -> None:
        self._superseded: dict[Source, _LastRow] = {}
        self._attaching = True

    def find(self, logs: Sequence[Source], plan: Plan) -> list[Pair]:
        crashed = [log for log in logs if log.facts.ending]
        logs = main_logs(logs)
        pairs = []
        for old, new in permutations(logs, 2):
            if plan.get(old) != math.inf and plan.get(new) == math.inf:
                overlap = self._overlap(old, new, plan.get(old, 0), crashed)
                timed = _are_timed(old, new) or _are_ranks(old, new)
                certain = self._went_on(old) or self._went_on(new) or (overlap and timed)
                if certain or overlap:
                    pairs.append(Pair(old, new, certain))
        return pairs

    def remember(self, logs: Sequence[Source], plan: Plan) -> None:
        superseded = (log for log in logs if log.store and plan.get(log) != math.inf)
        self._superseded = {log: _LastRow.at(log, log.store.last_step or 0) for log in superseded}
        self._attaching = False

    def _went_on(self, log: Source) -> bool:
        """A log that was left out has grown, and was not merely written afresh."""
        last = self._superseded.get(log)
        if last is None or (log.store.last_step or 0) <= last.step:
            return False
        return _LastRow.at(log, last.step) == last

    def _overlap(
        self, old: Source, new: Source, from_step: float, crashed: Sequence[Source]
    ) -> bool:
        """`from_step` is where the two part. The new log may hold the old attempt before that."""
        ended = old.written_at or 0
        if _are_timed(old, new):
            first_own_row = min(new.times.count_before(from_step), len(new.times) - 1)
            return old.times.last_value > new.times.values[first_own_row] + CLOCK_SLACK_SECONDS
        since = (new.written_at or 0) - ended
        has_crashed = any(log is old or same_job(log.path, old.path) for log in crashed)
        # Files written in the same instant were copied, and a crash is the usual end of an attempt.
        if has_crashed and since <= CLOCK_SLACK_SECONDS:
            return False
        if new.began_at is not None:
            return ended > new.began_at + CLOCK_SLACK_SECONDS
        # While we watch there is no need to guess: a parallel run will soon write again.
        return self._attaching and not has_crashed and since < _QUICKEST_RESTART_SECONDS


def _are_timed(*logs: Source) -> bool:
    return all(log.is_timed for log in logs)


def _are_ranks(*logs: Source) -> bool:
    return all(_RANK.search(log.path.name) for log in logs)

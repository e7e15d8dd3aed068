"""Telling a folder of runs with one log each from the successive attempts of one run.

Attempts follow one another. Logs that disagree and were written side by side are different runs.
"""

from collections.abc import Sequence

from rlwatch_tui.sources.attempts import Plan, is_side_file
from rlwatch_tui.sources.source import CLOCK_SLACK_SECONDS, Source

# Stopping, loading a model and logging again takes longer than this.
_QUICKEST_RESTART_SECONDS = 60


class Rivals:
    def __init__(self) -> None:
        self.found = False
        # The logs that are no part of the latest attempt, and their last steps.
        self.left_out: dict[Source, int | None] = {}
        self._attaching = True

    def observe(self, logs: Sequence[Source], plan: Plan) -> None:
        logs = [log for log in logs if log.store and not is_side_file(log)]
        left_out = {log: log.store.last_step for log in logs if log not in plan}
        # A log that is written afresh has gone back; one that was left out and goes on is alive.
        went_on = any(
            (log.store.last_step or 0) > (step or 0) for log, step in self.left_out.items()
        )
        kept = [log for log in logs if log in plan]
        side_by_side = any(self._overlap(old, new) for old in left_out for new in kept)
        self.found |= bool(left_out) and (went_on or side_by_side)
        self.left_out, self._attaching = left_out, False

    def _overlap(self, old: Source, new: Source) -> bool:
        ended = old.written_at or 0
        if old.has_clock and new.has_clock and old.times and new.times:
            return old.times.last_value > new.times.values[0] + CLOCK_SLACK_SECONDS
        if new.began_at is not None:
            return ended > new.began_at + CLOCK_SLACK_SECONDS
        # While we watch there is no need to guess: a rival will soon write again.
        return self._attaching and ended > (new.written_at or 0) - _QUICKEST_RESTART_SECONDS

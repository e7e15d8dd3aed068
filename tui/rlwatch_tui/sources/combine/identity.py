"""The one place that says of each log in a folder: this run, an earlier attempt, or another run?

Two questions decide it. `attempts.py` says up to which step an older log agrees with the newer
ones. For a log that agrees nowhere, `parallel_runs.py` says whether it was written side by side
with them, which makes it another run, or before them, which makes it an abandoned attempt.

Logs that are written side by side cannot always be shown as several runs: they may be one job's
ranks, or share a folder of checkpoints. Then one of them is kept behind, and a notice says so.
Otherwise each would take the lead whenever it was written, and the verdict would flip.
"""

import math
from collections.abc import Sequence

from rlwatch_tui.sources.combine.attempts import Plan, main_logs, plan_merge
from rlwatch_tui.sources.combine.parallel_runs import ParallelRuns
from rlwatch_tui.sources.source import Source
from rlwatch_tui.text.debug_log import debug


class Identity:
    def __init__(self) -> None:
        self.plan: Plan = {}
        self.several_runs = False
        # The logs that are no part of this run, and that the user may expect to be.
        self.left_out: list[Source] = []
        self._parallel = ParallelRuns()
        self._behind: set[Source] = set()

    @property
    def other_writers(self) -> list[Source]:
        """The logs that something else writes beside the one that is shown."""
        return [log for log in self._behind if self.plan.get(log) != math.inf]

    def update(self, state: Source, logs: Sequence[Source], surely_one_run: bool) -> None:
        before = self.plan
        written = [each for each in (state, *logs) if each.written_at is not None]
        self._behind &= set(written)
        self.plan = plan_merge(written, self._behind)
        pairs = self._parallel.find([state, *logs], self.plan)
        apart = any(pair.are_alike and not pair.may_be_a_resume(self.plan) for pair in pairs)
        self.several_runs = (self.several_runs or apart) and not surely_one_run
        for old, new, certain in pairs:
            if certain and self._behind.isdisjoint((old, new)):
                self._behind.add(_gives_way(old, new, state, before))
                self.plan = plan_merge(written, self._behind)
        self._parallel.remember([state, *logs], self.plan)
        self.left_out = self._unexpectedly_unused(state, logs, surely_one_run)
        if self.plan != before:
            for log in (state, *logs):
                debug("%s: %s", log.path, self._describe(log))

    def _unexpectedly_unused(
        self, state: Source, logs: Sequence[Source], surely_one_run: bool
    ) -> list[Source]:
        """An earlier attempt's log is no surprise, unless only estimated steps make it one."""
        unused = [log for log in main_logs([state, *logs]) if log not in self.plan]
        if any(log.estimates_steps for log in self.plan):
            return unused
        if surely_one_run:
            return [log for log in unused if _is_newer_guess(log, self.plan)]
        return [log for log in unused if log is not state and not log.format.file_per_attempt]

    def _describe(self, log: Source) -> str:
        until = self.plan.get(log)
        if until is not None:
            return "in use" if until == math.inf else f"superseded from step {until:.0f}"
        if not log.store:
            return "no rows"
        return "another run" if self.several_runs else "left out as an earlier attempt"


def _is_newer_guess(log: Source, plan: Plan) -> bool:
    newest = max((each.written_at or 0 for each in plan), default=0)
    return log.estimates_steps and (log.written_at or 0) >= newest


def _gives_way(old: Source, new: Source, state: Source, before: Plan) -> Source:
    """Keep the log that is being shown. On attaching, choose one that any look would choose."""
    if before:
        return new if before.get(old) == math.inf else old

    def is_unlike_the_checkpoints(log: Source) -> bool:
        are_both_in_use = plan_merge([log, state]) == {log: math.inf, state: math.inf}
        return bool(state.store) and not are_both_in_use

    return max(old, new, key=lambda log: (is_unlike_the_checkpoints(log), str(log.path)))

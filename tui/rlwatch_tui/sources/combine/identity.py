"""The one place that says of each log in a folder: this run, an earlier attempt, or another run?

Two questions decide it. `attempts.py` says up to which step an older log agrees with the newer
ones. For a log that agrees nowhere, `parallel_runs.py` says whether it was written side by side
with them, which makes it another run, or before them, which makes it an abandoned attempt.
"""

import math
from collections.abc import Sequence

from rlwatch_tui.sources.combine.attempts import Plan, plan_merge
from rlwatch_tui.sources.combine.parallel_runs import ParallelRuns
from rlwatch_tui.sources.source import Source
from rlwatch_tui.text.debug_log import debug


class Identity:
    def __init__(self) -> None:
        self.plan: Plan = {}
        self._parallel = ParallelRuns()

    @property
    def several_runs(self) -> bool:
        return self._parallel.found

    @property
    def left_out(self) -> list[Source]:
        """The logs that are no part of this run, and that the user may expect to be."""
        return [log for log in self._parallel.left_out if not log.format.file_per_attempt]

    def update(self, state: Source, logs: Sequence[Source], surely_one_run: bool) -> None:
        before = self.plan
        self.plan = plan_merge([each for each in (state, *logs) if each.written_at is not None])
        if surely_one_run:
            self._parallel = ParallelRuns()
        else:
            self._parallel.observe(logs, self.plan)
        if self.plan != before:
            for log in (state, *logs):
                debug("%s: %s", log.path, self._describe(log))

    def _describe(self, log: Source) -> str:
        until = self.plan.get(log)
        if until is not None:
            return "in use" if until == math.inf else f"superseded from step {until:.0f}"
        if not log.store:
            return "no rows"
        return "another run" if self.several_runs else "left out as an earlier attempt"

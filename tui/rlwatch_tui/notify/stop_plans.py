"""Telling someone who gave `--stop-on` how each run would be stopped, or why it cannot be."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from rlwatch_tui.runs.control import plan_stop
from rlwatch_tui.runs.snapshot import Origin, Snapshot

# A starting job gives its proof piece by piece, so a plan is told once it has held for this long.
SETTLE_SECONDS = 2.5
# Until the first row there is seldom any proof, and the plan is rarely the final one.
_SETTLE_SECONDS_WITHOUT_ROWS = 60.0


class StopPlans:
    """Each plan is told once, and again only if it changes."""

    def __init__(self, tell: Callable[[Path, str | None], None]) -> None:
        """`tell` is called on a thread of its own, and with None when a run has ended."""
        self._tell = tell
        self._pending: dict[Path, tuple[tuple[str | None, float], threading.Timer]] = {}
        self._told: dict[Path, str | None] = {}

    def see(self, runs: Sequence[Snapshot]) -> None:
        for run in runs:
            plan = _sentence(run)
            has_begun = bool(run.metrics or run.logs.stop_request)
            wait = SETTLE_SECONDS if has_begun else _SETTLE_SECONDS_WITHOUT_ROWS
            pending, timer = self._pending.get(run.path, (None, None))
            if pending == (plan, wait) or (plan is None and timer is None):
                continue
            if timer:
                timer.cancel()
            timer = threading.Timer(wait if plan else 0, self._announce, (run.path, plan))
            timer.daemon = True
            timer.start()
            self._pending[run.path] = ((plan, wait), timer)

    def _announce(self, run: Path, plan: str | None) -> None:
        if plan != self._told.get(run):
            self._told[run] = plan
            self._tell(run, plan)


def _sentence(run: Snapshot) -> str | None:
    is_here = run.origin is not Origin.PLACEHOLDER and run.remote is None
    if run.state.has_ended or not is_here or not (run.metrics or run.job):
        return None
    plan = plan_stop(run)
    if plan.means:
        return f"--stop-on: {run.name}: {plan.text}"
    return f"--stop-on: {run.name} cannot be stopped: {plan.text}"

"""One run: its feed, its history and its alerts, wired together."""

import os
from pathlib import Path

from rlwatch_tui.alerts.engine import Engine
from rlwatch_tui.alerts.rules import RULES
from rlwatch_tui.alerts.verdict import Verdict, reach_verdict
from rlwatch_tui.metrics import list_metrics
from rlwatch_tui.snapshot import Snapshot, State
from rlwatch_tui.sources.checkpoints import STATE_NAME, run_folder_of
from rlwatch_tui.sources.feed import Feed
from rlwatch_tui.sources.source import Problem, Progress
from rlwatch_tui.store.history import History
from rlwatch_tui.store.roles import Role
from rlwatch_tui.text import plain

_DAY = 24 * 3600
_LEAST_PATIENCE = 600


def _ignore(_: float) -> None:
    pass


class Run:
    def __init__(self, path: Path) -> None:
        self.feed = Feed(path)
        self.history = History()
        self._engine = Engine([rule() for rule in RULES])
        self.snapshot = Snapshot(_name_of(path), path, loading=0.0)

    def refresh(self, now: float, progress: Progress = _ignore) -> bool:
        """Read what is new and judge it. Returns whether the snapshot changed."""
        news = self.feed.poll(progress) or self.snapshot.loading is not None
        if not news and self._state(now) is self.snapshot.state:
            return False
        self._engine.update(self.history, self.history.update(self.feed.store))
        before, self.snapshot = self.snapshot, self._take_snapshot(now)
        return self.snapshot != before

    def _take_snapshot(self, now: float) -> Snapshot:
        feed, engine, roles = self.feed, self._engine, self.history.roles
        verdict = reach_verdict(self.history, engine.alerts, checks_ran=bool(engine.available))
        failures = (
            Problem(feed.path, f"the {name} check failed: {error}")
            for name, error in engine.failures.items()
        )
        return Snapshot(
            name=self.snapshot.name,
            path=feed.path,
            state=self._state(now),
            verdict=verdict,
            step=self._step(),
            max_steps=feed.facts.max_steps,
            metrics=list_metrics(self.history),
            alerts=engine.alerts,
            unavailable=tuple(
                (rule.name, tuple(r for r in (rule.follows[0], *rule.needs) if r not in roles))
                for rule in engine.unavailable
            ),
            checkpoints=tuple(feed.checkpoints),
            last_good_checkpoint=self._last_good_checkpoint(verdict),
            written_at=feed.written_at,
            seconds_per_step=self._pace(),
            next_save_step=self._next_save(),
            problems=(*feed.problems, *failures),
        )

    def _step(self) -> int | None:
        known = (self.feed.facts.step, self.feed.store.last_step)
        return max((step for step in known if step is not None), default=None)

    def _finished(self) -> bool:
        facts = self.feed.facts
        return facts.finished or bool(facts.max_steps and (self._step() or 0) >= facts.max_steps)

    def _next_save(self) -> int | None:
        facts, step = self.feed.facts, self._step()
        if step is None or not facts.save_steps or self._finished():
            return None
        due = (step // facts.save_steps + 1) * facts.save_steps
        return min(due, facts.max_steps or due)

    def _pace(self) -> float | None:
        step_time = self.history.roles.get(Role.STEP_TIME)
        recent = step_time.latest(50) if step_time else None
        return recent.median if recent else None

    def _state(self, now: float) -> State:
        if self._step() is None or self.feed.written_at is None:
            return State.WAITING
        if self._finished():
            return State.FINISHED
        age = now - self.feed.written_at
        gap = (self._pace() or 0) * (self.feed.facts.save_steps or 0)
        if self.feed.is_folder and age < max(3 * gap, _LEAST_PATIENCE):
            return State.RUNNING
        return State.STOPPED if age > _DAY else State.UNKNOWN

    def _last_good_checkpoint(self, verdict: Verdict) -> Path | None:
        if verdict.cause is None:
            return None
        onset = verdict.cause.onset_step
        good = [each for each in self.feed.checkpoints if each.saved_at and each.step < onset]
        return good[-1].path if good else None


def _name_of(path: Path) -> str:
    path = Path(os.path.abspath(run_folder_of(path)))
    path = path.parent if path.name == STATE_NAME else path
    return plain(path.name or str(path))

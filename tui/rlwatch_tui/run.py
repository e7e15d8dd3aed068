"""One run: its feed, its history and its alerts, wired together."""

import os
from pathlib import Path

from rlwatch_tui.alerts.engine import Engine
from rlwatch_tui.alerts.liveness import CRASH, STALL, Liveness, Pulse
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rules import RULES
from rlwatch_tui.alerts.verdict import Verdict, reach_verdict
from rlwatch_tui.metrics import list_metrics
from rlwatch_tui.snapshot import Snapshot, Unchecked
from rlwatch_tui.sources.checkpoints import STATE_NAME, run_folder_of
from rlwatch_tui.sources.feed import Feed
from rlwatch_tui.sources.rhythm import Metronome, Rhythm
from rlwatch_tui.sources.source import Problem, Progress
from rlwatch_tui.store.history import History
from rlwatch_tui.store.roles import Role
from rlwatch_tui.text import plain

# Of sources that are equally up to date, the header names the first.
_FRESHEST_KINDS = ("callback", "events", "jsonl", "csv", "log", "checkpoint")


def _ignore(_: float) -> None:
    pass


class Run:
    def __init__(self, path: Path, log: Path | None = None) -> None:
        self.feed = Feed(path, log)
        self.history = History()
        self._engine = Engine([rule() for rule in RULES])
        self._liveness = Liveness()
        self._metronome, self._rhythm = Metronome(), Rhythm()
        self.snapshot = Snapshot(_name_of(path), path, loading=0.0)

    def refresh(self, now: float, progress: Progress = _ignore) -> bool:
        """Read what is new and judge it. Returns whether the snapshot changed."""
        news = self.feed.poll(progress) or self.snapshot.loading is not None
        if news:
            self._engine.update(self.history, self.history.update(self.feed.store))
            self._rhythm = self._metronome.measure(
                self.feed, self.history.roles.get(Role.STEP_TIME)
            )
        news |= self._liveness.observe(self._pulse(now), Past(self.history))
        if not news:
            return False
        before, self.snapshot = self.snapshot, self._take_snapshot()
        return self.snapshot != before

    def _pulse(self, now: float) -> Pulse:
        facts, rhythm = self.feed.facts, self._rhythm
        return Pulse(
            step=facts.step,
            finished=facts.finished,
            silence=now - (rhythm.heard_at or now),
            usual_gap=rhythm.usual_gap,
            due_pause=rhythm.due_pause,
            looks_live=self.feed.is_folder,
            error=facts.ending.error if facts.ending else None,
            fatal=bool(facts.ending and facts.ending.certain),
        )

    def _take_snapshot(self) -> Snapshot:
        feed, engine = self.feed, self._engine
        alerts = (*engine.alerts, *self._liveness.alerts)
        verdict = reach_verdict(self.history, alerts, checks_ran=bool(engine.available))
        failures = (
            Problem(feed.path, f"the {name} check failed: {error}", minor=True)
            for name, error in engine.failures.items()
        )
        kinds = {source.kind for source in feed.current}
        sources = tuple(kind for kind in _FRESHEST_KINDS if kind in kinds)
        return Snapshot(
            name=self.snapshot.name,
            path=feed.path,
            state=self._liveness.state,
            verdict=verdict,
            step=feed.facts.step,
            max_steps=feed.facts.max_steps,
            metrics=list_metrics(self.history),
            alerts=alerts,
            unavailable=self._unchecked(sources),
            checkpoints=tuple(feed.checkpoints),
            last_good_checkpoint=self._last_good_checkpoint(verdict),
            trainer=self.history.trainer.name,
            sources=sources,
            written_at=self._rhythm.heard_at or feed.written_at,
            seconds_per_step=self._rhythm.seconds_per_step,
            next_save_step=self._next_save() if sources == ("checkpoint",) else None,
            problems=(*feed.problems, *failures),
        )

    def _unchecked(self, sources: tuple[str, ...]) -> tuple[Unchecked, ...]:
        unchecked = [
            Unchecked(rule.name, rule.lacks(self.history)) for rule in self._engine.unavailable
        ]
        if not self.feed.facts.finished:
            if self._rhythm.usual_gap is None:
                unchecked.append(Unchecked(STALL, "logged times"))
            if "log" not in sources and not self.feed.facts.ending:
                unchecked.append(Unchecked(CRASH, "a console log (--log FILE)"))
        return tuple(unchecked)

    def _next_save(self) -> int | None:
        facts = self.feed.facts
        if facts.step is None or not facts.save_steps or facts.finished:
            return None
        due = (facts.step // facts.save_steps + 1) * facts.save_steps
        return min(due, facts.max_steps or due)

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

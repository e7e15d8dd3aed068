"""One run: its feed, its history and its alerts, wired together."""

import math
import os
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from rlwatch_tui.alerts.engine import Engine
from rlwatch_tui.alerts.liveness.checks import CRASH, STALL, Activity, State
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.verdict.rollback import SavedCheckpoints
from rlwatch_tui.alerts.verdict.verdict import (
    Health,
    Verdict,
    VerdictContext,
    plain_verdict,
    reach_verdict,
)
from rlwatch_tui.config.config import DEFAULTS, Config
from rlwatch_tui.runs.live_news import LiveNews
from rlwatch_tui.runs.machine import machine_of, recorded_host
from rlwatch_tui.runs.metrics import list_metrics
from rlwatch_tui.runs.pace import Pace, PaceTracker
from rlwatch_tui.runs.snapshot import Snapshot, Unchecked
from rlwatch_tui.sources.facts import Ending
from rlwatch_tui.sources.feed import Feed
from rlwatch_tui.sources.find.checkpoints import run_folder_of
from rlwatch_tui.sources.find.trackers import display_name
from rlwatch_tui.sources.formats.state import STATE_NAME
from rlwatch_tui.sources.jobs.state import Host, ProcessState
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.sources.source import Progress
from rlwatch_tui.store.errors import Fatality
from rlwatch_tui.store.history import History
from rlwatch_tui.text.debug_log import failure
from rlwatch_tui.text.formatting import guess, plain
from rlwatch_tui.trainers.roles import Role

if TYPE_CHECKING:
    from rlwatch_tui.runs.attachment import Attachment

_MOST_CLOCK_ERROR_SECONDS = 900
_LOOK_AHEAD_SECONDS = 3600
_STOP_REQUEST_NAME = "rlwatch.stop"


def _ignore(_: float) -> None:
    pass


class Run:
    def __init__(
        self,
        path: Path,
        log: Path | None = None,
        config: Config = DEFAULTS,
        name: str | None = None,
        is_part: bool = False,
        watching: bool = False,
        found_at_start: bool = True,
    ) -> None:
        """`watching` is set if the run will be looked at again, and not just once."""
        self._watching, self._live_news = watching, LiveNews(found_at_start)
        # When we first looked, and the error that the log ends with and when we first saw it.
        self._attached_at: float | None = None
        self._error_seen: tuple[Ending | None, float] = (None, 0.0)
        self.feed = Feed(path, log, is_part, config.roles.values())
        self.history = History(config.roles)
        self._config = config
        self._engine = Engine(config.rules())
        self._liveness = config.liveness()
        self._pace_tracker, self._pace = PaceTracker(), Pace()
        # A hang, or a fault of our own, in the last refresh, which the next one tries again.
        self.failure: Problem | None = None
        self.attachment: Attachment | None = None
        # It was found through its job; the job is surely a trainer's; it stands in for no job.
        self.is_job = self.is_expected = self.is_placeholder = False
        self._process: ProcessState | None = None
        self._host = Host()
        self.snapshot = Snapshot(plain(name or name_of(path)), path, loading=0.0)

    @property
    def wants_job(self) -> bool:
        """Whether a job may be writing it that we do not know of."""
        if self.attachment and not self.attachment.has_ended:
            return False
        is_over = self.snapshot.state in (State.FINISHED, State.STOPPED) and not self.attachment
        return not (is_over or self.is_placeholder)

    def refresh(self, now: float, progress: Progress = _ignore) -> bool:
        """Read what is new and judge it. Returns whether the snapshot changed."""
        before = self.snapshot
        try:
            self._refresh(now, progress)
            self.failure = None
        except Exception as error:
            self.failure = Problem(self.feed.path, failure("reading or judging this run", error))
            verdict = before.verdict if before.verdict.cause else plain_verdict(())
            self.snapshot = before._replace(verdict=verdict, problems=(self.failure,), loading=None)
        return self.snapshot != before

    def state_holds_until(self, now: float) -> float:
        """When silence alone would change the state of a run that is looked at once."""

        def has_changed(seconds: int) -> bool:
            return self._liveness.state_of(self._activity(now + seconds)) is not self.snapshot.state

        return now + bisect_left(range(_LOOK_AHEAD_SECONDS), True, key=has_changed) - 1

    def note_hang(self, problem: Problem) -> None:
        """Say that a read does not return. The next refresh that does takes it back."""
        self.failure = problem
        verdict = self.snapshot.verdict
        verdict = verdict if verdict.cause else Verdict(Health.UNKNOWN, "Its log cannot be read.")
        self.snapshot = self.snapshot._replace(verdict=verdict, problems=(problem,), loading=None)

    def _refresh(self, now: float, progress: Progress) -> None:
        attachment = self.attachment
        if attachment:
            attachment.before_reading(self.feed)
        news = self.feed.poll(progress) or self.snapshot.loading is not None or bool(self.failure)
        if news:
            feed = self.feed
            changed_from = self.history.update(feed.store, feed.clock, feed.facts.settings)
            if self._watching and self.snapshot.loading is not None and feed.store:
                self._show_rows_unjudged()
                progress(1.0)
            self._engine.update(self.history, changed_from)
            self._pace = self._pace_tracker.measure(
                self.feed, self.history.roles.get(Role.STEP_TIME), now
            )
            if self._watching:
                self._live_news.observe(self.feed, now)
        if attachment and attachment.is_outlived(self.feed):
            attachment.close()
            attachment = self.attachment = None
        before = (self._process, self._host)
        self._process = attachment.state if attachment else None
        if attachment and attachment.host.samples:
            self._host = attachment.host
        elif news:
            self._host = recorded_host(self.feed)
        if before[0] != self._process:
            news = True
        elif before[1] != self._host and not news:
            self.snapshot = self.snapshot._replace(host=self._host)
        news |= self._liveness.observe(
            self._activity(now), Past(self.history, self.feed.facts.step or 0)
        )
        if news and (snapshot := self._take_snapshot()) != self.snapshot:
            self.snapshot = snapshot

    def _show_rows_unjudged(self) -> None:
        """Judging takes longer than reading, and the charts need not wait for it."""
        self.snapshot = self.snapshot._replace(
            verdict=Verdict(Health.UNKNOWN, "Checking the rows."),
            state=State.UNKNOWN,
            step=self.feed.facts.step,
            max_steps=self.feed.facts.max_steps,
            metrics=list_metrics(self.history),
            loading=1.0,
        )

    def _activity(self, now: float) -> Activity:
        facts, pace, ending = self.feed.facts, self._pace, self.feed.facts.ending
        if self._attached_at is None and self.feed.has_log:
            self._attached_at = now
        silence = self._age(pace.heard_at or now, pace.is_hint, now)
        if ending != self._error_seen[0]:
            self._error_seen = (ending, now)
        error_age = now - self._error_seen[1]
        if ending and not ending.seen_live:
            error_age = max(error_age, self._age(ending.written_at, True, now))
        return Activity(
            step=ending.step or None if ending else facts.step,
            finished=facts.finished,
            silence=silence,
            usual_gap=pace.usual_gap,
            longest_gap=pace.longest_gap,
            trusted=pace.trusted,
            due_pause=pace.due_pause,
            starting=pace.starting,
            looks_live=self.feed.is_folder,
            error=ending.error if ending else None,
            error_age=min(error_age, silence) if pace.heard_at else error_age,
            watching=self._watching,
            proven_silence=self.feed.proven_silence,
            alive=self._process.alive if self._process else None,
            was_stopped=self._was_stopped(),
            machine=machine_of(self._process, self._host),
        )

    def _was_stopped(self) -> bool:
        was_terminated = self.attachment is not None and self.attachment.job.was_terminated
        return was_terminated or self.feed.facts.stopped_at is not None

    def _stop_request(self) -> tuple[Path, str] | None:
        attempt, logs = self.feed.facts.attempt, (*self.feed.current, *self.feed.begun)
        folders = (log.path.parent for log in logs if attempt and log.facts.attempt == attempt)
        return next(((folder / _STOP_REQUEST_NAME, attempt or "") for folder in folders), None)

    def _age(self, moment: float, is_hint: bool, now: float) -> float:
        """While watching, a file's date counts only beyond what a wrong clock could explain."""
        if not (is_hint and self._watching):
            return now - moment
        return max(now - moment - _MOST_CLOCK_ERROR_SECONDS, now - (self._attached_at or now))

    def _take_snapshot(self) -> Snapshot:
        feed, engine, ending = self.feed, self._engine, self.feed.facts.ending
        context = self._context()
        alerts = (*engine.alerts, *self._liveness.alerts)
        notices = [*engine.notices, *filter(None, [self._liveness.wording_failure])]
        try:
            verdict = reach_verdict(self.history, alerts, engine.checks_ran, context)
        except Exception as error:
            verdict = plain_verdict(alerts)
            notices.append(failure("the verdict", error))
        failures = (Problem(feed.path, notice, minor=True) for notice in notices)
        has_ended = self._process is not None and not self._process.alive
        formats = sorted({source.format for source in feed.current}, key=lambda each: each.delay)
        only_at_saves = bool(formats) and all(each.only_at_saves for each in formats)
        # A progress bar's times are whole seconds, so they serve only if no log has a clock.
        timed = [log for log in feed.plan if log.times]
        clocked = [log for log in timed if log.has_clock]
        return Snapshot(
            name=self.snapshot.name,
            path=feed.path,
            state=self._liveness.state,
            verdict=verdict,
            step=feed.facts.step,
            max_steps=feed.facts.max_steps,
            metrics=list_metrics(self.history),
            alerts=alerts,
            unavailable=self._unchecked(),
            muted=tuple(sorted(self._config.muted)),
            saved=context.saved,
            resumes=feed.resumes,
            clocks=tuple((log.times.view(), feed.plan[log]) for log in clocked or timed),
            trainer=self.history.trainer.name,
            settings=feed.facts.settings,
            changed_settings=feed.changed_settings,
            logs=tuple(source.path for source in feed.plan),
            sources=tuple(each.name for each in formats),
            only_at_saves=only_at_saves,
            is_held_back=feed.proven_silence < math.inf,
            written_at=self._pace.heard_at or feed.written_at,
            seconds_per_step=self._pace.seconds_per_step,
            next_save_step=self._next_save() if only_at_saves else None,
            arrivals=self._live_news.arrivals,
            seen_alive=self._live_news.seen_alive or bool(ending and ending.seen_live),
            process=self._process,
            host=self._host,
            is_job=self.is_job,
            is_placeholder=self.is_placeholder,
            stop_request=self._stop_request(),
            stopped_by_us=self._was_stopped() and self._liveness.state is State.STOPPED,
            has_vanished=has_ended and not (ending and ending.error.fatality >= Fatality.LIKELY),
            consoles=tuple((source.path, source.console_tail) for source in feed.consoles),
            problems=(*self._feed_problems(), *failures, *self._missing_roles()),
        )

    def _feed_problems(self) -> list[Problem]:
        """A job that has logged nothing yet is no fault of any file's."""
        is_waiting = (self.is_job or self.is_placeholder) and not self.feed.store
        return [
            each
            for each in self.feed.problems
            if not (is_waiting and (each.missing or each.cut_short))
        ]

    def _missing_roles(self) -> Iterator[Problem]:
        """The trainer's own key then stands in, which must not go unsaid."""
        logged = self.history.store.series
        for role, key in self._config.roles.items():
            yet_to_come = not logged or (role is Role.EVAL_REWARD and role not in self.history.keys)
            if key not in logged and not yet_to_come:
                cause = f"the config's {role.value} key {key} is not logged{guess(key, logged)}"
                yield Problem(self.feed.path, cause, minor=True)

    def _unchecked(self) -> tuple[Unchecked, ...]:
        unchecked = [
            Unchecked(rule.name, rule.lacks(self.history)) for rule in self._engine.unavailable
        ]
        if not self.feed.facts.finished:
            if not self._pace.trusted:
                unchecked.append(Unchecked(STALL, "a log with times"))
            shown = any(source.format.shows_crashes for source in self.feed.current)
            if not (shown or self.feed.facts.ending or self._process):
                unchecked.append(Unchecked(CRASH, "a console log (--log FILE)"))
        return tuple(each for each in unchecked if each.rule not in self._config.muted)

    def _next_save(self) -> int | None:
        facts = self.feed.facts
        if facts.step is None or not facts.save_steps or facts.finished:
            return None
        due = (facts.step // facts.save_steps + 1) * facts.save_steps
        return min(due, facts.max_steps or due)

    def _context(self) -> VerdictContext:
        feed, facts = self.feed, self.feed.facts
        paths = {each.step: each.path for each in feed.checkpoints if each.saved_at}
        saved = SavedCheckpoints(
            paths, facts.save_steps, facts.checkpoints_kept, not facts.finished
        )
        return VerdictContext(
            facts.step or 0,
            saved,
            self._pace.seconds_per_step,
            feed.resumes,
            self._liveness.suspected,
            changed_settings=feed.changed_settings,
        )


def name_of(path: Path) -> str:
    if name := display_name(path):
        return name
    path = Path(os.path.abspath(run_folder_of(path)))
    path = path.parent if path.name == STATE_NAME else path
    return path.name or str(path)

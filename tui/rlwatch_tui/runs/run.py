"""One run: takes frozen data and job statuses, and keeps its snapshot. It touches no file."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.alerts.alert import Alert
from rlwatch_tui.alerts.liveness.checks import State
from rlwatch_tui.alerts.verdict.rollback import SavedCheckpoints
from rlwatch_tui.alerts.verdict.verdict import (
    Health,
    Verdict,
    VerdictContext,
    plain_verdict,
    reach_verdict,
)
from rlwatch_tui.config.config import DEFAULTS, Config
from rlwatch_tui.runs.arrivals import live_logs
from rlwatch_tui.runs.checkpoints import saved_checkpoints, whole_checkpoints
from rlwatch_tui.runs.judge import RunJudge
from rlwatch_tui.runs.liveness import LivenessTracker
from rlwatch_tui.runs.scheduled import with_slurm_state
from rlwatch_tui.runs.snapshot import Judgement, Logs, Origin, Progress, RunSettings, Snapshot
from rlwatch_tui.sources.feed import Feed, JobLogs
from rlwatch_tui.sources.jobs.provider import RunFiles
from rlwatch_tui.sources.jobs.status import Host, JobStatus, gpus_in
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.sources.run_data import RunData
from rlwatch_tui.sources.source import ReadOptions
from rlwatch_tui.store.text import TextFindings
from rlwatch_tui.text.debug_log import failure
from rlwatch_tui.text.formatting import plain

_UNREADABLE = Verdict(Health.UNKNOWN, "Its log cannot be read.")
# The bar of a first read moves in steps of this size.
_LOADING_STEP = 0.02
# After a failure, judging is tried again at once, and then ever more rarely up to this.
_LONGEST_RETRY_SECONDS = 60


class RunSpec(NamedTuple):
    """What to read."""

    path: Path
    # A console log that the user named.
    log: Path | None = None
    # It is one of a folder's several logs, as opposed to a file that the user named.
    is_part: bool = False

    def new_feed(self, config: Config) -> Feed:
        options = ReadOptions(frozenset(config.roles.values()), config.lines)
        return Feed(self.path, self.log, self.is_part, options)


class Reading(NamedTuple):
    """The result of one poll, with its times by `steady_time`."""

    data: RunData
    began_at: float
    ended_at: float


class Outcome(NamedTuple):
    """All that came of reading and judging a run once, in another process."""

    reading: Reading | None
    snapshot: Snapshot
    files: RunFiles | None
    failure: Problem | None


class Run:
    """Give it news with the `take` methods, and then call `advance`."""

    def __init__(
        self,
        spec: RunSpec,
        name: str,
        config: Config = DEFAULTS,
        watching_since: float | None = None,
        found_at_start: bool = True,
    ) -> None:
        """`watching_since` is None for a run that is looked at only once."""
        self.spec = spec
        self.path = spec.path
        self.snapshot = Snapshot(plain(name), spec.path, logs=Logs(loading=0.0))
        # What its job is found by, once it has been read.
        self.files: RunFiles | None = None
        self._name = name
        self._origin = Origin.PATH
        self._config = config
        self._judge = RunJudge(config)
        self._liveness = LivenessTracker(
            spec.path, config, watching_since, found_at_start, spec.is_part
        )
        # The latest reading, and the one that the snapshot shows.
        self._latest: Reading | None = None
        self._shown = Reading(RunData(spec.path, spec.path), -math.inf, -math.inf)
        # The latest findings on its completions, and those that were last judged.
        self.text = TextFindings()
        self._judged_text = self.text
        self._is_watched = watching_since is not None
        self._is_text_final = False
        # The rest of the judging that is under way.
        self._work: Iterator[None] | None = None
        self._share_read = 0.0
        self._read_failure: Problem | None = None
        self._judging_failure: Problem | None = None
        self._retry_at = 0.0
        self._retry_seconds = 0.0
        self._job: JobStatus | None = None
        # What the snapshot was made from, so that it is made again only if that changes.
        self._inputs: object = None

    @property
    def data(self) -> RunData:
        """The latest that was read, which may not be judged yet."""
        return (self._latest or self._shown).data

    @property
    def failure(self) -> Problem | None:
        """A hang, or a fault of our own, that keeps the snapshot from being up to date."""
        return self._read_failure or self._judging_failure

    @property
    def is_judging(self) -> bool:
        """Whether `advance` has more to do at once."""
        has_news = self.data is not self._shown.data or self.text is not self._judged_text
        return self._work is not None or has_news

    @property
    def job_logs(self) -> JobLogs:
        return JobLogs(self._job.logs, self._job.started) if self._job else JobLogs()

    @property
    def job_has_ended(self) -> bool:
        return self._job is not None and not self._job.alive

    @property
    def outcome(self) -> Outcome:
        return Outcome(self._latest, self.snapshot, self.files, self.failure)

    def take_outcome(self, outcome: Outcome) -> None:
        """Its rows are judged again only if there is a later reading."""
        self._latest, self.snapshot, self.files, self._read_failure = outcome

    def take_name(self, name: str) -> None:
        self._name = name

    def take_origin(self, origin: Origin) -> None:
        self._origin = origin

    def take_progress(self, share_read: float) -> None:
        if self._share_read + _LOADING_STEP <= share_read:
            self._share_read = share_read

    def take_reading(self, reading: Reading) -> None:
        if reading.data.store.last_step != self.data.store.last_step:
            self._is_text_final = False
        self._latest = reading
        self._read_failure = None

    def take_text(self, text: TextFindings, is_final: bool) -> None:
        """`is_final` says that no more is to be waited for, if the run has ended."""
        if text != self.text:
            self.text = text
        self._is_text_final = is_final

    def take_read_failure(self, problem: Problem) -> None:
        """The next reading takes it back."""
        self._read_failure = problem

    def take_job(self, job: JobStatus | None) -> None:
        self._job = job

    def advance(self, now: float) -> bool:
        """Judge one batch of new rows, and look at the clock. Returns whether the snapshot changed.

        It never raises, and a run that it failed on is never ok.
        """
        before = self.snapshot
        try:
            self._judge_a_batch(now)
        except Exception as error:
            self._note_judging_failure(error, now)
        try:
            self._update_snapshot(now)
        except Exception as error:
            self._note_judging_failure(error, now)
            self.snapshot = self._snapshot_after_failure()
        if self.snapshot == before:
            # Listeners tell a changed run by its being another object.
            self.snapshot = before
        return self.snapshot is not before

    def _judge_a_batch(self, now: float) -> None:
        if self._work is None and self._latest:
            if self.is_judging or (self._judging_failure and now >= self._retry_at):
                self._work = self._judge_reading(self._latest, now)
            else:
                self._shown = self._latest
        if self._work:
            try:
                next(self._work)
            except StopIteration:
                self._work = None

    def _judge_reading(self, reading: Reading, now: float) -> Iterator[None]:
        # Text is no sign of life.
        is_only_text = reading.data is self._shown.data and self.text is not self._judged_text
        self._judged_text = self.text
        try:
            yield from self._judge.update(reading.data, self.text, _host(reading.data, self._job))
        except Exception as error:
            self._note_judging_failure(error, now)
        else:
            self._judging_failure = None
        self._shown = reading
        if not is_only_text:
            self._liveness.observe(reading.data, self._judge.history, reading.ended_at)

    def _note_judging_failure(self, error: Exception, now: float) -> None:
        self._judging_failure = Problem(self.path, failure("judging this run", error))
        self._retry_at = now + self._retry_seconds
        self._retry_seconds = min(2 * self._retry_seconds + 1, _LONGEST_RETRY_SECONDS)
        self._inputs = None

    def _update_snapshot(self, now: float) -> None:
        if self._shown.began_at == -math.inf and not self.failure:
            logs = Logs(loading=self._share_read)
            self.snapshot = Snapshot(plain(self._name), self.path, self._origin, logs=logs)
            return
        if self._work:
            return
        data = self._shown.data
        liveness = self._liveness
        is_readable = self._read_failure is None
        liveness.tick(now, self._shown.began_at, is_readable, self._job, self._judge.history)
        inputs = (
            (self._name, self._origin, self.failure, data, self._judge.findings),
            self._awaits_text,
            (liveness.status, liveness.alerts, liveness.suspected, liveness.job),
        )
        if inputs != self._inputs:
            self.snapshot = self._take_snapshot(data, liveness.job)
            self.files = self._list_files(data)
            self._inputs = inputs
        if not self._judging_failure:
            self._retry_seconds = 0.0

    @property
    def _awaits_text(self) -> bool:
        is_read = self._is_text_final and self.text is self._judged_text
        has_ended = self._liveness.status.state.has_ended
        return self._is_watched and has_ended and self.data.has_log and not is_read

    def _list_files(self, data: RunData) -> RunFiles:
        snapshot = self.snapshot
        logs = {log.real_path for log in data.current_logs}
        # The job's console is no clue to the job, unless it lies in the run's folder.
        logs -= {log for log in self.job_logs.paths if not log.is_relative_to(data.real_path)}
        is_halted = snapshot.state in (State.STALLED, State.CRASHED)
        is_over = snapshot.state in (State.FINISHED, State.STOPPED)
        saved = list(snapshot.saved.checkpoints.values())
        return RunFiles(
            path=self.path,
            real_path=data.real_path,
            logs=frozenset((*logs, *data.named_logs)),
            live_logs=frozenset(log.real_path for log in live_logs(data)),
            halted_since=snapshot.liveness.written_at if is_halted else None,
            last_checkpoint=saved[-1] if saved else None,
            wants_job=snapshot.job is not None or not is_over,
            written_at=data.written_at,
        )

    def _snapshot_after_failure(self) -> Snapshot:
        """The last snapshot, with the alerts that are known and the fault."""
        alerts = (*self._judge.findings.alerts, *self._liveness.alerts)
        problems = (self.failure,) if self.failure else ()
        return self.snapshot._replace(
            judgement=self.snapshot.judgement._replace(
                verdict=plain_verdict(alerts), alerts=alerts
            ),
            logs=self.snapshot.logs._replace(problems=problems, loading=None),
        )

    def _take_snapshot(self, data: RunData, job: JobStatus | None) -> Snapshot:
        findings = self._judge.findings
        checkpoints = whole_checkpoints(data)
        saved = saved_checkpoints(checkpoints, data.facts)
        alerts = (*findings.alerts, *self._liveness.alerts)
        notices = [*findings.notices, *self._liveness.notices, *findings.text.notices]
        if job and job.notice:
            notices.append(job.notice)
        try:
            verdict = self._verdict(data, alerts, saved)
        except Exception as error:
            verdict = plain_verdict(alerts)
            notices.append(failure("the verdict", error))
        muted = self._config.muted
        unchecked = (*findings.unavailable, *self._liveness.unchecked())
        unavailable = tuple(each for each in unchecked if each.rule not in muted)
        return Snapshot(
            name=plain(self._name),
            path=self.path,
            origin=self._origin,
            progress=Progress.of(
                data, self._liveness.pace.seconds_per_step, self._liveness.status.state
            ),
            metrics=findings.metrics,
            evaluation=findings.evaluation,
            text=findings.text,
            workload=findings.workload,
            judgement=Judgement(
                verdict, alerts, unavailable, tuple(sorted(muted)), findings.earlier_alerts
            ),
            liveness=self._liveness.status,
            settings=RunSettings(findings.trainer, data.facts.settings, data.changed_settings),
            saved=saved,
            checkpoints=checkpoints,
            job=job,
            host=_host(data, job),
            logs=Logs.of(data, self._problems(data, notices))._replace(
                awaits_text=self._awaits_text
            ),
        )

    def _verdict(
        self, data: RunData, alerts: tuple[Alert, ...], saved: SavedCheckpoints
    ) -> Verdict:
        if self._judging_failure:
            return plain_verdict(alerts)
        context = VerdictContext(
            step=data.facts.step or 0,
            saved=saved,
            seconds_per_step=self._liveness.pace.seconds_per_step,
            resumes=data.resumes,
            suspected=self._liveness.suspected,
            changed_settings=data.changed_settings,
            evaluation=self._judge.findings.evaluation,
        )
        verdict = reach_verdict(
            self._judge.history, alerts, self._judge.findings.checks_ran, context
        )
        if self._liveness.job:
            verdict = with_slurm_state(verdict, self._liveness.job, bool(data.store))
        if verdict.cause:
            return verdict
        if self._read_failure:
            return _UNREADABLE
        record = data.stop_record
        if record and self._liveness.status.stopped_by_us and record.step > context.step:
            # The last rows were in a pane, or in a console that only the job led to.
            why = f" for {plain(record.cause)}" if record.cause else ""
            stop = f"rlwatch stopped it{why} at step {record.step:,}"
            return Verdict(Health.UNKNOWN, f"{stop}, but these logs end at step {context.step:,}.")
        return verdict

    def _problems(self, data: RunData, notices: list[str]) -> tuple[Problem, ...]:
        if self.failure:
            return (self.failure,)
        problems = list(data.problems)
        if self._origin is not Origin.PATH and not data.store:
            # A job that has logged nothing yet is no fault of any file's.
            problems = [each for each in problems if not (each.missing or each.cut_short)]
        return (*problems, *(Problem(self.path, notice, minor=True) for notice in notices))


def _host(data: RunData, job: JobStatus | None) -> Host:
    if job and job.host.samples:
        return job.host
    if data.samples:
        return Host(data.samples, gpus_in(data.samples), is_recorded=True)
    return Host()

"""Whether a run's trainer is at work, by the clock, its logs and its job. It touches no file."""

import math
from pathlib import Path

from rlwatch_tui.alerts.alert import Alert
from rlwatch_tui.alerts.liveness.checks import CRASH, STALL, Activity, Pace, State
from rlwatch_tui.alerts.liveness.time_limit import Deadline
from rlwatch_tui.alerts.liveness.wording import Machine
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.config.config import Config
from rlwatch_tui.runs.arrivals import ArrivalTracker
from rlwatch_tui.runs.pace import measure_pace
from rlwatch_tui.runs.scheduled import Scheduling
from rlwatch_tui.runs.snapshot import LivenessStatus, Unchecked
from rlwatch_tui.sources.clocks import CLOCK_SLACK_SECONDS, LAST_OUTPUT_SECONDS
from rlwatch_tui.sources.jobs.status import DISK_FREE, GPU_LOAD, JobStatus, gpu_key
from rlwatch_tui.sources.run_data import RunData
from rlwatch_tui.sources.stop_record import StopRecord
from rlwatch_tui.store.errors import Error, Fatality
from rlwatch_tui.store.history import History

_RECENT_SAMPLES = 6


class LivenessTracker:
    def __init__(
        self,
        path: Path,
        config: Config,
        watching_since: float | None,
        found_at_start: bool,
        is_part: bool,
    ) -> None:
        """`watching_since` is None for a run that is looked at only once."""
        self.status = LivenessStatus()
        self.pace = Pace()
        # The run's job, as far as the logs bear it out.
        self.job: JobStatus | None = None
        self._checks = config.liveness()
        self._watching_since = watching_since
        # One of a folder's logs was being watched already, as a part of that folder.
        self._arrivals = ArrivalTracker(watching_since is not None, found_at_start or is_part)
        self._data = RunData(path, path)
        self._has_observed = False
        self._is_as_found_at_start = found_at_start
        self._last_unreadable_at = -math.inf
        # For each job that has ended, the run's step at that time.
        self._step_at_end: dict[tuple[str, float], int | None] = {}
        self._outlived_jobs: set[tuple[str, float]] = set()
        self._scheduling = Scheduling()

    @property
    def alerts(self) -> tuple[Alert, ...]:
        return self._checks.alerts

    @property
    def suspected(self) -> Error | None:
        """An error that looks fatal, while we wait to see whether the trainer goes on."""
        return self._checks.suspected

    @property
    def notices(self) -> tuple[str, ...]:
        return (self._checks.wording_failure,) if self._checks.wording_failure else ()

    def observe(self, data: RunData, history: History, now: float) -> None:
        """Call with each new reading of the logs."""
        if self._has_observed and data is not self._data:
            self._is_as_found_at_start = False
        self._has_observed = True
        self._data = data
        self._arrivals.observe(data, now)
        self.pace = measure_pace(data, self._arrivals.step_times, history)

    def tick(
        self, now: float, read_at: float, is_readable: bool, job: JobStatus | None, history: History
    ) -> None:
        """`read_at` is when the last read that has ended began.

        Silence counts up to then, so that a pause of our own is no stall. But while the logs
        cannot be read it counts up to `now`, so that a run on a hung file system does stall.
        """
        if not is_readable:
            self._last_unreadable_at = now
        self.job = self._confirmed(job, read_at)
        data = self._data
        arrivals = self._arrivals
        judged_at = max(read_at, self._last_unreadable_at)
        activity = self._activity(judged_at, is_readable)
        if self.job:
            activity = self._scheduling.corrected(activity, self.job, data, judged_at)
        self._checks.observe(activity, Past(history, data.facts.step or 0))
        ending = data.facts.ending
        has_fatal_error = ending is not None and ending.error.fatality >= Fatality.LIKELY
        self.status = LivenessStatus(
            state=self._checks.state,
            written_at=arrivals.last_progress.at if arrivals.last_progress else data.written_at,
            arrivals=arrivals.count,
            # A log that we cannot read may be growing, so its silence is no ground to act on.
            seen_alive=is_readable and (arrivals.seen_alive or bool(ending and ending.seen_live)),
            is_history=self._is_history(),
            stopped_by_us=self._was_stopped() and self._checks.state is State.STOPPED,
            has_vanished=activity.alive is False and not has_fatal_error,
        )

    def unchecked(self) -> list[Unchecked]:
        data = self._data
        if data.facts.finished:
            return []
        unchecked = []
        if not self._has_trusted_times():
            unchecked.append(Unchecked(STALL, "a log with times"))
        has_console = any(log.format.shows_crashes for log in data.current_logs)
        if not (has_console or data.facts.ending or (self.job and self.job.is_proven)):
            unchecked.append(Unchecked(CRASH, "a console log (--log FILE)"))
        return unchecked

    def _confirmed(self, job: JobStatus | None, read_at: float) -> JobStatus | None:
        if job is None or job.ended_at is None:
            return job
        if not job.pid:
            # By the time that Slurm tells of an end, the job's last output has been written.
            return job if read_at >= job.ended_at else job._replace(ended_at=None)
        if read_at - job.ended_at <= LAST_OUTPUT_SECONDS:
            # Its end counts only once the logs have been read after it.
            return job._replace(ended_at=None)
        step = self._data.facts.step
        if self._step_at_end.setdefault(job.identity, step) != step:
            # The run has gone on without it, so it is now another job's.
            self._outlived_jobs.add(job.identity)
        return None if job.identity in self._outlived_jobs else job

    def _stop_record(self) -> StopRecord | None:
        """A record speaks of this attempt only until the run or a newer job goes on."""
        record = self._data.stop_record
        if record is None:
            return None
        dates = [log.active_at for log in self._data.active_logs]
        went_on = max(dates, default=0) > record.written_at + CLOCK_SLACK_SECONDS
        has_new_job = self.job is not None and self.job.started > record.written_at
        return None if went_on or has_new_job else record

    def _is_alive(self, record: StopRecord | None) -> bool | None:
        """The end of a job that only clues point to says nothing of the run."""
        job = self.job
        if job and job.is_proven:
            return job.alive
        if record and record.has_ended:
            return False
        return True if job and job.alive else None

    def _is_history(self) -> bool:
        if self._watching_since is None or self._is_as_found_at_start:
            return True
        return self._arrivals.predates(self._watching_since)

    def _has_trusted_times(self) -> bool:
        progress = self._arrivals.last_progress
        logs = self._data.active_logs
        if not (logs and progress):
            return False
        # A console that states its pace lacks only a date that is not a copy's.
        is_original = any(log.keeps_date for log in logs) or bool(self.job and self.job.is_proven)
        is_console = all(log.format.shows_crashes for log in logs)
        return progress.is_trusted or (is_console and self.pace.is_stated and is_original)

    def _activity(self, now: float, is_readable: bool) -> Activity:
        data = self._data
        facts = data.facts
        job = self.job
        record = self._stop_record()
        step = facts.step
        if facts.ending:
            step = facts.ending.step or None
        return Activity(
            step=step,
            finished=facts.finished,
            silence=self._arrivals.silence(now) if data.active_logs else 0.0,
            pace=self.pace,
            trusted=self._has_trusted_times(),
            looks_live=data.is_folder,
            error=facts.ending.error if facts.ending else None,
            error_age=self._arrivals.error_age(now),
            watching=self._watching_since is not None,
            proven_silence=data.proven_silence,
            is_readable=is_readable,
            alive=self._is_alive(record),
            was_stopped=self._was_stopped(),
            machine=_machine_of(job),
            deadline=_deadline(job, data, now),
        )

    def _was_stopped(self) -> bool:
        was_signalled = bool(self._stop_record() or (self.job and self.job.was_signalled))
        return was_signalled or self._data.facts.stopped_at is not None


def _deadline(job: JobStatus | None, data: RunData, now: float) -> Deadline | None:
    left = job.slurm.seconds_left(now) if job and job.slurm and job.is_proven else None
    facts = data.facts
    if job is None or job.slurm is None or left is None or not facts.max_steps:
        return None
    saved = [each.step for each in data.checkpoints if each.saved_at]
    interval = facts.save_steps or (saved[-1] - saved[-2] if len(saved) > 1 else None)
    limit = left + now - (job.slurm.started or now)
    return Deadline(left, limit, facts.max_steps, interval, max(saved, default=0))


def _machine_of(job: JobStatus | None) -> Machine:
    if not (job and job.alive):
        return Machine()
    host = job.host
    keys = {index: gpu_key(index, GPU_LOAD) for index in host.job_gpus}
    loads = {}
    # With the load of only some, neither "all are idle" nor "the others wait" could be said.
    if all(host.latest(key) is not None for key in keys.values()):
        for index, key in keys.items():
            loads[index] = host.samples[key].latest(_RECENT_SAMPLES).mean
    return Machine(job.pid or None, loads, host.latest(DISK_FREE), host.checkpoint_bytes)

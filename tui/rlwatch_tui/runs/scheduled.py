"""Slurm's word on a job overrules what silence or a line in its log would suggest."""

from rlwatch_tui.alerts.liveness.checks import Activity
from rlwatch_tui.alerts.verdict.verdict import Health, Verdict
from rlwatch_tui.sources.clocks import CLOCK_SLACK_SECONDS
from rlwatch_tui.sources.jobs.status import JobStatus
from rlwatch_tui.sources.run_data import RunData
from rlwatch_tui.store.errors import STOP, Error, Fatality
from rlwatch_tui.store.slurm import COMPLETED, FAILURES, GONE, SlurmJob, Stage

# An answer that is older than this has not been renewed, and says nothing of the present.
_STALE_SECONDS = 90


class Scheduling:
    def __init__(self) -> None:
        # When the job was last seen waiting, by `steady_time`.
        self._waited_at = 0.0

    def corrected(self, activity: Activity, job: JobStatus, data: RunData, now: float) -> Activity:
        slurm = job.slurm
        if slurm is None:
            return activity
        if not (job.trains or data.store):
            return _of_other_work(slurm)
        if not job.is_proven or (
            slurm.stage is not Stage.ENDED and now - slurm.asked_at > _STALE_SECONDS
        ):
            return activity._replace(alive=activity.alive if job.pid else None)
        if slurm.stage is Stage.WAITING:
            self._waited_at = now
            return activity._replace(is_queued=True, error=None, silence=0.0)
        ending = data.facts.ending
        if ending and ending.written_at < job.started - CLOCK_SLACK_SECONDS:
            # It is an earlier attempt's.
            activity = activity._replace(error=None)
        if slurm.stage is Stage.ENDED and not job.alive:
            return _ended(activity, slurm)
        age = now - max(job.started, self._waited_at)
        if age < activity.silence:
            activity = activity._replace(silence=age, pace=activity.pace._replace(starting=True))
        # Only an answer from after an error can tell a crash from a cancel or a requeue.
        is_undecided = slurm.stage is not Stage.RUNNING or slurm.asked_at < now - activity.error_age
        return activity._replace(awaits_scheduler=is_undecided and not (job.pid and not job.alive))


def _of_other_work(slurm: SlurmJob) -> Activity:
    """A job that trains nothing neither stalls nor crashes."""
    has_ended = slurm.stage is Stage.ENDED
    return Activity(
        step=None, finished=False, silence=0.0, was_stopped=has_ended, alive=not has_ended
    )


def _ended(activity: Activity, slurm: SlurmJob) -> Activity:
    error = activity.error
    has_own_error = error is not None and error.fatality >= Fatality.LIKELY
    if activity.finished or (has_own_error and slurm.state in (COMPLETED, "FAILED", GONE)):
        return activity
    if slurm.state == COMPLETED:
        return activity._replace(finished=True, error=None)
    if slurm.state not in FAILURES:
        return activity._replace(error=STOP)
    return activity._replace(error=Error(FAILURES[slurm.state], fatality=Fatality.CERTAIN))


def with_slurm_state(verdict: Verdict, job: JobStatus, has_rows: bool) -> Verdict:
    """Says what the job is doing, where the rows cannot."""
    slurm = job.slurm
    if slurm is None:
        return verdict
    state = f"Slurm job {slurm.id}: {slurm.state_words}"
    is_requeued = slurm.stage is Stage.WAITING and job.is_proven
    if (has_rows or verdict.cause) and not is_requeued:
        return verdict
    if has_rows:
        return verdict._replace(summary=f"{state}. {verdict.summary}")
    if slurm.stage is Stage.WAITING:
        return Verdict(Health.UNKNOWN, f"{state}.")
    if not job.trains:
        return Verdict(Health.UNKNOWN, f"{state}. It shows no sign of training a model.")
    return verdict._replace(summary=f"{state}. {verdict.summary}")

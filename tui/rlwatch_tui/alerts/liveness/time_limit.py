"""Whether the scheduler's time limit will cut a run short, and lose much of its work."""

from typing import NamedTuple

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.text.formatting import count, seconds

TIME_LIMIT = "time-limit"
TIME_LIMIT_TRAITS = Traits(
    "The job's time limit will come before its last step, and all since its last save will be "
    "lost.",
    "the time limit will cut it short",
)
# The loss is much from so many seconds, or from this share of the limit.
_MUCH_SECONDS = 1800
_MUCH_SHARE = 0.1
# The pace is not known closely enough to say that a run misses its end by less than this share.
_PACE_ERROR = 0.03


class Deadline(NamedTuple):
    seconds_left: float
    limit_seconds: float
    max_steps: int
    # None if neither the log nor the checkpoints tell.
    save_steps: int | None
    last_saved_step: int


def time_limit_wording(
    deadline: Deadline, seconds_per_step: float, past: Past, is_on: bool
) -> Wording | None:
    """None if there is nothing to warn of."""
    needed = (deadline.max_steps - past.step) * seconds_per_step
    if needed <= deadline.seconds_left * (1 if is_on else 1 + _PACE_ERROR):
        return None
    interval = deadline.save_steps
    if interval is None and deadline.seconds_left > deadline.limit_seconds / 2:
        # Its first saves may yet show how often they come.
        return None
    last_step = past.step + int(deadline.seconds_left / seconds_per_step)
    saved = max(last_step // interval * interval if interval else 0, deadline.last_saved_step)
    lost = last_step - saved
    # The pace wavers, and with it the loss. So the alert stays on while the loss could be much.
    at_stake = max(interval or 0, lost) if is_on else lost
    if at_stake * seconds_per_step < min(_MUCH_SECONDS, _MUCH_SHARE * deadline.limit_seconds):
        return None
    since = f"since the save at step {saved:,}" if saved else "with no save"
    brief = f"the limit comes near step {last_step:,} of {deadline.max_steps:,}"
    loss = f"That loses {count(lost, 'step')} {since}, about {seconds(lost * seconds_per_step)}."
    advice = advise(
        past,
        "Get a longer limit (scontrol update, or --time): it needs {more} more.",
        "Lower {save_interval}, or save on a signal before the limit (sbatch --signal).",
        "Queue the next job now, to resume from the last save (--dependency=afterany).",
        more=seconds(needed - deadline.seconds_left),
    )
    message = (
        f"Slurm's time limit will end the job near step {last_step:,} of {deadline.max_steps:,}."
    )
    return Wording(f"{message} {loss}", brief, advice, wasted=0)

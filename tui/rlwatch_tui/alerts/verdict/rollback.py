"""Where to go back to after an incident, and what it has cost."""

from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.alerts.alert import Alert
from rlwatch_tui.text.formatting import count, duration, percent, plain, seconds

# With at most this many saves to go before a checkpoint is deleted, copying it is urgent.
_URGENT_SAVES = 2


class SavedCheckpoints(NamedTuple):
    """The checkpoints on disk, by step."""

    checkpoints: dict[int, Path]
    save_steps: int | None = None
    # How many the trainer keeps, if its log says.
    kept: int | None = None
    still_saving: bool = True

    def last_before(self, step: int) -> int | None:
        return max((each for each in self.checkpoints if each < step), default=None)

    def saves_until_deleted(self, step: int) -> int | None:
        # If the first checkpoint is gone, the trainer keeps as many as there are now.
        rotated = self.save_steps and min(self.checkpoints) > self.save_steps
        kept = self.kept or (len(self.checkpoints) if rotated else None)
        if kept is None or not self.still_saving:
            return None
        return max(kept - sum(each > step for each in self.checkpoints), 1)


def unharmed(saved: SavedCheckpoints) -> str:
    latest = saved.checkpoints.get(max(saved.checkpoints, default=0))
    name = f" ({plain(latest.name)})" if latest else ""
    return f"The weights are unharmed, so the latest checkpoint{name} is usable."


def keep(saved: SavedCheckpoints, from_step: int) -> str | None:
    """For a warning sign, which need not end badly."""
    if not saved.checkpoints and from_step > 1:
        return f"Keep a checkpoint from before step {from_step:,}, in case it gets worse."
    return way_back(saved, from_step, "Keep {}, in case it gets worse.")


def way_back(saved: SavedCheckpoints, bad_from: int, what: str = "Go back to {}.") -> str | None:
    step = saved.last_before(bad_from)
    if step is None:
        if not saved.checkpoints or bad_from <= 1:
            return None
        return f"No checkpoint from before step {bad_from:,} is on disk."
    sentence = what.format(plain(saved.checkpoints[step].name))
    saves = saved.saves_until_deleted(step)
    if saves is not None and saves <= _URGENT_SAVES:
        when = "the next save" if saves == 1 else f"{saves} more saves"
        return f"{sentence} Copy it now: rotation deletes it after {when}."
    return sentence


def cost(cause: Alert, step: int, seconds_per_step: float | None) -> str | None:
    steps = round(min(step - cause.onset_step + 1, step) * cause.wording.wasted)
    if steps < 1:
        return None
    spent = "on tied groups" if cause.wording.wasted < 1 else "since the onset"
    sentence = f"{count(steps, 'step')} spent {spent}: {percent(steps / step)} of the steps run"
    if seconds_per_step:
        time = steps * seconds_per_step
        sentence += f", about {duration(time) if time >= 60 else seconds(time)}"
    return f"{sentence}."

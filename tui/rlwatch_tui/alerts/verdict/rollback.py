"""Where to go back to after an incident, and what it has cost."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.alerts.alert import Alert
from rlwatch_tui.store.settings import output_folders, resumed_checkpoint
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
    # The name of the one that the run resumed from, if it lies in another run's folder.
    borrowed: str | None = None

    def last_before(self, step: int) -> int | None:
        """Strictly before: a checkpoint saved at a step already holds that step's update."""
        return max((each for each in self.checkpoints if each < step), default=None)

    def saves_until_deleted(self, step: int) -> int | None:
        """None if the trainer is not known to delete checkpoints, or will save no more."""
        own = [each for each, path in self.checkpoints.items() if path.name != self.borrowed]
        if step not in own:
            return None
        began_at = min(self.checkpoints.keys() - own, default=0)
        kept = self.kept
        if not kept and self.save_steps and min(own) > began_at + self.save_steps:
            # The first checkpoint is gone, so the trainer keeps as many as there are now.
            kept = len(own)
        if not (kept and self.still_saving):
            return None
        newer = [each for each in self.checkpoints if each > step]
        return max(kept - len(newer), 1)


def borrowed_checkpoint(settings: Mapping[str, object]) -> str | None:
    """The name of the checkpoint that was resumed from, unless it is in the run's own folder."""
    resumed = Path(resumed_checkpoint(settings) or "")
    own_folders = [Path(folder).name for folder in output_folders(settings)]
    return None if resumed.parent.name in own_folders else resumed.name or None


def latest_is_usable(saved: SavedCheckpoints) -> str:
    checkpoint = "the latest checkpoint"
    if saved.checkpoints:
        latest = saved.checkpoints[max(saved.checkpoints)]
        checkpoint += f" ({plain(latest.name)})"
    return f"The weights are unharmed, so {checkpoint} is usable."


def checkpoint_to_keep(saved: SavedCheckpoints, from_step: int) -> str | None:
    """For a warning sign, which need not end badly."""
    if not saved.checkpoints and from_step > 1:
        return f"Keep a checkpoint from before step {from_step:,}, in case it gets worse."
    return way_back(saved, from_step, "Keep {}, in case it gets worse.")


def way_back(
    saved: SavedCheckpoints, first_bad_step: int, template: str = "Go back to {}."
) -> str | None:
    """Names the last good checkpoint, and urges a copy if it is about to be deleted."""
    step = saved.last_before(first_bad_step)
    if step is None:
        if not saved.checkpoints or first_bad_step <= 1:
            return None
        return f"No checkpoint from before step {first_bad_step:,} is on disk."
    sentence = template.format(plain(saved.checkpoints[step].name))
    saves = saved.saves_until_deleted(step)
    if saves is not None and saves <= _URGENT_SAVES:
        when = "the next save" if saves == 1 else f"{saves} more saves"
        return f"{sentence} Copy it now: rotation deletes it after {when}."
    return sentence


def cost(cause: Alert, step: int, seconds_per_step: float | None) -> str | None:
    steps_since_onset = min(step - cause.onset_step + 1, step)
    steps = round(steps_since_onset * cause.wording.wasted)
    if steps < 1:
        return None
    spent = "on tied groups" if cause.wording.wasted < 1 else "since the onset"
    sentence = f"{count(steps, 'step')} spent {spent}: {percent(steps / step)} of the steps run"
    if not seconds_per_step:
        return f"{sentence}."
    time = steps * seconds_per_step
    if time >= 60:
        return f"{sentence}, about {duration(time)}."
    return f"{sentence}, about {seconds(time)}."

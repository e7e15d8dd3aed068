"""Where to go back to after an incident, and what it has cost."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.alerts.alert import Alert
from rlwatch_tui.text.formatting import count, duration, percent, plain, seconds

# With at most this many saves to go before a checkpoint is deleted, keeping it is urgent.
_URGENT_SAVES = 2
# The key on the screens that keeps a checkpoint.
KEEP_KEY = "b"


class SavedCheckpoints(NamedTuple):
    """The checkpoints on disk, by step."""

    checkpoints: dict[int, Path]
    save_steps: int | None = None
    # How many the trainer keeps, if its log says.
    limit: int | None = None
    still_saving: bool = True
    # The steps of those that the trainer's rotation counts, and may delete.
    rotating: frozenset[int] = frozenset()
    # It deletes the one with the worst score, and not the oldest.
    rotates_by_score: bool = False
    # The step of the one that the run resumed from, if that lies in another run's folder.
    began_at: int = 0
    # The copies that rlwatch has kept from rotation, by step.
    kept_copies: Mapping[int, Path] = {}

    def last_before(self, step: int) -> int | None:
        """Strictly before: a checkpoint saved at a step already holds that step's update."""
        return max((each for each in self.checkpoints if each < step), default=None)

    def name_of(self, step: int) -> str:
        """A kept copy whose original is gone is named with its folder."""
        path = self.checkpoints[step]
        if self.kept_copies.get(step) == path:
            return plain(f"{path.parent.name}/{path.name}")
        return plain(path.name)

    def saves_until_deleted(self, step: int) -> int | None:
        """At the soonest. None if the trainer is not known to delete it, or will save no more."""
        if step not in self.rotating or not self.still_saving:
            return None
        limit = self.limit
        if not limit and self._has_deleted_some():
            limit = len(self.rotating)
        if not limit:
            return None
        if self.rotates_by_score:
            return max(limit - len(self.rotating) + 1, 1)
        newer = [each for each in self.rotating if each > step]
        return max(limit - len(newer), 1)

    def is_in_danger(self, step: int) -> bool:
        """Whether rotation will soon delete it, and no copy has been kept."""
        saves = self.saves_until_deleted(step)
        return saves is not None and saves <= _URGENT_SAVES and step not in self.kept_copies

    def _has_deleted_some(self) -> bool:
        if not self.save_steps:
            return False
        if self.rotates_by_score:
            return len(self.rotating) < (max(self.rotating) - self.began_at) // self.save_steps
        return min(self.rotating) > self.began_at + self.save_steps


def latest_is_usable(saved: SavedCheckpoints) -> str:
    checkpoint = "the latest checkpoint"
    if saved.checkpoints:
        checkpoint += f" ({saved.name_of(max(saved.checkpoints))})"
    return f"The weights are unharmed, so {checkpoint} is usable."


def checkpoint_to_keep(saved: SavedCheckpoints, from_step: int) -> str | None:
    """For a warning sign, which need not end badly."""
    if not saved.checkpoints and from_step > 1:
        return f"Keep a checkpoint from before step {from_step:,}, in case it gets worse."
    return way_back(saved, from_step, "Keep {}, in case it gets worse.")


def way_back(
    saved: SavedCheckpoints, first_bad_step: int, template: str = "Go back to {}."
) -> str | None:
    """Names the last good checkpoint, and says how to keep it if it is about to be deleted."""
    step = saved.last_before(first_bad_step)
    if step is None:
        if not saved.checkpoints or first_bad_step <= 1:
            return None
        return f"No checkpoint from before step {first_bad_step:,} is on disk."
    sentence = template.format(saved.name_of(step))
    copy = saved.kept_copies.get(step)
    if copy and copy != saved.checkpoints[step]:
        return f"{sentence} It is kept in {plain(copy.parent.name)}/."
    if not saved.is_in_danger(step):
        return sentence
    saves = saved.saves_until_deleted(step)
    deletes = "may delete" if saved.rotates_by_score else "deletes"
    when = "the next save" if saves == 1 else f"{saves} more saves"
    how = f"Key {KEEP_KEY} or --keep-good keeps it"
    return f"{sentence} {how}; else rotation {deletes} it after {when}."


def cost(cause: Alert, step: int, seconds_per_step: float | None) -> str | None:
    steps_since_onset = min(step - cause.onset_step + 1, step)
    steps = round(steps_since_onset * cause.wording.wasted)
    if steps < 1:
        return None
    spent = f"on {cause.wording.wasted_on}" if cause.wording.wasted < 1 else "since the onset"
    sentence = f"{count(steps, 'step')} spent {spent}: {percent(steps / step)} of the steps run"
    if not seconds_per_step:
        return f"{sentence}."
    time = steps * seconds_per_step
    if time >= 60:
        return f"{sentence}, about {duration(time)}."
    return f"{sentence}, about {seconds(time)}."

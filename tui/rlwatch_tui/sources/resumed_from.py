"""The history of a run that was resumed from a checkpoint in another folder."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from rlwatch_tui.sources.combine.attempts import Plan, training_rows
from rlwatch_tui.sources.find.checkpoints import Checkpoint, checkpoint_step, find_checkpoints
from rlwatch_tui.sources.formats.state import STATE_NAME, StateSource
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.store.settings import resumed_checkpoint
from rlwatch_tui.trainers.trainer import Trainer

_MAX_LEVELS_UP = 4


class ResumedFrom:
    """A checkpoint's state file holds every row before it, also of still earlier folders."""

    def __init__(self) -> None:
        self.notice: Problem | None = None
        # The checkpoint that the run went on from, while it is on disk.
        self.checkpoint: Checkpoint | None = None
        self._state: StateSource | None = None
        self._named: str | None = None

    def complete(
        self, plan: Plan, settings: Mapping[str, object], folder: Path, trainer: Trainer
    ) -> Plan:
        """The plan with the earlier rows, if the run's own logs lack them."""
        self.notice = None
        self.checkpoint = None
        named = resumed_checkpoint(settings)
        if not named:
            return plan
        places = _places_of(Path(named), folder)
        step = next(filter(None, (checkpoint_step(place.name) for place in places)), None)
        if not step:
            return plan
        logs = [rows for rows in map(training_rows, plan) if rows]
        lacks_history = bool(logs) and all(rows.steps[0] > step for rows in logs)
        # A run that loads only the weights counts from 0 again.
        if not (lacks_history or any(_goes_on_from(step, rows) for rows in logs)):
            return plan
        saves = _saves_from(places, step, trainer)
        if saves and saves[0].step == step:
            self.checkpoint = saves[0]
        if not lacks_history:
            return plan
        if named != self._named or not self._state:
            self._named = named
            # If the checkpoint has been rotated away, the next one has the same rows.
            self._state = _history_in(saves[0]) if saves else None
        if self._state:
            return {**plan, self._state: step + 1}
        cause = f"steps up to {step:,} are missing: it resumed from {named}, which is not here"
        self.notice = Problem(folder, cause, minor=True)
        return plan


def _goes_on_from(step: int, rows: SeriesView) -> bool:
    return len(rows) > 1 and 0 < rows.steps[0] - step <= rows.steps[1] - rows.steps[0]


def _places_of(checkpoint: Path, near: Path) -> list[Path]:
    """Where the named checkpoint may be, the likeliest first, with links like `last` followed."""
    real = Path(os.path.realpath(near))
    # A relative path starts where the job was started, at or above the run's folder.
    places = [start / checkpoint for start in (real, *real.parents[:_MAX_LEVELS_UP])]
    if checkpoint.parent.name not in ("", real.name):
        # The folders of both attempts may have been moved together.
        places.append(real.parent / checkpoint.parent.name / checkpoint.name)
    return list(dict.fromkeys(Path(os.path.realpath(place)) for place in places))


def _saves_from(places: list[Path], step: int, trainer: Trainer) -> list[Checkpoint]:
    """The whole checkpoints beside the named one, from its step on."""
    for folder in dict.fromkeys(place.parent for place in places):
        with suppress(OSError):
            found = find_checkpoints(folder, trainer.checkpoints)
            if saves := [each for each in found if each.step >= step and each.saved_at]:
                return saves
    return []


def _history_in(checkpoint: Checkpoint) -> StateSource | None:
    path = checkpoint.path / STATE_NAME
    if not path.is_file():
        return None
    state = StateSource(path)
    state.poll(lambda _: None)
    return state if state.store else None

"""What to type or set to go on from a checkpoint."""

import json
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.find.checkpoints import Checkpoint
from rlwatch_tui.text.formatting import plain
from rlwatch_tui.trainers.choice import setting
from rlwatch_tui.trainers.registry import TRAINERS
from rlwatch_tui.trainers.trainer import Restart

_WEIGHTS_ONLY = "  # weights only: the optimizer starts afresh"


class Resume(NamedTuple):
    # Shell commands to run first, if any, and last what to give the trainer.
    lines: tuple[str, ...]
    note: str

    @property
    def shown_lines(self) -> tuple[str, ...]:
        return tuple(map(plain, self.lines))

    @property
    def paragraphs(self) -> tuple[str, ...]:
        return tuple(filter(None, (*self.shown_lines, self.note)))


def is_resumable(run: Snapshot, checkpoint: Checkpoint) -> bool:
    """Whether it holds the optimizer's state as well as the weights."""
    layout = checkpoint.layout
    if layout.weights_only_setting and setting(run.settings.values, layout.weights_only_setting):
        return False
    return layout.resume is not None


def resume_of(run: Snapshot) -> Resume | None:
    """From the checkpoint that the verdict names."""
    if checkpoint := run.last_good_checkpoint:
        return resume_from(run, checkpoint)
    cause = run.verdict.cause
    trainer = next((each for each in TRAINERS if each.name == run.settings.trainer), None)
    if trainer and trainer.remote_restart and cause and cause.calls_for_going_back:
        restart = trainer.remote_restart
        note = restart.note.format(step=f"{cause.onset_step:,}")
        return Resume((restart.setting + _WEIGHTS_ONLY,), note)
    return None


def advised_resume(run: Snapshot) -> Resume | None:
    """The same, unless the verdict sees no need to speak of a checkpoint."""
    if run.last_good_checkpoint and not run.verdict.way_back:
        return None
    return resume_of(run)


def resume_from(run: Snapshot, checkpoint: Checkpoint) -> Resume | None:
    has_optimizer = is_resumable(run, checkpoint)
    restart = checkpoint.layout.resume if has_optimizer else checkpoint.layout.from_weights
    if restart is None:
        return None
    if checkpoint.is_copy and restart.setting_for_copy:
        restart = restart._replace(setting=restart.setting_for_copy)
    fields = _fields(checkpoint)
    lines = [_filled(each, fields, shlex.quote) for each in _preparations(restart, checkpoint)]
    last = _filled(restart.setting, fields, _as_python if restart.is_python else shlex.quote)
    if not has_optimizer:
        last += _WEIGHTS_ONLY
    return Resume((*lines, last), restart.note)


def _preparations(restart: Restart, checkpoint: Checkpoint) -> list[str]:
    commands = []
    if checkpoint.is_copy and "{path}" not in restart.preparation + restart.setting:
        # With -u, it leaves the original alone if that is still there.
        commands.append("cp -au {path} {parent}")
    if restart.preparation:
        commands.append(restart.preparation)
    return commands


def _fields(checkpoint: Checkpoint) -> dict[str, Path | str | int]:
    """Paths are absolute, since the trainer is seldom started in rlwatch's folder."""
    run_folder = checkpoint.run_folder.absolute()
    number = checkpoint.step - checkpoint.layout.step_offset
    return {
        "path": checkpoint.path.absolute(),
        "name": checkpoint.path.name,
        "number": number,
        "parent": run_folder / checkpoint.layout.folder,
        "run": run_folder,
        "run_name": run_folder.name,
        "new_run": f"{run_folder}-from-{number}",
    }


def _filled(template: str, fields: Mapping[str, object], quote: Callable[[str], str]) -> str:
    quoted = {
        name: value if isinstance(value, int) else quote(str(value))
        for name, value in fields.items()
    }
    return template.format_map(quoted)


def _as_python(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)

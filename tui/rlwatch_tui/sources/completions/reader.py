"""What the model wrote: TRL's Parquet files, ms-swift's lines, verl's dumps or W&B's tables."""

import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.sources.completions import layouts
from rlwatch_tui.sources.completions.batch import Batch, Scoring, grouped
from rlwatch_tui.sources.completions.layouts import Steps, Stored
from rlwatch_tui.sources.find.checkpoints import output_folder, run_folder_of
from rlwatch_tui.sources.find.trackers import WANDB_SUFFIX, is_wandb_run
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.store.series import EMPTY, SeriesView
from rlwatch_tui.text.formatting import count, how_to_install, reason
from rlwatch_tui.trainers.choice import setting

NONE_LOGGED = (
    "This run logs no completions. Set log_completions=True (TRL 0.28 or newer), "
    "--log_completions true (ms-swift) or trainer.rollout_data_dir (verl)."
)
_NOT_A_TABLE = "half-written, or not a table of prompts and completions"
_HELD_OUT_FOLDER = re.compile(r"(?i)(?<![a-z])(?:val|eval|test)")
_MOST_FOLDERS = 200
_MOST_LEVELS_UP = 4


class RunClues(NamedTuple):
    """What a run's logs tell about where its completions are, and what they mean."""

    path: Path
    logs: tuple[Path, ...] = ()
    settings: Mapping[str, object] = {}
    scoring: Scoring = Scoring()
    reward: SeriesView = EMPTY
    evaluations: SeriesView = EMPTY

    def is_evaluation(self, step: int, stored: Stored) -> bool:
        if stored.is_held_out:
            return True
        # The log may be behind, as when it comes only with checkpoints.
        every = setting(self.settings, "eval_steps")
        is_behind = not self.reward or self.reward.last_step <= step
        is_regular = is_behind and setting(self.settings, "eval_strategy") == "steps"
        is_due = is_regular and isinstance(every, int) and every > 0 and step % every == 0
        if self.evaluations.at(step) is None and not is_due:
            return False
        return stored.is_overwritten or (self.reward.at(step) is None and not is_behind)


class Completions:
    """Lists the steps that have completions, and reads one at a time. For one thread at a time."""

    def __init__(self, clues: RunClues) -> None:
        self.clues = clues
        self.stored: Steps = {}
        self.steps: tuple[int, ...] = ()
        # Why there are none, and the damage that belongs to no step.
        self.why_none = NONE_LOGGED
        self.problems: list[str] = []
        self._lines, self._tables = layouts.AppendedLines(), layouts.WandbTables()

    def look(self, clues: RunClues) -> None:
        """Take the first layout that has anything, training batches before held-out ones."""
        self.clues, self.stored, self.problems, self.why_none = clues, {}, [], NONE_LOGGED
        self._tables.damaged.clear()
        for find in self._layouts():
            try:
                self.stored = find()
            except OSError as error:
                self.problems.append(f"{error.filename or clues.path}: {reason(error)}")
            if self.stored:
                break
        self.problems += [f"{path}: {_NOT_A_TABLE}" for path in self._tables.damaged]
        self.steps = tuple(sorted(self.stored))

    def read(self, step: int) -> Batch:
        stored = self.stored[step]
        try:
            names, groups = grouped(stored.read(stored), self.clues.scoring)
            return Batch(step, names, groups, self.clues.is_evaluation(step, stored))
        except (BadInputError, ImportError) as error:
            cause = str(error)
        except OSError as error:
            cause = reason(error) if error.strerror else _NOT_A_TABLE
        except layouts.DAMAGE:
            cause = _NOT_A_TABLE
        return Batch(step, problem=f"{stored.path}: {cause}")

    def _layouts(self) -> Iterator[Callable[[], Steps]]:
        folder = run_folder_of(self.clues.path)
        folder = folder if os.path.isdir(folder) else folder.parent
        named = output_folder(self.clues.settings, folder) if is_wandb_run(folder) else None
        homes = [folder, *([named] if named else [])]
        wandb = {log.parent for log in self.clues.logs if log.suffix == WANDB_SUFFIX}
        attempts = sorted(wandb or [folder], key=lambda each: each.name.partition("run-")[2])
        yield lambda: self._parquet_files(homes[-1])
        yield lambda: self._appended_lines(homes[-1] / "completions.jsonl")
        yield lambda: layouts.rollout_dumps(self._dump_folders(homes, False), False)
        yield lambda: self._tables.training(attempts)
        yield lambda: layouts.rollout_dumps(self._dump_folders(homes, True), True)
        yield lambda: self._tables.validation(attempts)

    def _parquet_files(self, folder: Path) -> Steps:
        files = layouts.parquet_files(folder)
        if files and not find_spec("pyarrow"):
            self.why_none = f"TRL's Parquet files need pyarrow:\n{how_to_install('pyarrow')}"
            return {}
        return files

    def _appended_lines(self, path: Path) -> Steps:
        steps = self._lines.steps(path)
        if damaged := self._lines.damaged_lines:
            self.problems.append(f"{path}: {count(damaged, 'line')} cannot be read")
        return steps

    def _dump_folders(self, homes: Sequence[Path], is_held_out: bool) -> Iterator[Path]:
        """The folder that the settings name, and else any in the run's own."""
        names = ["rollout_data_dir", "validation_data_dir"][:: -1 if is_held_out else 1]
        ours, theirs = (setting(self.clues.settings, name) for name in names)
        if isinstance(ours, str) and ours and "\0" not in ours:
            above = Path(os.path.realpath(homes[0])).parents[:_MOST_LEVELS_UP]
            yield from (start / ours for start in (homes[0], *above))
        for home in homes:
            inside = []
            with suppress(OSError), os.scandir(home) as entries:
                inside = sorted(home / entry.name for entry in entries if entry.is_dir())
            for folder in (home, *inside[-_MOST_FOLDERS:]):
                looks_held_out = folder != home and bool(_HELD_OUT_FOLDER.search(folder.name))
                is_theirs = isinstance(theirs, str) and folder.name == Path(theirs).name
                if looks_held_out == is_held_out and not is_theirs and os.access(folder, os.R_OK):
                    yield folder


def nearest_step(steps: Sequence[int], wanted: int | None) -> int:
    """The step itself, or else the nearest before it; with None, the latest."""
    return steps[-1 if wanted is None else max(bisect_right(steps, wanted) - 1, 0)]

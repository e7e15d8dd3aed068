"""What the model wrote: TRL's Parquet files, ms-swift's lines, verl's dumps or W&B's tables."""

import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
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
_MAX_FOLDERS = 200
_MAX_LEVELS_UP = 4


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
        # The log may not have reached the step, as when it comes only with checkpoints.
        log_is_behind = not self.reward or self.reward.last_step <= step
        was_evaluated = self.evaluations.at(step) is not None
        if not (was_evaluated or (log_is_behind and self._is_evaluation_due(step))):
            return False
        return stored.is_overwritten or (self.reward.at(step) is None and not log_is_behind)

    def _is_evaluation_due(self, step: int) -> bool:
        if setting(self.settings, "eval_strategy") != "steps":
            return False
        interval = setting(self.settings, "eval_steps")
        return isinstance(interval, int) and interval > 0 and step % interval == 0


class Completions:
    """Lists the steps that have completions, and reads one at a time. For one thread at a time."""

    def __init__(self, clues: RunClues, prefers_held_out: bool = False) -> None:
        """`prefers_held_out` is for a trainer that keeps evaluations apart from training."""
        self.clues = clues
        self._prefers_held_out = prefers_held_out
        self.stored: Steps = {}
        self.steps: tuple[int, ...] = ()
        # Why there are no completions, for when there are none.
        self.why_none = NONE_LOGGED
        # The damage that belongs to no step.
        self.problems: list[str] = []
        self._lines = layouts.AppendedLines()
        self._tables = layouts.WandbTables()

    def look(self, clues: RunClues) -> None:
        """List the steps again, from the first layout that has any. Training batches go first."""
        self.clues = clues
        self.stored = {}
        self.problems = []
        self.why_none = NONE_LOGGED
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
        except layouts.DAMAGE_ERRORS:
            cause = _NOT_A_TABLE
        return Batch(step, problem=f"{stored.path}: {cause}")

    def _layouts(self) -> Iterator[Callable[[], Steps]]:
        folder = run_folder_of(self.clues.path)
        if not os.path.isdir(folder):
            folder = folder.parent
        # The run's own folder, and for a W&B run also the one that it saves to.
        folders = [folder]
        if is_wandb_run(folder) and (output := output_folder(self.clues.settings, folder)):
            folders.append(output)
        wandb_folders = {log.parent for log in self.clues.logs if log.suffix == WANDB_SUFFIX}
        # A W&B folder's name has its start time after `run-`.
        attempts = sorted(
            wandb_folders or [folder], key=lambda path: path.name.partition("run-")[2]
        )
        if self._prefers_held_out:
            yield lambda: self._rollout_dumps(folders, is_held_out=True)
            yield lambda: self._tables.validation(attempts)
        yield lambda: self._parquet_files(folders[-1])
        yield lambda: self._appended_lines(folders[-1] / "completions.jsonl")
        yield lambda: self._rollout_dumps(folders, is_held_out=False)
        yield lambda: self._tables.training(attempts)
        yield lambda: self._rollout_dumps(folders, is_held_out=True)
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

    def _rollout_dumps(self, run_folders: Sequence[Path], is_held_out: bool) -> Steps:
        return layouts.rollout_dumps(self._dump_folders(run_folders, is_held_out), is_held_out)

    def _dump_folders(self, run_folders: Sequence[Path], is_held_out: bool) -> Iterator[Path]:
        """The folder that the settings name, and then any in the run's own."""
        wanted = setting(self.clues.settings, "rollout_data_dir")
        unwanted = setting(self.clues.settings, "validation_data_dir")
        if is_held_out:
            wanted, unwanted = unwanted, wanted
        if isinstance(wanted, str) and wanted and "\0" not in wanted:
            above = Path(os.path.realpath(run_folders[0])).parents[:_MAX_LEVELS_UP]
            for start in (run_folders[0], *above):
                yield start / wanted
        for top in run_folders:
            for folder in (top, *_subfolders(top)[-_MAX_FOLDERS:]):
                looks_held_out = folder != top and bool(_HELD_OUT_FOLDER.search(folder.name))
                is_unwanted = isinstance(unwanted, str) and folder.name == Path(unwanted).name
                if looks_held_out == is_held_out and not is_unwanted and os.access(folder, os.R_OK):
                    yield folder


def _subfolders(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            return sorted(folder / entry.name for entry in entries if entry.is_dir())
    except OSError:
        return []


def nearest_step(steps: Sequence[int], wanted: int | None) -> int:
    """The step itself, or else the nearest before it; with None, the latest."""
    if wanted is None:
        return steps[-1]
    return steps[max(bisect_right(steps, wanted) - 1, 0)]

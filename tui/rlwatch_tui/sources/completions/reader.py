"""What the model wrote, from whichever files the trainer or the user's own script keeps it in."""

import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.sources.clocks import CLOCK_SLACK_SECONDS
from rlwatch_tui.sources.completions.batch import Batch, Scoring, grouped
from rlwatch_tui.sources.completions.sample_file import SampleFile
from rlwatch_tui.sources.completions.step_files import StepFiles
from rlwatch_tui.sources.completions.stored import (
    CSV_SUFFIX,
    DAMAGE_ERRORS,
    PARQUET_SUFFIX,
    Steps,
    Stored,
)
from rlwatch_tui.sources.completions.wandb_tables import WandbTables
from rlwatch_tui.sources.find.checkpoints import output_folder, run_folder_of
from rlwatch_tui.sources.find.rollouts import (
    APPENDED_NAME,
    BARE_LAYOUTS,
    LAYOUTS,
    Listings,
    is_rollout_folder,
)
from rlwatch_tui.sources.find.trackers import WANDB_SUFFIX, is_wandb_run
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.store.series import EMPTY, SeriesView
from rlwatch_tui.text.formatting import count, how_to_install, reason
from rlwatch_tui.trainers.choice import setting
from rlwatch_tui.trainers.registry import TRAINERS
from rlwatch_tui.trainers.trainer import RolloutLayout

NONE_LOGGED = (
    "This run logs no completions. Set log_completions=True (TRL 0.28 or newer), "
    "--log_completions true (ms-swift) or trainer.rollout_data_dir (verl)."
)
_NONE_WRITTEN = (
    "log_completions is set, but no file of them is here yet. TRL's RLOO and AsyncGRPO write "
    'none, nor does TRL before 0.28; report_to="wandb" keeps them in a table, even offline.'
)
_NOT_A_TABLE = "half-written, or not a table of prompts and completions"
_HELD_OUT_NAME = re.compile(r"(?i)(?<![a-z])(?:val|eval|test)")
_MAX_FOLDERS = 200
_MAX_SAMPLE_FILES = 20
_MAX_LEVELS_UP = 4


class RunClues(NamedTuple):
    """What a run's logs tell about where its completions are, and what they mean."""

    path: Path
    logs: tuple[Path, ...] = ()
    settings: Mapping[str, object] = {}
    scoring: Scoring = Scoring()
    reward: SeriesView = EMPTY
    evaluations: SeriesView = EMPTY
    # The step that the logs have reached, and the first step of each resumed attempt.
    step: int | None = None
    resumes: tuple[int, ...] = ()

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


class _Folder(NamedTuple):
    """Where files of a step each may be."""

    path: Path
    looks_held_out: bool
    layouts: tuple[RolloutLayout, ...] = LAYOUTS


class Completions:
    """Lists the steps that have completions, and reads one at a time. For one thread at a time."""

    def __init__(self, clues: RunClues, prefers_held_out: bool = False) -> None:
        """`prefers_held_out` is for a trainer that keeps evaluations apart from training."""
        self.clues = clues
        self._prefers_held_out = prefers_held_out
        self.stored: Steps = {}
        self.steps: tuple[int, ...] = ()
        # Why completions that are there cannot be read at all.
        self.why_unreadable: str | None = None
        # The damage that belongs to no step.
        self.problems: list[str] = []
        self._step_files = StepFiles()
        self._sample_files: dict[Path, SampleFile] = {}
        self._tables = WandbTables()

    @property
    def why_none(self) -> str:
        """For when there are no steps."""
        is_switched_on = setting(self.clues.settings, "log_completions") is True
        return self.why_unreadable or (_NONE_WRITTEN if is_switched_on else NONE_LOGGED)

    def look(self, clues: RunClues) -> None:
        """List the steps again, from the first place that has any. Training batches go first."""
        self.clues = clues
        self.stored = {}
        self.problems = []
        self.why_unreadable = None
        self._tables.damaged.clear()
        for find in self._places():
            try:
                self.stored = _of_latest_attempt(find(), clues)
            except OSError as error:
                self.problems.append(f"{error.filename or clues.path}: {reason(error)}")
            if self.stored:
                break
        self.problems += [f"{path}: {_NOT_A_TABLE}" for path in self._tables.damaged]
        self.problems = list(dict.fromkeys(self.problems))
        self.steps = tuple(sorted(self.stored))

    def read(self, step: int) -> Batch:
        stored = self.stored[step]
        is_evaluation = self.clues.is_evaluation(step, stored)
        scoring = self.clues.scoring
        if is_evaluation:
            # An evaluation has a group size of its own.
            scoring = scoring._replace(group_size=0)
        try:
            return Batch(step, *grouped(stored.read(stored), scoring), is_evaluation)
        except (BadInputError, ImportError) as error:
            cause = str(error)
        except OSError as error:
            cause = reason(error) if error.strerror else _NOT_A_TABLE
        except DAMAGE_ERRORS:
            cause = _NOT_A_TABLE
        return Batch(step, problem=f"{stored.path}: {cause}")

    def _places(self) -> Iterator[Callable[[], Steps]]:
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
        listings = Listings()
        for is_held_out in (self._prefers_held_out, not self._prefers_held_out):
            yield partial(self._in_step_files, folders, is_held_out, listings)
            yield partial(self._in_sample_file, folders[-1], is_held_out, listings)
            tables = self._tables.validation if is_held_out else self._tables.training
            yield partial(tables, attempts)

    def _in_step_files(self, tops: Sequence[Path], is_held_out: bool, listings: Listings) -> Steps:
        for folder, looks_held_out, layouts in self._folders(tops):
            for layout in layouts:
                holds = looks_held_out if layout.is_held_out is None else layout.is_held_out
                if holds != is_held_out:
                    continue
                steps = self._step_files.steps(folder, layout, is_held_out, listings)
                if steps and layout.files.endswith(PARQUET_SUFFIX) and not find_spec("pyarrow"):
                    self.why_unreadable = (
                        f"Parquet files need pyarrow:\n{how_to_install('pyarrow')}"
                    )
                elif steps:
                    return steps
        return {}

    def _folders(self, tops: Sequence[Path]) -> Iterator[_Folder]:
        """Those that the settings name, then the run's own, then those inside it."""
        named = list(self._named_folders())
        above = Path(os.path.realpath(tops[0])).parents[:_MAX_LEVELS_UP]
        for name, is_held_out in named:
            yield from (_Folder(start / name, is_held_out) for start in (tops[0], *above))
        by_name = {Path(name).name: is_held_out for name, is_held_out in named}
        for top in tops:
            yield _Folder(top, by_name.get(top.name, False))
            is_beside_named_file = self._is_beside_named_file(top)
            for folder in _last_subfolders(top):
                is_held_out = by_name.get(folder.name, bool(_HELD_OUT_NAME.search(folder.name)))
                if folder.name in by_name or is_rollout_folder(folder.name):
                    yield _Folder(folder, is_held_out)
                elif not is_beside_named_file:
                    # One that holds a trainer's whole layout is another run's folder.
                    yield _Folder(folder, is_held_out, BARE_LAYOUTS)

    def _is_beside_named_file(self, folder: Path) -> bool:
        """If so, what else the folder holds may be another run's."""
        return os.path.isfile(self.clues.path) and self.clues.path.parent == folder

    def _named_folders(self) -> Iterator[tuple[str, bool]]:
        for trainer in TRAINERS:
            for name in (*trainer.rollout_settings, *trainer.held_out_rollout_settings):
                value = setting(self.clues.settings, name)
                if isinstance(value, str) and value and "\0" not in value:
                    yield os.path.expanduser(value), name in trainer.held_out_rollout_settings

    def _in_sample_file(self, folder: Path, is_held_out: bool, listings: Listings) -> Steps:
        """Of the first file that has any. The others are named."""
        found: list[tuple[Path, Steps]] = []
        for path in self._sample_paths(folder, listings):
            if steps := self._steps_of_file(path, is_held_out):
                found.append((path, steps))
        if not found:
            return {}
        (path, steps), *others = found
        self.problems += [f"{other}: left out for {path.name}" for other, _ in others]
        return steps

    def _steps_of_file(self, path: Path, is_held_out: bool) -> Steps:
        file = self._sample_files.get(path) or SampleFile(path)
        self._sample_files[path] = file
        file.update()
        if file.damaged_records and (file.holds_samples or path.name == APPENDED_NAME):
            self.problems.append(f"{path}: {count(file.damaged_records, 'line')} cannot be read")
        start = max(self.clues.resumes, default=1)
        if not _HELD_OUT_NAME.search(path.stem):
            return file.steps(is_held_out, start)
        every = file.steps(False, start) | file.steps(True, start) if is_held_out else {}
        return {step: stored._replace(is_held_out=True) for step, stored in every.items()}

    def _sample_paths(self, folder: Path, listings: Listings) -> list[Path]:
        names = listings[folder]
        if self._is_beside_named_file(folder):
            names = [name for name in names if name in (self.clues.path.name, APPENDED_NAME)]
        tables = [name for name in names if name.endswith((".jsonl", CSV_SUFFIX))]
        tables.sort(key=lambda name: name != APPENDED_NAME)
        paths = (folder / name for name in tables[:_MAX_SAMPLE_FILES])
        return [path for path in paths if os.path.isfile(path) and os.access(path, os.R_OK)]


def _of_latest_attempt(steps: Steps, clues: RunClues) -> Steps:
    """An abandoned attempt's files stay until the next one writes over them.

    They lie beyond the logs' last step, and are older than the step before them.
    """
    # Copying scrambles file times a little, so that counts only if there was a resume.
    slack = 0 if clues.resumes else CLOCK_SLACK_SECONDS
    for earlier, step in pairwise(sorted(steps)):
        before = steps[earlier].modified
        modified = steps[step].modified
        is_ahead = clues.step is None or step > clues.step
        if is_ahead and before and modified and modified <= before - slack:
            return {each: stored for each, stored in steps.items() if each < step}
    return steps


def _last_subfolders(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            folders = sorted(folder / entry.name for entry in entries if entry.is_dir())
    except OSError:
        return []
    return [each for each in folders[-_MAX_FOLDERS:] if os.access(each, os.R_OK)]


def nearest_step(steps: Sequence[int], wanted: int | None) -> int:
    """The step itself, or else the nearest before it; with None, the latest."""
    if wanted is None:
        return steps[-1]
    return steps[max(bisect_right(steps, wanted) - 1, 0)]

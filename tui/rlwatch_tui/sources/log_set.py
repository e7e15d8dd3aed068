"""Which files belong to a run: its logs, its checkpoints and its saved settings."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from rlwatch_tui.sources.find.checkpoints import Checkpoint, checkpoint_folder, find_checkpoints
from rlwatch_tui.sources.find.logs import Found, find_logs, job_files
from rlwatch_tui.sources.find.trackers import Tracked, is_wandb_run, tracked_logs, wandb_files
from rlwatch_tui.sources.formats.registry import is_trainer_file, runs_in
from rlwatch_tui.sources.formats.state import STATE_NAME, StateSource
from rlwatch_tui.sources.formats.trackio_inbox import is_writer_folder
from rlwatch_tui.sources.kept_copies import KeptCopy, find_kept_copies
from rlwatch_tui.sources.log_file import LogFile
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.sources.run_data import WatchedFolder
from rlwatch_tui.sources.settings_files import PICKLED_NAME, SettingsFiles
from rlwatch_tui.sources.source import ReadOptions, Source
from rlwatch_tui.trainers.choice import choose
from rlwatch_tui.trainers.registry import TRAINERS
from rlwatch_tui.trainers.trainer import Trainer

_NEWEST_FOLDERS_WATCHED = 8
_WANDB_CONSOLE = "files/output.log"


class LogSet:
    """The files of a run's folder, or one file. The path need not exist yet."""

    def __init__(
        self, path: Path, named_log: Path | None, is_part: bool, options: ReadOptions
    ) -> None:
        self.path = path
        self.real_path = path
        self.is_folder = False
        self.files: dict[Path, LogFile] = {}
        self.state = StateSource(path, self._state_files)
        self.settings_files = SettingsFiles()
        # The logs that the run's job writes, wherever they lie.
        self.job_logs: set[Path] = set()
        # Those of them that are read only because of the job.
        self.borrowed: set[Path] = set()
        self._named_log = named_log
        self._is_part = is_part
        self._options = options
        self._has_scanned = False
        self._path_problem: Problem | None = None
        self._found = Found([], [], [])
        self.tracked = Tracked({}, [])
        self._own_checkpoints: list[Checkpoint] = []
        # Those in the folder that the settings name, for a run that has none beside its logs.
        self._checkpoints_elsewhere: list[Checkpoint] = []
        self.kept_copies: list[KeptCopy] = []
        # Trainers share checkpoint names, so the folder is listed by this one's layout first.
        self._trainer = choose(()).trainer

    @property
    def logs(self) -> list[Source]:
        """The files that have proved to be logs, without the state file."""
        return [file.source for file in self._own_files if file.source and file.is_log]

    @property
    def _own_files(self) -> list[LogFile]:
        return [file for file in self.files.values() if not self._is_listed_apart(file)]

    def _is_listed_apart(self, file: LogFile) -> bool:
        """Unless the folder is a run, the search lists each run of a file that has several."""
        if file.named or not (file.source and file.source.holds_several_runs):
            return False
        has_trainer_files = any(is_trainer_file(path.name) for path in self._found.files)
        is_run = self._own_checkpoints or self.state.store or has_trainer_files
        return not is_run and len(runs_in(file.path)) > 1

    @property
    def folder(self) -> Path:
        return self.path if self.is_folder else self.path.parent

    @property
    def checkpoints(self) -> list[Checkpoint]:
        return self._own_checkpoints or self._checkpoints_elsewhere

    @property
    def is_surely_one_run(self) -> bool:
        """False for a folder whose logs may each be a run."""
        has_saves = bool(self._own_checkpoints or self.state.store)
        has_outside_logs = bool(self._named_log or self.tracked.logs or self.job_logs)
        return not self.is_folder or has_saves or has_outside_logs

    @property
    def problems(self) -> list[Problem]:
        problems = [
            self._path_problem,
            self.state.problem,
            *(file.problem for file in self._own_files),
            *self.state.notices,
            *(notice for file in self._own_files for notice in file.notices),
            *(Problem(self.path, notice, minor=True) for notice in self.tracked.notices),
            *self._found.problems,
            *self.settings_files.problems,
        ]
        return [problem for problem in problems if problem]

    def scan(self, in_use: Collection[Source], job_logs: Collection[Path]) -> bool:
        """List the files again. Returns whether anything but the logs' content may have changed.

        A log that is `in_use` stays when its file is deleted.
        """
        if not self._has_scanned:
            self._add_given_files()
            self._has_scanned = True
        self.real_path = Path(os.path.realpath(self.path))
        job_logs_changed = self._follow_job_logs(job_logs)
        before = (self._own_checkpoints, self._path_problem)
        self._own_checkpoints = []
        self._path_problem = None
        try:
            self._own_checkpoints = find_checkpoints(self.path, self._trainer.checkpoints)
        except NotADirectoryError:
            self.is_folder = False
            if self.path not in self.files:
                self.files = {
                    self.path: LogFile(self.path, named=True, options=self._options),
                    **self.files,
                }
        except OSError as error:
            self._path_problem = Problem.of(self.path, error)
        else:
            self.is_folder = True
            self._list_folder(in_use)
        return job_logs_changed or before != (self._own_checkpoints, self._path_problem)

    def scan_for(self, trainer: Trainer, settings: Mapping[str, object]) -> bool:
        """Find what only the trainer and its settings lead to. Returns whether that changed."""
        before = (self.checkpoints, self.kept_copies)
        is_new_trainer = trainer is not self._trainer
        self._trainer = trainer
        folder = self.folder
        self._checkpoints_elsewhere = []
        saves_to = self.path
        with suppress(OSError):
            if self._own_checkpoints and is_new_trainer:
                self._own_checkpoints = find_checkpoints(self.path, trainer.checkpoints)
            elif not self._own_checkpoints and (
                named := checkpoint_folder(trainer, settings, folder)
            ):
                saves_to = named
                self._checkpoints_elsewhere = find_checkpoints(named, trainer.checkpoints)
        self.kept_copies = find_kept_copies(saves_to, trainer.checkpoints)
        paths = []
        if self.is_folder or self.path.name == STATE_NAME:
            saved = [each.path for each in self.checkpoints if each.saved_at]
            paths += [each / PICKLED_NAME for each in (folder, *saved[-1:])]
        log_names = {path.name for path in self.files}
        writers = [each for each in TRAINERS if not log_names.isdisjoint(each.log_files)]
        paths += [folder / name for each in (*writers, trainer) for name in each.settings_files]
        settings_changed = self.settings_files.poll(paths)
        return settings_changed or before != (self.checkpoints, self.kept_copies)

    def folders_to_watch(self, active: Collection[Source]) -> frozenset[WatchedFolder]:
        """`active` are the logs that the trainer writes now."""
        folders = {file.path.parent for file in self.files.values() if file.named}
        folders.update(log.parent for log in self.job_logs)
        folders.update(log.path.parent for log in active if log.path != self.path)
        folders.update(copy.checkpoint.path.parent for copy in self.kept_copies)
        if self.is_folder:
            unfinished = [each.path for each in self._own_checkpoints if each.saved_at is None]
            log_folders = self._found.folders[1:]
            folders.add(self.path)
            folders.update(unfinished[-2:], log_folders[:2], log_folders[-_NEWEST_FOLDERS_WATCHED:])
        else:
            folders.add(self.path.parent)
        return frozenset(map(_nearest_existing, folders))

    def _add_given_files(self) -> None:
        if self._is_part:
            for path in job_files(self.path):
                self._add_found(path)
        elif self._named_log:
            self.files[self._named_log] = LogFile(
                self._named_log, named=True, options=self._options
            )

    def _follow_job_logs(self, logs: Collection[Path]) -> bool:
        """Returns whether they changed."""
        if self.job_logs == set(logs):
            return False
        self.job_logs = set(logs)
        for log in self.borrowed - self.job_logs:
            self.files.pop(log, None)
        self.borrowed &= self.job_logs
        known = {self.real_path, *(file.real_path for file in self.files.values())}
        for log in self.job_logs - known:
            self.borrowed.add(log)
            self._add_found(log)
        return True

    def _add_found(self, path: Path) -> None:
        is_doubtful = self.tracked.logs.get(path, False)
        self.files[path] = LogFile(path, False, self._options, is_doubtful)

    def _list_folder(self, in_use: Collection[Source]) -> None:
        if self.path in self.files and self.files[self.path].named:
            # It was a file before.
            del self.files[self.path]
        if is_wandb_run(self.path):
            paths = wandb_files(self.path) or [self.path / _WANDB_CONSOLE]
            self.tracked = Tracked(dict.fromkeys(paths, False), [])
        elif is_writer_folder(self.path):
            self.tracked = Tracked({self.path: False}, [])
        else:
            is_run = bool(self._own_checkpoints or self.state.store)
            self._found = find_logs(self.path, is_run)
            self.tracked = tracked_logs(self.path, is_run)
        present = {*self._found.files, *self.tracked.logs}
        given = {path: file for path, file in self.files.items() if self._was_given(file)}
        real_given = {file.real_path for file in given.values()}
        for path in present - self.files.keys():
            # A log that was given may also lie in the folder, under another path.
            if not given or Path(os.path.realpath(path)) not in real_given:
                self._add_found(path)
        self.files = {
            path: file
            for path, file in self.files.items()
            if path in present or path in given or file.source in in_use
        }

    def _was_given(self, file: LogFile) -> bool:
        return file.named or file.path in self.borrowed

    def _state_files(self) -> list[Path]:
        if not self.is_folder:
            return []
        return [*(each.path / STATE_NAME for each in self._own_checkpoints), self.path / STATE_NAME]


def _nearest_existing(folder: Path) -> WatchedFolder:
    for each in (folder, *folder.parents):
        with suppress(OSError):
            inode = os.stat(each).st_ino
            return WatchedFolder(os.path.realpath(each), inode)
    return WatchedFolder(os.sep, 0)

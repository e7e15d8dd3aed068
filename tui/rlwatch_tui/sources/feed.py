"""Everything that can be read about one run, merged and kept up to date."""

import math
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rlwatch_tui.sources.combine.attempts import Plan
from rlwatch_tui.sources.combine.changed_settings import ChangedSettings, Changes
from rlwatch_tui.sources.combine.identity import Identity
from rlwatch_tui.sources.combine.merge import Merger
from rlwatch_tui.sources.combine.summary import (
    cadence_for,
    current,
    gather_facts,
    just_begun,
    last_news,
)
from rlwatch_tui.sources.facts import Facts
from rlwatch_tui.sources.find.checkpoints import Checkpoint, find_checkpoints, output_folder
from rlwatch_tui.sources.find.logs import Found, find_logs, job_files
from rlwatch_tui.sources.find.trackers import is_wandb_run, tracked_logs, wandb_files
from rlwatch_tui.sources.formats.console.source import PANE_SUFFIX, ConsoleSource
from rlwatch_tui.sources.formats.state import STATE_NAME, StateSource
from rlwatch_tui.sources.log_file import LogFile
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.sources.settings_files import PICKLED_NAME, SettingsFiles
from rlwatch_tui.sources.source import Progress, Source
from rlwatch_tui.store.series import EMPTY, SeriesView
from rlwatch_tui.store.store import Store
from rlwatch_tui.text.formatting import count
from rlwatch_tui.trainers.choice import choose

_NEWEST_FOLDERS_WATCHED = 8
_WANDB_CONSOLE = "files/output.log"


class Feed:
    """Follows a run's folder, or one file. The path need not exist yet."""

    def __init__(
        self,
        path: Path,
        log: Path | None = None,
        is_part: bool = False,
        own_keys: Iterable[str] = (),
    ) -> None:
        """`is_part` is set for one of a folder's several logs, as opposed to a named file.

        `own_keys` are those that the user's config names, which make a file with them a log.
        """
        self._own_keys = frozenset(own_keys)
        self.path, self.is_part = path, is_part
        self.is_folder = False
        self.facts = Facts()
        # The logs with no rows that show this run's trainer at work.
        self.begun: list[Source] = []
        # The file or folder that a poll is waiting for.
        self.reading: Path | None = None
        self._on_disk: list[Checkpoint] = []
        # The checkpoints in the folder that the settings name, for a run that has none beside it.
        self._elsewhere: list[Checkpoint] = []
        self._found = Found([], [], [])
        self._added: set[Path] = set()
        self._tracked: dict[Path, bool] = {}
        self._settings_files = SettingsFiles()
        self._trainer = self._listed_for = choose(()).trainer
        self._state = StateSource(path, self._state_files)
        self._log = log and Path(os.path.realpath(log))
        self._files = {log: LogFile(log, named=True)} if log else {}
        if is_part:
            self._files = {each: LogFile(each, False, self._own_keys) for each in job_files(path)}
        self._path_problem: Problem | None = None
        self._merger = Merger()
        self._identity = Identity()
        self._changed_settings = ChangedSettings()

    @property
    def plan(self) -> Plan:
        return self._identity.plan

    @property
    def store(self) -> Store:
        return self._merger.store

    @property
    def current(self) -> list[Source]:
        """The sources that the latest attempt still writes, newest first."""
        return current(self.plan)

    @property
    def sources(self) -> list[Source]:
        """Every log that has been read, whether or not it is in use."""
        return [*([self._state] if self._state.store else []), *self._logs]

    @property
    def _logs(self) -> list[Source]:
        return [file.source for file in self._files.values() if file.source and file.is_log]

    @property
    def checkpoints(self) -> list[Checkpoint]:
        """Those on disk, less the ones left over from an abandoned attempt."""
        until = self.plan.get(self._state, 0 if self._state.store else math.inf)
        last = self._state.facts.step or self._state.store.last_step or math.inf
        on_disk = self._on_disk or self._elsewhere
        return [c for c in on_disk if c.step < until and (c.step <= last or not c.saved_at)]

    @property
    def clock(self) -> SeriesView:
        """When each step was logged, from the source that has the most such times."""
        timed = sorted((each for each in self.current if each.has_clock), key=lambda s: str(s.path))
        return max((source.times for source in timed), key=len, default=EMPTY)

    @property
    def resumes(self) -> tuple[int, ...]:
        """The first step of each attempt that took over from an earlier one."""
        steps = {int(until) for until in self.plan.values() if until < math.inf}
        steps.update(step for source in self.plan for step in source.store.restarts)
        return tuple(sorted(step for step in steps if step <= (self.facts.step or 0)))

    @property
    def changed_settings(self) -> Changes:
        return self._changed_settings.of(self.plan)

    @property
    def written_at(self) -> float | None:
        return last_news(self.plan, self.store)

    @property
    def proven_silence(self) -> float:
        """The silence that the logs show for certain; infinite unless all hold rows back."""
        logs = [each for each in (*self.current, *self.begun) if not each.format.only_at_saves]
        shown = (math.inf if log.proven_silence is None else log.proven_silence for log in logs)
        return max(shown, default=math.inf)

    @property
    def has_log(self) -> bool:
        return bool(self.plan or self.facts.ending or self.begun)

    @property
    def holds_several_runs(self) -> bool:
        return self._identity.several_runs

    @property
    def problems(self) -> list[Problem]:
        files = (file.problem for file in self._files.values())
        found = dict.fromkeys(
            filter(
                None,
                (
                    self._path_problem,
                    self._state.problem,
                    *files,
                    *self._found.problems,
                    *self._settings_files.problems,
                    self._left_out(),
                    self._gap(),
                ),
            )
        )
        # That a log's steps are estimated matters only while its rows are used.
        unused = {f.source.path for f in self._files.values() if f.source}
        unused -= {source.path for source in self.plan}
        return [problem for problem in found if not (problem.minor and problem.path in unused)]

    @property
    def error(self) -> Problem | None:
        """Why the path cannot count as read. In a folder, one good log is enough."""
        serious = [problem for problem in self.problems if not problem.minor]
        named = {file.path for file in self._files.values() if file.named}
        readable = self._state.found_whole or any(each is not self._state for each in self.plan)
        for problem in serious:
            empty_extra = self.has_log and problem.cut_short and problem.path != self.path
            if not readable or (problem.path in named and not empty_extra):
                return problem
        if not self.has_log:
            return Problem(self.path, f"no {STATE_NAME}, event file or other log with metrics here")
        return None

    def poll(self, progress: Progress) -> bool:
        """Read what is new. Returns whether anything may have changed."""
        try:
            self.reading = self.path
            news = self._look_around()
            news |= self._state.poll(progress)
            for file in self._files.values():
                self.reading = file.path
                news |= file.poll(progress)
            self.reading = None
            if news:
                self._combine(progress)
            self.reading = self.path
            if self._look_by_trainer():
                self._sum_up()
                news = True
        finally:
            self.reading = None
        return news

    def _combine(self, progress: Progress) -> None:
        self._inform_consoles(progress)
        saves = self._on_disk or self._state.store
        one_run = not self.is_folder or bool(self._log or saves or self._tracked or self._added)
        self._identity.update(self._state, self._logs, surely_one_run=one_run)
        self._merger.update(self.plan)
        self._trainer = choose(self.store.series).trainer
        self.begun = just_begun(self.plan, self._logs)
        self._sum_up()

    def _sum_up(self) -> None:
        saved = self._settings_files.settings
        self.facts = gather_facts(self.plan, self.store, self._logs, self.begun, saved)

    def _look_by_trainer(self) -> bool:
        """What only the trainer and its settings can lead to. Returns whether that changed."""
        before, trainer = (self._on_disk, self._elsewhere), self._trainer
        folder = self.path if self.is_folder else self.path.parent
        self._elsewhere = []
        with suppress(OSError):
            if self._on_disk and trainer is not self._listed_for:
                self._on_disk = self._list_checkpoints()
            elif not self._on_disk and (named := output_folder(self.facts.settings, folder)):
                self._elsewhere = find_checkpoints(named, trainer.checkpoints)
        saved = [each.path for each in self._on_disk or self._elsewhere if each.saved_at]
        paths = [folder / name for name in trainer.settings_files]
        if self.is_folder or self.path.name == STATE_NAME:
            paths[:0] = [each / PICKLED_NAME for each in (folder, *saved[-1:])]
        return self._settings_files.poll(paths) or before != (self._on_disk, self._elsewhere)

    def _list_checkpoints(self) -> list[Checkpoint]:
        self._listed_for = self._trainer
        return find_checkpoints(self.path, self._trainer.checkpoints)

    def add_log(self, log: Path) -> None:
        """Read a log that the run's job writes, wherever it lies."""
        if log not in self._added:
            self._added.add(log)
            if all(os.path.realpath(each) != str(log) for each in (self.path, *self._files)):
                self._files = {**self._files, log: LogFile(log, False, self._own_keys)}

    @property
    def named_logs(self) -> list[Path]:
        return [file.path for file in self._files.values() if file.named]

    @property
    def consoles(self) -> tuple[Source, ...]:
        """The logs with the console's text: the one that ends in an error first, else the rows'."""
        files = (f for f in self._files.values() if f.source and f.source.format.shows_crashes)
        ours = (f for f in files if f.named or f.path in self._added or f.is_log)
        sources = [
            f.source for f in ours if f.source and (f.source in self.plan or not f.source.store)
        ]
        return tuple(
            sorted(sources, key=lambda s: (not s.facts.ending, s.format.is_binary, not s.store))
        )

    def folders(self) -> set[Path]:
        """The folders in which a change may bring news."""
        folders = {file.path.parent for file in self._files.values() if file.named}
        folders |= {log.parent for log in self._added}
        folders |= {
            source.path.parent
            for source in (*self.current, *self.begun)
            if source.path != self.path
        }
        if not self.is_folder:
            return {*folders, self.path.parent}
        unfinished = [each.path for each in self._on_disk if each.saved_at is None]
        logs = self._found.folders[1:]
        return {*folders, self.path, *unfinished[-2:], *logs[:2], *logs[-_NEWEST_FOLDERS_WATCHED:]}

    def _gap(self) -> Problem | None:
        """A pane keeps only so many lines, and a checkpoint has only the rows before it."""
        panes = (log for log in self.current if log.path.suffix == PANE_SUFFIX and log.store)
        for pane in panes:
            first = min(series.steps[0] for series in pane.store.series.values())
            others = (log.store.last_step or 0 for log in self.plan if log is not pane)
            last, every = max(others, default=0), self.facts.logging_steps or 1
            if last and first - last > every:
                steps = f"steps {last + 1:,}–{first - 1:,}"
                return Problem(
                    self.path,
                    f"{steps} have left the pane, and come with the next save",
                    minor=True,
                )
        return None

    def _left_out(self) -> Problem | None:
        if writers := sorted(log.path for log in self._identity.other_writers):
            cause = "a second job or rank writes this, and is left out; name the file to see it"
            return Problem(
                self.path, f"{os.path.relpath(writers[0], self.path)}: {cause}", minor=True
            )
        names = sorted(log.path.name for log in self._identity.left_out)
        if not names:
            return None
        others = f" and {count(len(names) - 1, 'other')}" * (len(names) > 1)
        cause = f"left out {names[0]}{others}, unlike the latest log; name the files to see each"
        return Problem(self.path, cause, minor=True)

    def _look_around(self) -> bool:
        before = (self._on_disk, self._path_problem)
        self._on_disk, self._path_problem = [], None
        try:
            self._on_disk, self.is_folder = self._list_checkpoints(), True
        except NotADirectoryError:
            self.is_folder = False
            if self.path not in self._files:
                self._files = {self.path: LogFile(self.path, named=True), **self._files}
        except OSError as error:
            self._path_problem = Problem.of(self.path, error)
        else:
            self._find_files()
        return before != (self._on_disk, self._path_problem)

    def _find_files(self) -> None:
        self._files.pop(self.path, None)
        is_run = bool(self._on_disk or self._state.store)
        if is_wandb_run(self.path):
            self._tracked = dict.fromkeys(
                wandb_files(self.path) or [self.path / _WANDB_CONSOLE], False
            )
        else:
            self._found = find_logs(self.path, is_run)
            self._tracked = tracked_logs(self.path, is_run)
        present = {*self._found.files, *self._tracked}
        elsewhere = {self._log, *(self._added & self._files.keys())} - {None}
        for path in present - self._files.keys():
            if not elsewhere or Path(os.path.realpath(path)) not in elsewhere:
                self._files[path] = LogFile(path, False, self._own_keys)
                self._files[path].is_doubtful = self._tracked.get(path, False)
        # A log that was deleted keeps its rows, for as long as they belong to the run.
        self._files = {
            path: file
            for path, file in self._files.items()
            if path in present or path in self._added or file.named or file.source in self.plan
        }

    def _state_files(self) -> list[Path]:
        if not self.is_folder:
            return []
        return [*(each.path / STATE_NAME for each in self._on_disk), self.path / STATE_NAME]

    def _inform_consoles(self, progress: Progress) -> None:
        sources = [self._state, *(file.source for file in self._files.values() if file.source)]
        for source in sources:
            if isinstance(source, ConsoleSource) and source.inform(cadence_for(source, sources)):
                source.poll(progress)

"""Everything that can be read about one run, kept up to date."""

from pathlib import Path

from rlwatch_tui.sources.checkpoints import STATE_NAME, Checkpoint, find_checkpoints
from rlwatch_tui.sources.source import Facts, Problem, Progress
from rlwatch_tui.sources.state import StateSource
from rlwatch_tui.store.store import Store


class Feed:
    """Follows a run's folder, or one file. The path need not exist yet."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints: list[Checkpoint] = []
        self.is_folder = False
        self._state = StateSource(path, self._state_files)
        self._path_problem: Problem | None = None

    @property
    def store(self) -> Store:
        return self._state.store

    @property
    def facts(self) -> Facts:
        return self._state.facts

    @property
    def written_at(self) -> float | None:
        return self._state.written_at

    @property
    def problems(self) -> list[Problem]:
        return [problem for problem in (self._path_problem, self._state.problem) if problem]

    @property
    def has_log(self) -> bool:
        return self.written_at is not None

    @property
    def error(self) -> Problem | None:
        """Why the path cannot count as read. In a folder, one good log is enough."""
        if self.problems and not (self.is_folder and self._state.found_whole):
            return self.problems[0]
        if not self.has_log:
            return Problem(self.path, f"no {STATE_NAME} here, nor in a checkpoint-N folder")
        return None

    def poll(self, progress: Progress) -> bool:
        """Read what is new. Returns whether anything may have changed."""
        before = (self.checkpoints, self._path_problem)
        self.checkpoints, self._path_problem = [], None
        try:
            self.checkpoints, self.is_folder = find_checkpoints(self.path), True
        except NotADirectoryError:
            self.is_folder = False
        except OSError as error:
            self._path_problem = Problem.of(self.path, error)
        return self._state.poll(progress) or before != (self.checkpoints, self._path_problem)

    def folders(self) -> set[Path]:
        """The folders in which a change may bring news."""
        if not self.is_folder:
            return {self.path.parent}
        unfinished = [each.path for each in self.checkpoints if each.saved_at is None]
        return {self.path, self._state.path.parent, *unfinished[-2:]}

    def _state_files(self) -> list[Path]:
        if not self.is_folder:
            return [self.path]
        return [*(each.path / STATE_NAME for each in self.checkpoints), self.path / STATE_NAME]

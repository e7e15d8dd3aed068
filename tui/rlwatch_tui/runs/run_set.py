"""The runs that some paths stand for, as they come and go. Until a search, each path is one run."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rlwatch_tui.config.config import DEFAULTS, Config
from rlwatch_tui.runs.run import Run, name_of
from rlwatch_tui.sources.find.checkpoints import has_saves
from rlwatch_tui.sources.find.logs import one_log_a_job
from rlwatch_tui.sources.find.runs import find_runs, is_one_run
from rlwatch_tui.sources.find.trackers import display_name
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.text.debug_log import debug, failure

if TYPE_CHECKING:
    from rlwatch_tui.runs.jobs import Jobs

MOST_RUNS = 500


class Wanted(NamedTuple):
    """What is wanted of this user's running jobs."""

    # To know the job behind each run that a path leads to.
    attach: bool = False
    # To have them all as runs, or just the one with this PID.
    listed: bool = False
    pid: int | None = None


class RunSet:
    def __init__(
        self,
        paths: Sequence[Path],
        log: Path | None = None,
        config: Config = DEFAULTS,
        watching: bool = False,
        wanted: Wanted = Wanted(),  # noqa: B008
    ) -> None:
        self._wanted = wanted
        self._jobs: Jobs | None = None
        # Stands in while there is no job to show.
        self._no_job = Run(Path("/proc/no/job"), name="no job")
        self._no_job.is_placeholder = True
        self._hides_paths = False
        self._watching, self._at_start = watching, True
        self.paths = list(dict.fromkeys(paths))
        self._log, self._config = log, config
        self._runs = {
            path: {path: self._new_run(path, _name(path, path, self._clashes(path)), False)}
            for path in self.paths
        }
        # The path that a search is under way in.
        self.searching: Path | None = None
        # Folders in which each log has turned out to be a run of its own.
        self._divided: set[Path] = set()
        # Faults of our own in the last search.
        self.failures: list[Problem] = []

    @property
    def candidates(self) -> list[Run]:
        """Everything to read, including folders that may turn out to hold no run."""
        found = (run for runs in self._runs.values() for run in runs.values())
        runs = (*(self._jobs.runs if self._jobs else ()), *(() if self._hides_paths else found))
        return list(dict.fromkeys(runs)) or [self._no_job]

    @property
    def runs(self) -> list[Run]:
        """What to show. A path under which nothing is found stands for itself."""
        shown = {run.feed.path: run for run in self._job_runs()}
        has_jobs = bool(shown)
        for runs in () if self._hides_paths else self._runs.values():
            real = [run for run in runs.values() if _is_real(run)]
            real = real or list(runs.values())[: 0 if has_jobs else 1]
            shown.update({run.feed.path: run for run in real if run.feed.path not in shown})
        return list(shown.values()) or [self._no_job]

    def _job_runs(self) -> list[Run]:
        return [r for r in (self._jobs.runs if self._jobs else ()) if r.is_expected or _is_real(r)]

    @property
    def job_problem(self) -> Problem | None:
        return self._jobs.problem if self._jobs else None

    def attach_jobs(self) -> None:
        """Call once the runs have been read: those that have ended need no search."""
        runs = [run for run in self.runs if run.wants_job]
        if self._wanted.attach and runs and (self._watching or _anything_may_train()):
            self._guarded(lambda: self._job_search().attach(runs))

    def close(self) -> None:
        for run in self.candidates:
            if run.attachment:
                run.attachment.close()
        if self._jobs:
            self._jobs.close()

    def _job_search(self) -> "Jobs":
        # Imported here, so that a launch with a path does not wait for psutil.
        from rlwatch_tui.runs.jobs import Jobs

        def new_run(path: Path, name: str | None) -> Run:
            return self._new_run(path, name or name_of(path), is_part=False)

        self._jobs = self._jobs or Jobs(new_run, self._watching)
        return self._jobs

    def _guarded(self, search: Callable[[], None]) -> None:
        try:
            search()
        except Exception as error:
            self.failures.append(Problem(Path("processes"), failure("the search for jobs", error)))

    def _list_jobs(self) -> None:
        if self._at_start and any(map(is_one_run, self.paths)):
            self._wanted = self._wanted._replace(listed=False)
            return
        known = [run for runs in self._runs.values() for run in runs.values()]
        self._guarded(lambda: self._job_search().list_jobs(known, self._wanted.pid))
        # One job is opened by itself, unless the folder's runs are on the screen already.
        is_alone = len(self._job_runs()) == 1
        self._hides_paths = is_alone and (self._hides_paths or self._at_start)

    def divide(self, run: Run) -> bool:
        """If a run has proved to be several, note that for the next search, and say so."""
        if run.feed.holds_several_runs and run.feed.path not in self._divided:
            self._divided.add(run.feed.path)
            return True
        return False

    def discover(self) -> None:
        self._divided = {folder for folder in self._divided if not has_saves(folder)}
        self.failures = []
        if self._wanted.listed:
            self._list_jobs()
        for root, runs in () if self._hides_paths else self._runs.items():
            self.searching = root
            try:
                # A copy, since other threads list the runs meanwhile.
                self._runs[root] = self._search(root, dict(runs))
            except Exception as error:
                self.failures.append(Problem(root, failure("the search for runs", error)))
        self._at_start = False

    def _search(self, root: Path, runs: dict[Path, Run]) -> dict[Path, Run]:
        places = [root] if self._log else find_runs(root)
        parts = [log for each in places if each in self._divided for log in one_log_a_job(each)]
        whole = [each for each in places if each not in self._divided]
        found = [*whole, *parts][:MOST_RUNS] or [root]
        for path in found:
            if path not in runs:
                debug("%s: may be a run", path)
                name = _name(path, root, self._clashes(root))
                if any(run.snapshot.name == name for run in runs.values()) and display_name(path):
                    name = f"{name} ({path.name.rpartition('-')[2]})"
                runs[path] = self._new_run(path, name, is_part=path in parts)
        for path in runs.keys() - found:
            if path == root or not self._stays_listed(runs[path]):
                del runs[path]
        return runs

    def _clashes(self, root: Path) -> bool:
        return sum(name_of(path) == name_of(root) for path in self.paths) > 1

    def _new_run(self, path: Path, name: str, is_part: bool) -> Run:
        if known := next(
            (r for r in (self._jobs.runs if self._jobs else ()) if r.feed.path == path), None
        ):
            return known
        # One of a folder's logs was being watched already, as a part of that folder.
        at_start = self._at_start or is_part
        return Run(path, self._log, self._config, name, is_part, self._watching, at_start)

    def _stays_listed(self, run: Run) -> bool:
        """Keep a deleted run in the list while it still has rows."""
        feed = run.feed
        rejoined = feed.is_part and self._divided.isdisjoint(feed.path.parents)
        return feed.has_log and not rejoined and feed.path not in self._divided


def _anything_may_train() -> bool:
    from rlwatch_tui.sources.jobs.signs import anything_may_train

    return anything_may_train()


def _is_real(run: Run) -> bool:
    return (
        bool(run.failure)
        or run.feed.has_log
        or bool(run.feed.checkpoints)
        or any(p.denied for p in run.feed.problems)
    )


def _name(path: Path, root: Path, clashes: bool) -> str:
    if path != root and (name := display_name(path)):
        return name
    if path != root:
        return str(path.relative_to(root.parent if clashes else root))
    return os.path.join(*Path(os.path.abspath(path)).parts[-3:]) if clashes else name_of(path)

"""The runs that some paths and jobs stand for, as they come and go. It touches no file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rlwatch_tui.config.config import DEFAULTS, Config
from rlwatch_tui.runs.run import Reading, Run, RunSpec
from rlwatch_tui.runs.search import Found, Search
from rlwatch_tui.runs.snapshot import Origin
from rlwatch_tui.sources.clocks import steady_time
from rlwatch_tui.sources.jobs.provider import JobReport, ListedRun, Wanted
from rlwatch_tui.sources.names import folder_name
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.text.debug_log import debug

_NO_JOB_PATH = Path("/proc/no/job")
# Given paths with the same name are told apart by this many of their last parts.
_PARTS_OF_A_LONG_NAME = 3


@dataclass
class _Root:
    """A path that the user gave. Until it has been searched, it stands for one run."""

    name: str
    runs: list[Path]
    is_searched: bool = False
    # The folders in which each log has turned out to be a run of its own.
    divided: frozenset[Path] = frozenset()
    # Those that have just turned out so, and wait for the next search.
    to_divide: set[Path] = field(default_factory=set)


class RunSet:
    def __init__(
        self,
        paths: Sequence[Path],
        log: Path | None = None,
        config: Config = DEFAULTS,
        watching: bool = False,
        wanted: Wanted = Wanted(),  # noqa: B008
    ) -> None:
        self.config = config
        self.wanted = wanted
        self._log = log
        self._watching_since = steady_time() if watching else None
        self._is_starting = True
        self._roots = {path: _Root(folder_name(path), [path]) for path in paths}
        self._root_names: dict[str, list[Path]] = {}
        for path, root in self._roots.items():
            self._root_names.setdefault(root.name, []).append(path)
        self._runs: dict[Path, Run] = {}
        self._jobs = JobReport()
        self._hides_roots = False
        # For each root under which runs were left out, the problem that says so.
        self.limits: dict[Path, Problem] = {}
        # The runs by name, to tell those apart that a tracker names alike.
        self._names: dict[str, Path] = {}
        self._candidates: dict[Path, Run] | None = None
        for path in self._roots:
            self._add(RunSpec(path, log), self._name(path, path, ""))
        self._placeholder = Run(RunSpec(_NO_JOB_PATH), "no job")
        self._placeholder.take_origin(Origin.PLACEHOLDER)

    @property
    def candidates(self) -> dict[Path, Run]:
        """Everything to read, including folders that may turn out to hold no run.

        It is the same object until the runs change.
        """
        if self._candidates is None:
            self._candidates = self._list_candidates()
        return self._candidates

    @property
    def roots(self) -> list[Path]:
        """The paths to search for runs."""
        return [] if self._hides_roots else list(self._roots)

    @property
    def shown(self) -> list[Run]:
        """A path under which nothing is found stands for itself, unless a job is shown."""
        paths = [each.path for each in self._shown_jobs()]
        has_jobs = bool(paths)
        for root in self.roots:
            found = self._roots[root].runs
            real = [path for path in found if _is_real(self._runs[path])]
            paths += real if real or has_jobs else found[:1]
        return [self._runs[path] for path in dict.fromkeys(paths)] or [self._placeholder]

    @property
    def is_dividing(self) -> bool:
        return any(root.to_divide for root in self._roots.values())

    @property
    def has_jobs(self) -> bool:
        return bool(self._shown_jobs())

    @property
    def is_empty(self) -> bool:
        """Whether nothing was found that makes Slurm's jobs needless."""
        has_runs = not self.wanted.keeps_paths and any(map(_is_real, self.shown))
        return not (self.has_jobs or has_runs)

    def end_start(self) -> None:
        """Runs that are found from now on have appeared while we watched."""
        self._is_starting = False

    def search_of(self, path: Path) -> Search:
        root = self._roots[path]
        known = frozenset(root.runs if root.is_searched else ())
        return Search(path, self._log, root.divided | root.to_divide, known)

    def take_found(self, search: Search, found: Found | None) -> None:
        """`found` is None if the search failed."""
        root = self._roots[search.root]
        root.to_divide -= search.several
        if found is None:
            return
        root.divided = found.divided
        root.is_searched = True
        self.limits.pop(search.root, None)
        if found.limit:
            self.limits[search.root] = found.limit
        if name := found.tracker_names.get(search.root):
            self._rename_root(search.root, name)
        paths = dict.fromkeys(spec.path for spec in found.runs)
        kept = [path for path in root.runs if path in paths or self._stays(path, search.root)]
        for spec in found.runs:
            if spec.path not in self._runs:
                debug("%s: may be a run", spec.path)
                tracker_name = found.tracker_names.get(spec.path, "")
                self._add(spec, self._name(spec.path, search.root, tracker_name))
        runs = list(dict.fromkeys((*kept, *paths)))
        if runs != root.runs:
            root.runs = runs
            self._candidates = None

    def take_reading(self, run: Run, reading: Reading) -> list[Path]:
        """Returns the roots to search again, since the run has proved to be several."""
        is_news = reading.data.holds_several_runs and not run.data.holds_several_runs
        run.take_reading(self._with_limits(run, reading))
        if not is_news:
            return []
        roots = [path for path in self.roots if run.path in self._roots[path].runs]
        for path in roots:
            self._roots[path].to_divide.add(run.path)
        return roots

    def _with_limits(self, run: Run, reading: Reading) -> Reading:
        """While we watch, the first run under a root tells of the runs that were left out."""
        data = reading.data
        if self._watching_since is None or not data.has_log:
            return reading
        for root, limit in self.limits.items():
            paths = self._roots[root].runs
            with_logs = (p for p in paths if p == run.path or self._runs[p].data.has_log)
            if next(with_logs, None) == run.path:
                data = data._replace(problems=(*data.problems, limit))
        return reading._replace(data=data)

    def awaits_division(self, run: Run) -> bool:
        """Such a run mixes several, so it is not worth judging."""
        if not run.data.holds_several_runs:
            return False
        return any(run.path in root.to_divide for root in self._roots.values())

    def take_jobs(self, report: JobReport) -> list[Run]:
        """Returns the runs whose job has changed."""
        before = self._jobs
        self._jobs = report
        for listed in report.listed:
            if listed.path not in self._runs:
                self._add(RunSpec(listed.path), listed.name)
            self._runs[listed.path].take_origin(Origin.JOB)
        if report.listed != before.listed:
            # One job is opened by itself, unless the folder's runs are on the screen already.
            is_first = not any(root.is_searched for root in self._roots.values())
            is_alone = len(self._shown_jobs()) == 1 and not self.wanted.keeps_paths
            self._hides_roots = is_alone and (self._hides_roots or is_first)
            self._candidates = None
        changed = []
        for path in {**before.statuses, **report.statuses}:
            status = report.statuses.get(path)
            if path in self._runs and status != before.statuses.get(path):
                self._runs[path].take_job(status)
                changed.append(self._runs[path])
        return changed

    def _shown_jobs(self) -> list[ListedRun]:
        listed = self._jobs.listed
        return [each for each in listed if each.is_expected or _is_real(self._runs[each.path])]

    def _add(self, spec: RunSpec, name: str) -> None:
        run = Run(spec, name, self.config, self._watching_since, self._is_starting)
        run.take_job(self._jobs.statuses.get(spec.path))
        self._runs[spec.path] = run
        self._names[name] = spec.path

    def _list_candidates(self) -> dict[Path, Run]:
        of_jobs = [each.path for each in self._jobs.listed]
        of_roots = [path for root in self._roots.values() for path in root.runs]
        self._runs = {path: self._runs[path] for path in (*of_jobs, *of_roots)}
        candidates = {path: self._runs[path] for path in of_jobs}
        if not self._hides_roots:
            candidates.update(self._runs)
        if not self._roots:
            candidates[_NO_JOB_PATH] = self._placeholder
        return candidates

    def _stays(self, path: Path, root: Path) -> bool:
        """Keep a deleted run in the list while it still has rows."""
        run = self._runs[path]
        divided = self._roots[root].divided
        has_rejoined = run.spec.is_part and divided.isdisjoint(path.parents)
        return path != root and run.data.has_log and not has_rejoined and path not in divided

    def _rename_root(self, path: Path, name: str) -> None:
        self._root_names[self._roots[path].name].remove(path)
        self._roots[path].name = name
        namesakes = self._root_names.setdefault(name, [])
        namesakes.append(path)
        # Any others already have a long name.
        for each in (namesakes[0], path):
            if each in self._runs:
                self._runs[each].take_name(self._name(each, each, ""))

    def _name(self, path: Path, root: Path, tracker_name: str) -> str:
        root_name = self._roots[root].name
        is_ambiguous = len(self._root_names[root_name]) > 1
        if path == root and is_ambiguous:
            return os.path.join(*Path(os.path.abspath(path)).parts[-_PARTS_OF_A_LONG_NAME:])
        if path == root:
            return root_name
        if not tracker_name:
            return str(path.relative_to(root.parent if is_ambiguous else root))
        if self._names.get(tracker_name) in self._runs:
            run_id = path.name.rpartition("-")[2]
            return f"{tracker_name} ({run_id})"
        return tracker_name


def _is_real(run: Run) -> bool:
    data = run.data
    is_denied = any(problem.denied for problem in data.problems)
    return bool(run.failure or data.has_log or data.checkpoints or is_denied)

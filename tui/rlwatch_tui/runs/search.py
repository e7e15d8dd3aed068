"""The search of one given path for runs. It reads folders, so it runs on a reader thread."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.runs.run import RunSpec
from rlwatch_tui.sources.find.checkpoints import has_saves
from rlwatch_tui.sources.find.logs import one_log_a_job
from rlwatch_tui.sources.find.runs import RunSearch
from rlwatch_tui.sources.find.trackers import display_name
from rlwatch_tui.sources.formats.registry import runs_in
from rlwatch_tui.sources.problem import Problem

MOST_RUNS = 500


class Found(NamedTuple):
    runs: tuple[RunSpec, ...]
    # The folders that are listed as one run a log.
    divided: frozenset[Path]
    # The names that trackers give to the runs that are new.
    tracker_names: Mapping[Path, str]
    # Says that runs were left out, if the search reached a limit.
    limit: Problem | None = None


class Search(NamedTuple):
    root: Path
    # A console log that the user named, which makes the root one run.
    log: Path | None
    # The folders whose logs have proved to be of several runs.
    several: frozenset[Path]
    # The runs that an earlier search found.
    known: frozenset[Path]

    def run(self) -> Found:
        # A checkpoint shows that the logs beside it are one run's after all.
        divided = frozenset(folder for folder in self.several if not has_saves(folder))
        runs, limits = self._list_runs(divided)
        # The root is listed too, in case it holds logs itself.
        most = MOST_RUNS + any(run.path == self.root for run in runs)
        if len(runs) > most:
            limits.append(f"shows only its first {MOST_RUNS} runs")
        limit = None
        if limits:
            limit = Problem(self.root, f"{limits[0]}; name the others, or a folder further down")
        runs = runs[:most] or [RunSpec(self.root, self.log)]
        names = {run.path: display_name(run.path) for run in runs if run.path not in self.known}
        return Found(tuple(runs), divided, names, limit)

    def _list_runs(self, divided: frozenset[Path]) -> tuple[list[RunSpec], list[str]]:
        """The runs, and the limits that the search for them reached."""
        if self.log:
            return [RunSpec(self.root, self.log)], []
        search = RunSearch(self.root)
        undivided = (place for place in search.runs if place not in divided)
        runs = [RunSpec(place, is_part=place in search.parts) for place in undivided]
        for folder in filter(divided.__contains__, search.runs):
            # The runs of a file that holds several are listed already.
            logs = (log for log in one_log_a_job(folder) if len(runs_in(log)) < 2)
            runs += [RunSpec(log, is_part=True) for log in logs]
        return runs, search.limits

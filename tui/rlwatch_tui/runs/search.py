"""The search of one given path for runs. It reads folders, so it runs on a reader thread."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.runs.run import RunSpec
from rlwatch_tui.sources.find.checkpoints import has_saves
from rlwatch_tui.sources.find.logs import one_log_a_job
from rlwatch_tui.sources.find.runs import find_runs
from rlwatch_tui.sources.find.trackers import display_name

MOST_RUNS = 500


class Found(NamedTuple):
    runs: tuple[RunSpec, ...]
    # The folders that are listed as one run a log.
    divided: frozenset[Path]
    # The names that trackers give to the runs that are new.
    tracker_names: Mapping[Path, str]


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
        places = [self.root] if self.log else find_runs(self.root)
        runs = [RunSpec(place, self.log) for place in places if place not in divided]
        for place in places:
            if place in divided:
                runs += [RunSpec(log, is_part=True) for log in one_log_a_job(place)]
        runs = runs[:MOST_RUNS] or [RunSpec(self.root, self.log)]
        names = {run.path: display_name(run.path) for run in runs if run.path not in self.known}
        return Found(tuple(runs), divided, names)

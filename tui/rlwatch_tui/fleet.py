"""The runs that some paths stand for, as they come and go."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rlwatch_tui.config import DEFAULTS, Config
from rlwatch_tui.run import Run, name_of
from rlwatch_tui.sources.sweep import find_runs

MOST_RUNS = 500


class Fleet:
    def __init__(
        self, paths: Sequence[Path], log: Path | None = None, config: Config = DEFAULTS
    ) -> None:
        self.paths = list(dict.fromkeys(paths))
        self._log, self._config = log, config
        self._runs: dict[Path, dict[Path, Run]] = {path: {} for path in self.paths}
        self.discover()

    @property
    def candidates(self) -> list[Run]:
        """Everything to read, including folders that may turn out to hold no run."""
        return [run for runs in self._runs.values() for run in runs.values()]

    @property
    def runs(self) -> list[Run]:
        """What to show. A path under which nothing is found stands for itself."""
        shown: dict[Path, Run] = {}
        for runs in self._runs.values():
            real = [run for run in runs.values() if _is_real(run)] or list(runs.values())[:1]
            shown.update({run.feed.path: run for run in real if run.feed.path not in shown})
        return list(shown.values())

    def discover(self) -> None:
        taken = Counter(map(name_of, self.paths))
        for root, runs in self._runs.items():
            found = [root] if self._log else find_runs(root)[:MOST_RUNS]
            for path in found:
                if path not in runs:
                    name = _name(path, root, clashes=taken[name_of(root)] > 1)
                    runs[path] = Run(path, self._log, self._config, name)
            # A run that was deleted keeps its place while it has data to show.
            for path in runs.keys() - found:
                if path == root or not runs[path].feed.has_log:
                    del runs[path]


def _is_real(run: Run) -> bool:
    return (
        run.feed.has_log or bool(run.feed.checkpoints) or any(p.denied for p in run.feed.problems)
    )


def _name(path: Path, root: Path, clashes: bool) -> str:
    if path != root:
        return str(path.relative_to(root.parent if clashes else root))
    return os.path.join(*Path(os.path.abspath(path)).parts[-3:]) if clashes else name_of(path)

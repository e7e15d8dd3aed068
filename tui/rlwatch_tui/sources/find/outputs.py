"""Matching a folder with the output folder in a run's settings, which may be a relative path."""

import os
from collections.abc import Hashable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Generic, TypeVar

Run = TypeVar("Run", bound=Hashable)


class OutputIndex(Generic[Run]):
    """Runs by output folder, so that each folder of a sweep need not go through every run."""

    def __init__(self) -> None:
        self._runs: dict[tuple[str, ...], set[Run]] = {}

    def add(self, run: Run, outputs: Iterable[str], start: Path) -> None:
        for output in outputs:
            for parts in (_resolved(start, output).parts, _relative_parts(output)):
                self._runs.setdefault(parts, set()).add(run)

    def find(self, folder: Path) -> set[Run]:
        """The runs for which `names` or `may_name` may hold."""
        endings = (folder.parts[first:] for first in range(len(folder.parts)))
        return set().union(*(self._runs.get(ending, ()) for ending in endings))


def names(outputs: Iterable[str], start: Path, folder: Path) -> bool:
    return any(_resolved(start, output) == folder for output in outputs)


def may_name(outputs: Iterable[str], folder: Path) -> bool:
    """Whether a relative path could mean this folder, given that its start is unknown."""
    endings = filter(None, map(_relative_parts, outputs))
    return any(folder.parts[-len(parts) :] == parts for parts in endings)


def _relative_parts(output: str) -> tuple[str, ...]:
    if os.path.isabs(output):
        return ()
    return tuple(part for part in Path(output).parts if part != "..")


@lru_cache(maxsize=4096)
def _resolved(start: Path, output: str) -> Path:
    return Path(os.path.realpath(start / output))

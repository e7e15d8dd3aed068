"""Which files and folders some work looks at, whichever reader or search does the looking."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from rlwatch_tui.cli.status_cache import Stamp, stamp_of

_READS = frozenset(("open", "os.listdir", "os.scandir"))
_traces: list[dict[str, Stamp]] = []


@contextmanager
def traced_files() -> Iterator[dict[str, Stamp]]:
    """Each path with its stamp from before it was first looked at; None if it was not there."""
    _listen()
    files: dict[str, Stamp] = {}
    # Python announces every read except a `stat`. Up to 3.10, pathlib has its own copy of that.
    originals: list[tuple[Any, Callable[..., Any]]] = [(os, os.stat), (Path, Path.stat)]
    _traces.append(files)
    for owner, stat in originals:
        owner.stat = _noting(stat)
    try:
        yield files
    finally:
        for owner, stat in originals:
            owner.stat = stat
        # Another release of ours may answer otherwise.
        for name, module in list(sys.modules.items()):
            if name.startswith("rlwatch_tui"):
                _note(module.__file__)
        _traces.pop()


@cache
def _listen() -> None:
    sys.addaudithook(lambda event, arguments: _note(arguments[0]) if event in _READS else None)


def _noting(stat: Callable[..., Any]) -> Callable[..., Any]:
    def noting_stat(path: object, *arguments: Any, **options: Any) -> Any:
        _note(path)
        return stat(path, *arguments, **options)

    return noting_stat


def _note(path: object) -> None:
    if _traces and isinstance(path, str | os.PathLike):
        name = os.fsdecode(path)
        if name not in _traces[-1] and "__pycache__" not in name:
            _traces[-1][name] = stamp_of(name)

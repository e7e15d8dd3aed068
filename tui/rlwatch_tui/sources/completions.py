"""What the model wrote, from TRL's `completions/*.parquet` or ms-swift's `completions.jsonl`."""

import json
import math
import os
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from rlwatch_tui.sources.find.checkpoints import run_folder_of
from rlwatch_tui.sources.rows import as_number
from rlwatch_tui.text import how_to_install

_PARQUET_NAME = re.compile(r"completions_([0-9]{1,15})\.parquet")
_LINE_STEP = re.compile(rb'"step":\s*\[?\s*"?([0-9]{1,15})')
_ADVANTAGE_COLUMNS = ("advantage", "advantages")
_NOT_REWARDS = ("step", "prompt", "completion", "entropy", *_ADVANTAGE_COLUMNS)
_NONE_LOGGED = (
    "This run logs no completions. Set log_completions=True (TRL 0.28 or newer) or "
    "--log_completions true (ms-swift)."
)


class Completion(NamedTuple):
    text: str
    rewards: tuple[float | None, ...]
    advantage: float | None


class Group(NamedTuple):
    prompt: str
    completions: tuple[Completion, ...]

    @property
    def tied(self) -> bool:
        if len(self.completions) < 2:
            return False
        advantages = [each.advantage for each in self.completions]
        alike = len({each.rewards for each in self.completions}) == 1
        return (alike and bool(self.completions[0].rewards)) or all(a == 0 for a in advantages)


class Batch(NamedTuple):
    step: int | None = None
    # Every step that has completions.
    steps: tuple[int, ...] = ()
    reward_names: tuple[str, ...] = ()
    groups: tuple[Group, ...] = ()
    # Why there is nothing to show.
    problem: str | None = None


class Completions:
    """Reads one step's completions at a time, when asked."""

    def __init__(self, run_path: Path) -> None:
        folder = run_folder_of(run_path)
        self._folder = folder.parent if os.path.isfile(folder) else folder
        self._lines = self._folder / "completions.jsonl"
        self._offsets: dict[int, int] = {}
        self._indexed = (0, 0)

    def at(self, wanted: int | None) -> Batch:
        """The batch of a step, or else the nearest before it; with None, the latest."""
        path, steps, step = self._lines, [], None
        try:
            files = self._parquet_files()
            steps = sorted(files or self._index_lines())
            if not steps:
                return Batch(problem=_NONE_LOGGED)
            step = steps[-1 if wanted is None else max(bisect_right(steps, wanted) - 1, 0)]
            path = files.get(step, path)
            columns = _read_parquet(path) if files else self._read_line(step)
            return Batch(step, tuple(steps), *_grouped(columns))
        except ImportError:
            problem = f"TRL's Parquet files need pyarrow:\n{how_to_install('pyarrow')}"
        except OSError as error:
            problem = f"{path}: {error.strerror or 'not readable as Parquet'}"
        except (ValueError, KeyError, TypeError, RecursionError):
            problem = f"{path}: half-written, or not a table of prompts and completions"
        return Batch(step, tuple(steps), problem=problem)

    def _parquet_files(self) -> dict[int, Path]:
        folder = self._folder / "completions"
        matches = map(_PARQUET_NAME.fullmatch, os.listdir(folder) if folder.is_dir() else ())
        return {int(match[1]): folder / match[0] for match in matches if match}

    def _index_lines(self) -> dict[int, int]:
        if not self._lines.is_file():
            return {}
        with self._lines.open("rb") as file:
            status = os.fstat(file.fileno())
            inode, offset = self._indexed
            if inode != status.st_ino or offset > status.st_size:
                self._offsets, offset = {}, 0
            file.seek(offset)
            for line in file:
                if not line.rstrip().endswith(b"}"):
                    if not line.endswith(b"\n"):
                        break
                elif match := _LINE_STEP.search(line):
                    self._offsets[int(match[1])] = offset
                offset += len(line)
            self._indexed = (status.st_ino, offset)
        return self._offsets

    def _read_line(self, step: int) -> Any:
        with self._lines.open("rb") as file:
            file.seek(self._offsets[step])
            return json.loads(file.readline())


def _read_parquet(path: Path) -> Any:
    from pyarrow import parquet

    with path.open("rb") as file:
        return parquet.ParquetFile(file).read(use_threads=False).to_pydict()


def _grouped(columns: Mapping[str, Sequence[Any]]) -> tuple[tuple[str, ...], tuple[Group, ...]]:
    prompts, texts = columns["prompt"], columns["completion"]
    names = tuple(
        name
        for name, values in columns.items()
        if name not in _NOT_REWARDS
        and isinstance(values, list)
        and all(value is None or isinstance(value, (int, float)) for value in values)
    )
    advantages = next((columns[name] for name in _ADVANTAGE_COLUMNS if name in columns), ())

    def number(values: Sequence[Any], row: int) -> float | None:
        value = as_number(values[row]) if row < len(values) else None
        return None if value is None or math.isnan(value) else value

    def completion(row: int) -> Completion:
        rewards = tuple(number(columns[name], row) for name in names)
        return Completion(_as_text(texts[row]), rewards, number(advantages, row))

    # Nothing marks a group but that its rows are adjacent and share a prompt.
    rows = groupby(range(min(len(prompts), len(texts))), key=lambda row: _as_text(prompts[row]))
    return names, tuple(Group(prompt, tuple(map(completion, group))) for prompt, group in rows)


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(_as_text, value))
    if isinstance(value, dict) and "content" in value:
        return f"{value.get('role', '')}: {_as_text(value['content'])}"
    return "" if value is None else str(value)

"""W&B's local folder: its runs, their attempts, and the folder that each run saves to."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.sources.find.outputs import OutputIndex
from rlwatch_tui.sources.formats.labels import labelled_record
from rlwatch_tui.sources.formats.wandb_records import (
    itemised_history,
    record_class,
    records_in,
    settings_in,
    text_of,
)
from rlwatch_tui.store.settings import flatten_settings, output_folders
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.keys import is_known, is_training

# The most runs whose settings are read, which takes a read of each one's file.
MOST_WANDB_RUNS = 500
# Captures the start time and the run's id.
_RUN_FOLDER = pattern(r"(?:offline-)?run-(\d{8}_\d{6})-(.+)")
_HEAD_BYTES = 512 * 1024
# By then a run has logged its settings, or never will.
_SETTLED_SECONDS = 24 * 3600

# The files of one run, oldest first: a resume starts a new one.
Attempts = list[Path]


class Head(NamedTuple):
    """What the first records of a `.wandb` file say."""

    name: str = ""
    # The folders that its settings say it saves to.
    outputs: tuple[str, ...] = ()
    # The step and the known keys of its first training row.
    first_step: int = 0
    first_keys: frozenset[str] = frozenset()
    # Reading the file again would tell nothing new.
    is_final: bool = False
    # The file's size when it was read.
    size: int = -1


# Kept, since a `wandb` folder can hold hundreds of runs.
_heads: dict[Path, Head] = {}


class WandbFolder:
    def __init__(self, path: Path, names: Iterable[str]) -> None:
        self.path = path
        self._by_id: dict[str, Attempts] = {}
        matches = filter(None, map(_RUN_FOLDER.fullmatch, names))
        for match in sorted(matches, key=lambda match: (match[1], match[2])):
            file = path / match[0] / f"run-{match[2]}.wandb"
            self._by_id.setdefault(match[2], []).append(file)
        newest = sorted(self._by_id, key=lambda run_id: _start_of(self._by_id[run_id][-1]))
        kept = set(newest[-MOST_WANDB_RUNS:])
        # Oldest first.
        self.runs = [attempts for run_id, attempts in self._by_id.items() if run_id in kept]
        self.has_more_runs = len(self._by_id) > len(self.runs)
        self._index = OutputIndex[int]()
        # The runs whose settings may still change.
        self._unsettled = set(range(len(self.runs)))

    def attempts_of(self, run_folder: str) -> Attempts:
        match = _RUN_FOLDER.fullmatch(run_folder)
        return self._by_id.get(match[2], []) if match else []

    def runs_that_may_name(self, folder: Path) -> list[Attempts]:
        for number in self._unsettled.copy():
            heads = list(map(head_of, self.runs[number]))
            for head in heads:
                self._index.add(number, head.outputs, self.path.parent)
            if all(head.is_final for head in heads):
                self._unsettled.discard(number)
        return [self.runs[number] for number in sorted(self._index.find(folder))]


def wandb_folder(path: Path) -> WandbFolder:
    try:
        return _wandb_folder(path, os.stat(path).st_mtime_ns)
    except OSError:
        return WandbFolder(path, ())


@lru_cache(maxsize=32)
def _wandb_folder(path: Path, _modified: int) -> WandbFolder:
    """`_modified` is only part of the cache's key."""
    return WandbFolder(path, os.listdir(path))


def is_run_folder_name(name: str) -> bool:
    return bool(_RUN_FOLDER.fullmatch(name))


def _start_of(file: Path) -> str:
    return file.parent.name.removeprefix("offline-")


def by_fresh_start(runs: Iterable[Attempts]) -> list[list[Attempts]]:
    """Runs that save to one folder, each with the later ones that resume it or log other keys."""
    groups: list[list[Attempts]] = []
    opening = Head()
    for attempts in runs:
        head = head_of(attempts[0])
        begins_again = head.first_step <= max(opening.first_step, 1)
        if not groups or (begins_again and head.first_keys & opening.first_keys):
            groups.append([])
            opening = head
        elif not opening.first_keys:
            opening = head
        groups[-1].append(attempts)
    return groups


def head_of(file: Path) -> Head:
    head = _heads.get(file, Head())
    if head.is_final:
        return head
    with suppress(OSError):
        status = file.stat()
        if status.st_size != head.size and file.is_file():
            with file.open("rb") as opened:
                data = opened.read(_HEAD_BYTES)
            is_old = time.time() - status.st_mtime > _SETTLED_SECONDS
            head = _read_head(data, is_final=is_old or len(data) == _HEAD_BYTES)
            head = head._replace(size=status.st_size)
            _heads[file] = head
    return head


def _read_head(data: bytes, is_final: bool) -> Head:
    head = Head(is_final=is_final)
    settings = {}
    # Damage is reported by the reader, if the run turns out to be wanted.
    with suppress(Exception):
        for raw, _ in records_in(data, 0):
            record = record_class().FromString(raw)
            if record.run.name:
                head = head._replace(name=text_of(record.run.name))
            settings.update(settings_in(record.run.config) | settings_in(record.config))
            if record.HasField("history") and not head.first_keys:
                first = labelled_record(itemised_history(raw))
                keys = frozenset(key for key in first.row if is_known(key) and is_training(key))
                head = head._replace(first_step=first.step or 0, first_keys=keys)
            if record.HasField("exit") or (head.first_keys and "output_dir" in settings):
                head = head._replace(is_final=True)
                break
    return head._replace(outputs=tuple(output_folders(flatten_settings(settings))))

"""Finding a run in W&B's local folder or trackio's databases, which lie outside its own folder.

A tracker records the run's settings, and one of those names the folder that the run saves to.
"""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.sources.formats.trackio_database import BusyError, Stamps, runs_of, stamps_of
from rlwatch_tui.sources.formats.wandb_records import record_class, records_in, settings_in, text_of
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.store.settings import flatten_settings, output_folders
from rlwatch_tui.text.patterns import pattern

WANDB_FOLDER = "wandb"
WANDB_SUFFIX = ".wandb"
# Captures the start time and the run's id.
_RUN_FOLDER = pattern(r"(?:offline-)?run-(\d{8}_\d{6})-(.+)")
_HEAD_BYTES = 512 * 1024
_MAX_LEVELS_UP = 4
_MAX_RUNS = 500
_MAX_ATTEMPTS = 20
# By then a run has logged its settings, or never will.
_SETTLED_SECONDS = 24 * 3600


class _Head(NamedTuple):
    """What the first records of a `.wandb` file say."""

    name: str = ""
    # The folders that its settings say it saves to.
    outputs: tuple[str, ...] = ()
    # Reading the file again would tell nothing new.
    is_final: bool = False
    # The file's size when it was read.
    size: int = -1


# Kept, since a `wandb` folder can hold hundreds of runs.
_heads: dict[Path, _Head] = {}
# For each trackio database, its stamps when it was read and each run's output folders.
_trackio_projects: dict[Path, tuple[Stamps, Mapping[str, list[str]]]] = {}


def is_wandb_run(folder: Path) -> bool:
    return bool(_RUN_FOLDER.fullmatch(os.path.basename(os.path.realpath(folder))))


def wandb_attempts(wandb: Path) -> list[list[Path]]:
    """For each run in a `wandb` folder, oldest first, its files: a resume starts a new one."""
    try:
        return _wandb_attempts(wandb, os.stat(wandb).st_mtime_ns)
    except OSError:
        return []


@lru_cache(maxsize=32)
def _wandb_attempts(wandb: Path, _modified: int) -> list[list[Path]]:
    """`_modified` is only part of the cache's key."""
    matches = [match for match in map(_RUN_FOLDER.fullmatch, os.listdir(wandb)) if match]
    matches.sort(key=lambda match: match[1])
    files_by_run: dict[str, list[Path]] = {}
    for match in matches[-_MAX_RUNS:]:
        run_id = match[2]
        file = wandb / match[0] / f"run-{run_id}{WANDB_SUFFIX}"
        files_by_run.setdefault(run_id, []).append(file)
    return list(files_by_run.values())


def wandb_files(run_folder: Path) -> list[Path]:
    """The files of every attempt of the run that one of W&B's run folders belongs to."""
    real = Path(os.path.realpath(run_folder))
    for attempts in wandb_attempts(real.parent):
        if any(file.parent == real for file in attempts):
            return [file for file in attempts if os.path.exists(file)]
    return []


def display_name(path: Path) -> str:
    """The name that W&B shows for a run's folder. Empty for any other path."""
    if is_wandb_run(path) and (files := wandb_files(path)):
        return _head(files[0]).name
    return ""


def output_folder_of(attempts: list[Path]) -> Path | None:
    """The folder that a W&B run saves to, if it says so and the folder is there."""
    file = attempts[-1]
    # The file is `STARTED_IN/wandb/RUN/run-ID.wandb`.
    started_in = file.parents[2] if len(file.parents) > 2 else Path("..")
    for output in _head(file).outputs:
        if os.path.isdir(started_in / output):
            return started_in / output
    return None


def tracked_logs(folder: Path, is_run: bool) -> dict[Path, bool]:
    """The trackers' logs of the run that saves to a folder, each with whether that is a guess."""
    real = Path(os.path.realpath(folder))
    found = [*_in_wandb(real, is_run), *_in_trackio(real)]
    return dict(found[-_MAX_ATTEMPTS:])


def _in_wandb(folder: Path, is_run: bool) -> Iterator[tuple[Path, bool]]:
    places = [folder, *folder.parents[:_MAX_LEVELS_UP]]
    with suppress(OSError):
        places.append(Path.cwd())
    # W&B makes its folder where the script was started, unless it is told otherwise.
    configured = None
    if os.environ.get("WANDB_DIR"):
        configured = Path(os.environ["WANDB_DIR"])
        places.append(configured)
    for place in dict.fromkeys(places):
        for attempts in wandb_attempts(place / WANDB_FOLDER):
            outputs = [output for file in attempts for output in _head(file).outputs]
            if any(_resolved(place, output) == str(folder) for output in outputs):
                is_doubtful = False
            elif place in (folder, configured) and _any_may_name(outputs, folder):
                is_doubtful = place != folder
            elif place == folder and is_run and not output_folder_of(attempts):
                is_doubtful = True
            else:
                continue
            for file in attempts:
                yield file, is_doubtful


def _in_trackio(folder: Path) -> Iterator[tuple[Path, bool]]:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    hf_home = os.environ.get("HF_HOME") or os.path.join(cache, "huggingface")
    home = Path(os.environ.get("TRACKIO_DIR") or os.path.join(hf_home, "trackio"))
    with suppress(OSError):
        for name in sorted(name for name in os.listdir(home) if name.endswith(".db")):
            for run, outputs in _trackio_outputs(home / name).items():
                absolute = filter(os.path.isabs, outputs)
                if any(_resolved(home, output) == str(folder) for output in absolute):
                    yield home / name / run, False
                elif _any_may_name(outputs, folder):
                    yield home / name / run, True


def _trackio_outputs(database: Path) -> Mapping[str, list[str]]:
    """Each run's output folders. While the database cannot be read, the last answer stands."""
    known_stamps, outputs = _trackio_projects.get(database, (None, {}))
    with suppress(OSError, BusyError):
        stamps = stamps_of(database)
        if stamps != known_stamps:
            with suppress(BadInputError):
                outputs = {
                    name: output_folders(flatten_settings(run.settings))
                    for name, run in runs_of(database).items()
                }
            _trackio_projects[database] = (stamps, outputs)
    return outputs


@lru_cache(maxsize=4096)
def _resolved(place: Path, output: str) -> str:
    return os.path.realpath(place / output)


def _any_may_name(outputs: list[str], folder: Path) -> bool:
    """Whether a relative path could mean this folder, given that its start is unknown."""
    for output in outputs:
        parts = tuple(part for part in Path(output).parts if part != "..")
        if parts and not os.path.isabs(output) and folder.parts[-len(parts) :] == parts:
            return True
    return False


def _head(file: Path) -> _Head:
    head = _heads.get(file, _Head())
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


def _read_head(data: bytes, is_final: bool) -> _Head:
    name = ""
    settings = {}
    # Damage is reported by the reader, if the run turns out to be wanted.
    with suppress(Exception):
        for raw, _ in records_in(data, 0):
            record = record_class().FromString(raw)
            name = text_of(record.run.name) or name
            settings.update(settings_in(record.run.config) | settings_in(record.config))
            if record.HasField("exit") or (record.HasField("history") and "output_dir" in settings):
                is_final = True
                break
    return _Head(name, tuple(output_folders(flatten_settings(settings))), is_final)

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

from rlwatch_tui.sources.formats.trackio_database import BusyError, runs_of, stamps_of
from rlwatch_tui.sources.formats.wandb_records import record_class, records_in, settings_in, text_of
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.store.settings import flatten_settings, output_folders
from rlwatch_tui.text.patterns import pattern

WANDB_FOLDER, WANDB_SUFFIX = "wandb", ".wandb"
_RUN_FOLDER = pattern(r"(?:offline-)?run-(\d{8}_\d{6})-(.+)")
_HEAD_BYTES = 512 * 1024
_MOST_LEVELS_UP = 4
_MOST_RUNS = 500
_MOST_ATTEMPTS = 20
# By then a run has logged its settings, or never will.
_SETTLED_SECONDS = 24 * 3600


class _Head(NamedTuple):
    name: str = ""
    outputs: tuple[str, ...] = ()
    is_final: bool = False
    size: int = -1


_heads: dict[Path, _Head] = {}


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
    runs: dict[str, list[Path]] = {}
    matches = filter(None, map(_RUN_FOLDER.fullmatch, os.listdir(wandb)))
    for match in sorted(matches, key=lambda match: match[1])[-_MOST_RUNS:]:
        runs.setdefault(match[2], []).append(wandb / match[0] / f"run-{match[2]}{WANDB_SUFFIX}")
    return list(runs.values())


def wandb_files(run_folder: Path) -> list[Path]:
    """The files of every attempt of the run that one of W&B's run folders belongs to."""
    real = Path(os.path.realpath(run_folder))
    attempts = (each for each in wandb_attempts(real.parent) if real in (f.parent for f in each))
    return [file for file in next(attempts, []) if os.path.exists(file)]


def display_name(path: Path) -> str:
    files = wandb_files(path) if is_wandb_run(path) else []
    return _head(files[0]).name if files else ""


def output_folder_of(attempts: list[Path]) -> Path | None:
    """The folder that a W&B run saves to, if it says so and the folder is there."""
    started_in = attempts[-1].parents[2] if len(attempts[-1].parents) > 2 else Path("..")
    named = (started_in / output for output in _head(attempts[-1]).outputs)
    return next(filter(os.path.isdir, named), None)


def tracked_logs(folder: Path, is_run: bool) -> dict[Path, bool]:
    """The trackers' logs of the run that saves to a folder, and whether each is in doubt."""
    real = Path(os.path.realpath(folder))
    found = [*_in_wandb(real, is_run), *_in_trackio(real)]
    return dict(found[-_MOST_ATTEMPTS:])


def _in_wandb(folder: Path, is_run: bool) -> Iterator[tuple[Path, bool]]:
    places = [folder, *folder.parents[:_MOST_LEVELS_UP]]
    with suppress(OSError):
        places.append(Path.cwd())
    elsewhere = [Path(os.environ["WANDB_DIR"])] if os.environ.get("WANDB_DIR") else []
    for place in dict.fromkeys((*places, *elsewhere)):
        for attempts in wandb_attempts(place / WANDB_FOLDER):
            outputs = [output for file in attempts for output in _head(file).outputs]
            # W&B makes its folder where the script was started, unless it is told otherwise.
            if any(_resolved(place, output) == str(folder) for output in outputs):
                yield from ((file, False) for file in attempts)
            elif place in (folder, *elsewhere) and any(_may_be(folder, each) for each in outputs):
                yield from ((file, place != folder) for file in attempts)
            elif place == folder and is_run and not output_folder_of(attempts):
                yield from ((file, True) for file in attempts)


def _in_trackio(folder: Path) -> Iterator[tuple[Path, bool]]:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    models = os.environ.get("HF_HOME") or os.path.join(cache, "huggingface")
    home = Path(os.environ.get("TRACKIO_DIR") or os.path.join(models, "trackio"))
    with suppress(OSError):
        for name in sorted(name for name in os.listdir(home) if name.endswith(".db")):
            for run, outputs in _trackio_outputs(home / name).items():
                if any(os.path.isabs(o) and _resolved(home, o) == str(folder) for o in outputs):
                    yield home / name / run, False
                elif any(_may_be(folder, output) for output in outputs):
                    yield home / name / run, True


_projects: dict[Path, tuple[object, Mapping[str, list[str]]]] = {}


def _trackio_outputs(database: Path) -> Mapping[str, list[str]]:
    known, outputs = _projects.get(database, (None, {}))
    with suppress(OSError, BusyError):
        stamps = stamps_of(database)
        if stamps != known:
            with suppress(BadInputError):
                runs = runs_of(database).items()
                outputs = {name: output_folders(flatten_settings(run[1])) for name, run in runs}
            _projects[database] = (stamps, outputs)
    return outputs


@lru_cache(maxsize=4096)
def _resolved(place: Path, output: str) -> str:
    return os.path.realpath(place / output)


def _may_be(folder: Path, output: str) -> bool:
    """Whether a path that is relative to we know not where could be this folder."""
    parts = tuple(part for part in Path(output).parts if part != "..")
    return bool(parts) and not os.path.isabs(output) and folder.parts[-len(parts) :] == parts


def _head(file: Path) -> _Head:
    """What the first records say. It is kept, since a `wandb` folder can hold hundreds of runs."""
    head = _heads.get(file, _Head())
    with suppress(OSError):
        if not head.is_final and (status := file.stat()).st_size != head.size and file.is_file():
            with file.open("rb") as opened:
                data = opened.read(_HEAD_BYTES)
            settled = len(data) == _HEAD_BYTES or time.time() - status.st_mtime > _SETTLED_SECONDS
            head = _heads[file] = _read_head(data, settled)._replace(size=status.st_size)
    return head


def _read_head(data: bytes, is_final: bool) -> _Head:
    name, settings = "", {}
    # The reader tells of damage, if the run turns out to be wanted.
    with suppress(Exception):
        for raw, _ in records_in(data, 0):
            record = record_class().FromString(raw)
            name = text_of(record.run.name) or name
            settings.update(settings_in(record.run.config) | settings_in(record.config))
            if record.HasField("exit") or (record.HasField("history") and "output_dir" in settings):
                is_final = True
                break
    return _Head(name, tuple(output_folders(flatten_settings(settings))), is_final)

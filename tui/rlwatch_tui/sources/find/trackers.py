"""Finding a run in W&B's local folder or trackio's, which lie outside its own folder.

A tracker records the run's settings, and one of those names the folder that the run saves to.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.sources.find.outputs import OutputIndex, may_name, names
from rlwatch_tui.sources.find.wandb_folder import (
    MOST_WANDB_RUNS,
    Attempts,
    WandbFolder,
    by_fresh_start,
    head_of,
    is_run_folder_name,
    wandb_folder,
)
from rlwatch_tui.sources.formats.trackio_database import BusyError, runs_of, stamps_of
from rlwatch_tui.sources.formats.trackio_inbox import (
    INBOX_FOLDER,
    inbox_runs,
    is_writer_folder,
    run_of_writer,
)
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.store.settings import flatten_settings, output_folders
from rlwatch_tui.text.formatting import count

WANDB_FOLDER = "wandb"
# W&B writes to the second if that folder exists.
WANDB_FOLDERS = (WANDB_FOLDER, f".{WANDB_FOLDER}")
WANDB_SUFFIX = ".wandb"
_MAX_LEVELS_UP = 4
_MAX_ATTEMPTS = 20


class Tracked(NamedTuple):
    # The trackers' logs of a run, each with whether that is a guess.
    logs: dict[Path, bool]
    # On what was passed over.
    notices: list[str]


class _TrackioRuns(NamedTuple):
    """The runs of one database or inbox."""

    # What they were read from, to tell when they must be read again.
    version: object
    # Each one's path and output folders, oldest first.
    runs: list[tuple[Path, list[str]]]
    ids: frozenset[str]
    by_output: OutputIndex[int]


_trackio_runs: dict[Path, _TrackioRuns] = {}


def is_wandb_run(folder: Path) -> bool:
    return is_run_folder_name(os.path.basename(os.path.realpath(folder)))


def wandb_files(run_folder: Path) -> list[Path]:
    """The files of every attempt of the run that one of W&B's run folders belongs to."""
    real = Path(os.path.realpath(run_folder))
    return list(filter(os.path.exists, wandb_folder(real.parent).attempts_of(real.name)))


def inbox_writers(inbox: Path) -> list[Path]:
    """A folder for each run in trackio's inbox that its database does not list yet."""
    if os.path.basename(os.path.abspath(inbox)) != INBOX_FOLDER:
        return []
    runs = inbox_runs(Path(os.path.abspath(inbox))).values()
    waiting = (run for run in runs if run.id not in _in_database(run.database).ids)
    return [inbox / run.writers[0].name for run in waiting]


def display_name(path: Path) -> str:
    """The name that a tracker shows for a run's folder. Empty for any other path."""
    if is_wandb_run(path) and (files := wandb_files(path)):
        head = head_of(files[0])
        # An offline run has no name unless it was given one.
        run_id = files[0].stem.removeprefix("run-")
        return (
            head.name or next((Path(each).name for each in head.outputs), "") or f"wandb {run_id}"
        )
    if is_writer_folder(path) and (run := run_of_writer(path)):
        return run.name
    return ""


def output_folder_of(attempts: Attempts) -> Path | None:
    """The folder that a W&B run saves to, if it says so and the folder is there."""
    file = attempts[-1]
    # The file is `STARTED_IN/wandb/RUN/run-ID.wandb`.
    started_in = file.parents[2] if len(file.parents) > 2 else Path("..")
    for output in head_of(file).outputs:
        if os.path.isdir(started_in / output):
            return started_in / output
    return None


def tracked_logs(folder: Path, is_run: bool) -> Tracked:
    """The trackers' logs of the latest run that saves to a folder."""
    real = Path(os.path.realpath(folder))
    notices: list[str] = []
    found = [*_in_wandb(real, is_run, notices), *_in_trackio(real)]
    if len(found) > _MAX_ATTEMPTS:
        notices.append(f"read only the last {_MAX_ATTEMPTS} attempts that its tracker recorded")
    return Tracked(dict(found[-_MAX_ATTEMPTS:]), notices)


def _in_wandb(folder: Path, is_run: bool, notices: list[str]) -> Iterator[tuple[Path, bool]]:
    places = [folder, *folder.parents[:_MAX_LEVELS_UP]]
    with suppress(OSError):
        places.append(Path.cwd())
    # W&B makes its folder where the script was started, unless it is told otherwise.
    configured = None
    if os.environ.get("WANDB_DIR"):
        configured = Path(os.environ["WANDB_DIR"])
        places.append(configured)
    for place in dict.fromkeys(places):
        for name in WANDB_FOLDERS:
            wandb = wandb_folder(place / name)
            sure, doubtful = _runs_of_folder(wandb, folder, is_run, place == configured)
            *earlier, latest = by_fresh_start(sure) or [[]]
            if earlier:
                runs = count(len(earlier), "earlier W&B run")
                notices.append(f"left out {runs} that saved here; give {wandb.path} to see each")
            elif wandb.has_more_runs and not latest:
                notices.append(f"looked at only the newest {MOST_WANDB_RUNS} runs in {wandb.path}")
            yield from ((file, True) for attempts in doubtful for file in attempts)
            yield from ((file, False) for attempts in latest for file in attempts)


def _runs_of_folder(
    wandb: WandbFolder, folder: Path, is_run: bool, is_configured: bool
) -> tuple[list[Attempts], list[Attempts]]:
    """The runs that surely save to the folder, and those that may."""
    place = wandb.path.parent
    is_inside = place == folder
    sure = []
    doubtful = []
    for attempts in wandb.runs if is_inside else wandb.runs_that_may_name(folder):
        outputs = [output for file in attempts for output in head_of(file).outputs]
        if names(outputs, place, folder) or (is_inside and may_name(outputs, folder)):
            sure.append(attempts)
        elif is_inside:
            if is_run and not output_folder_of(attempts):
                doubtful.append(attempts)
        elif is_configured and may_name(outputs, folder):
            doubtful.append(attempts)
    return sure, doubtful


def _in_trackio(folder: Path) -> Iterator[tuple[Path, bool]]:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    hf_home = os.environ.get("HF_HOME") or os.path.join(cache, "huggingface")
    home = Path(os.path.abspath(os.environ.get("TRACKIO_DIR") or os.path.join(hf_home, "trackio")))
    try:
        databases = sorted(name for name in os.listdir(home) if name.endswith(".db"))
    except OSError:
        return
    stored = [_in_database(home / name) for name in databases]
    for known in (*stored, _in_inbox(home / INBOX_FOLDER, stored)):
        for number in sorted(known.by_output.find(folder)):
            path, outputs = known.runs[number]
            if names(filter(os.path.isabs, outputs), home, folder):
                yield path, False
            elif may_name(outputs, folder):
                yield path, True


def _in_database(database: Path) -> _TrackioRuns:
    """While the database cannot be read, the last answer stands."""
    known = _trackio_runs.get(database) or _indexed(None, {}, frozenset())
    with suppress(OSError, BusyError):
        stamps = stamps_of(database)
        if stamps != known.version:
            known = known._replace(version=stamps)
            with suppress(BadInputError):
                runs = runs_of(database)
                settings = {database / name: run.settings for name, run in runs.items()}
                known = _indexed(stamps, settings, frozenset(str(r.id) for r in runs.values()))
            _trackio_runs[database] = known
    return known


def _in_inbox(inbox: Path, stored: list[_TrackioRuns]) -> _TrackioRuns:
    """The runs that no database has yet. The reader of one that has reads the inbox too."""
    runs = inbox_runs(inbox)
    version = (runs, [known.ids for known in stored])
    known = _trackio_runs.get(inbox)
    if known is None or known.version != version:
        waiting = (run for run in runs.values() if not any(run.id in each.ids for each in stored))
        known = _indexed(version, {run.writers[0]: run.settings for run in waiting}, frozenset())
        _trackio_runs[inbox] = known
    return known


def _indexed(
    version: object, settings: Mapping[Path, Mapping[str, object]], ids: frozenset[str]
) -> _TrackioRuns:
    runs = [(path, output_folders(flatten_settings(each))) for path, each in settings.items()]
    index = OutputIndex[int]()
    for number, (path, outputs) in enumerate(runs):
        index.add(number, outputs, path.parent)
    return _TrackioRuns(version, runs, ids, index)

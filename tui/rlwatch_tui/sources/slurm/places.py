"""Where a Slurm job writes: its console, and its runs' folders."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from rlwatch_tui.sources.clocks import CLOCK_SLACK_SECONDS
from rlwatch_tui.sources.find.checkpoints import find_checkpoints
from rlwatch_tui.sources.find.logs import find_logs
from rlwatch_tui.sources.find.runs import find_runs, is_one_run
from rlwatch_tui.sources.formats.registry import is_trainer_file
from rlwatch_tui.sources.jobs.clues import date_of, folder_named, outputs_of
from rlwatch_tui.sources.slurm.commands import Record
from rlwatch_tui.sources.slurm.script import UNKNOWN, Launch

_PATTERN = re.compile(r"%(\d{0,2})([%AajJxuNnts])")
# What Slurm puts for the task of a job that is no array.
_NO_TASK = "4294967294"
_NAMED_IN_LOG = re.compile(
    r"""(?:output_dir|default_local_dir|save_checkpoint_path|checkpoint_dir)['"]?\s?[:=]\s?['"]?"""
    r"""([^\s'",)]{1,500})|[Ss]aving (?:model )?checkpoint to (\S{1,500})/checkpoint-\d"""
)
_HEAD_BYTES = 256 * 1024
_OUTPUT_NAMES = ("*{}*.out", "*{}*.err", "*{}*.log")


def consoles_of(record: Record) -> list[Path]:
    """The output first. They need not exist yet."""
    if not record.is_batch:
        return []
    paths = [record.folder / _expanded(pattern, record) for pattern in record.outputs]
    paths = [path for path in paths if str(path) != os.devnull]
    if record.outputs and (record.job.started is None or any(map(os.path.exists, paths))):
        return [Path(os.path.realpath(path)) for path in paths]
    # The accounting does not keep these names, but they nearly always hold the job's number.
    names = (name.format(glob.escape(record.job.id)) for name in _OUTPUT_NAMES)
    whole_number = re.compile(rf"(?<![\d]){re.escape(record.job.id)}(?![\d]|_\d)")
    found = (
        each for name in names for top in ("", "*/") for each in record.folder.glob(top + name)
    )
    numbered = [path for path in found if whole_number.search(path.name)]
    return [Path(os.path.realpath(path)) for path in numbered[:2] or paths]


def _expanded(pattern: str, record: Record) -> str:
    values = {
        **dict.fromkeys("jJ", record.number),
        **dict.fromkeys("nt", "0"),
        "%": "%",
        "A": record.array_number,
        "a": record.task or _NO_TASK,
        "x": record.job.name,
        "u": record.user,
        "N": record.first_node,
        "s": "batch",
    }

    def value(match: re.Match[str]) -> str:
        text = values[match[2]]
        return text.zfill(int(match[1] or 0)) if text.isdecimal() else text

    return _PATTERN.sub(value, pattern)


def named_in_script(launches: Sequence[Launch], record: Record) -> list[Path]:
    """One for each launch, or all that fit where the script leaves a part of the name open."""
    started = record.job.started or 0
    folders: list[Path] = []
    for launch in launches:
        for output in outputs_of(launch.command, launch.folder, started):
            if found := list(_folders(output, launch.folder, record)):
                folders += found
                break
    return list(dict.fromkeys(folders))


def _folders(output: str, cwd: Path, record: Record) -> Iterator[Path]:
    started = record.job.started or 0
    if UNKNOWN not in output:
        yield from folder_named(cwd / os.path.expanduser(output), started)
        return
    pattern = os.path.join(glob.escape(str(cwd)), glob.escape(output).replace(UNKNOWN, "*"))
    if output.strip(f"{UNKNOWN}/"):
        paths = (Path(os.path.realpath(path)) for path in glob.glob(pattern))
        yield from (path for path in paths if _was_written_by(path, record))


def named_in_log(console: Path, record: Record) -> list[Path]:
    """The model may write anything there, so only a run that the job may have written counts."""
    try:
        with console.open(errors="replace") as file:
            names = ["".join(match) for match in _NAMED_IN_LOG.findall(file.read(_HEAD_BYTES))]
    except OSError:
        return []
    started = record.job.started or 0
    folders = (each for name in set(names) for each in folder_named(record.folder / name, started))
    return sorted({folder for folder in folders if _was_written_by(folder, record)})


def written_nearby(folders: Iterable[Path], record: Record) -> list[Path]:
    """The runs under some folders that were written while the job ran."""
    runs = (run for folder in dict.fromkeys(folders) for run in find_runs(folder))
    paths = (Path(os.path.realpath(run)) for run in runs if is_one_run(run))
    return [path for path in dict.fromkeys(paths) if _was_written_by(path, record)]


def _was_written_by(folder: Path, record: Record) -> bool:
    dates = []
    with suppress(OSError):
        dates += [each.saved_at or 0 for each in find_checkpoints(folder)]
        logs = find_logs(folder, is_run=True).files
        dates += [date_of(log) for log in logs if is_trainer_file(log.name)]
    started = record.job.started
    ended = (record.job.ends or float("inf")) + CLOCK_SLACK_SECONDS
    return started is not None and any(started <= date <= ended for date in dates)

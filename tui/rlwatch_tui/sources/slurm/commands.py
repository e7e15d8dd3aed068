"""Slurm's own commands, with only such options and fields as it has had since 20.11."""

import os
import re
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.sources.clocks import steady_time
from rlwatch_tui.store.slurm import SlurmJob
from rlwatch_tui.text.formatting import plain, reason

_TIMEOUT_SECONDS = 20
_LATELY_SECONDS = 24 * 3600
# A name may hold any other separator, and even a newline.
_SEPARATOR = "\x1f"
# Some releases cut a field at 20 characters unless it is given a width.
_WIDTHS = {
    **dict.fromkeys(("JobID", "ArrayJobID", "ArrayTaskID", "State", "RestartCnt", "BatchFlag"), 32),
    **dict.fromkeys(("SubmitTime", "StartTime", "EndTime"), 32),
    **dict.fromkeys(("JobArrayID", "Name", "Reason", "NodeList", "BatchHost", "UserName"), 128),
    **dict.fromkeys(("WorkDir", "Command", "StdOut", "StdErr"), 1024),
}
_ACCOUNTED = ("JobID", "JobIDRaw", "JobName", "State", "Start", "End", "NodeList", "WorkDir")
_ID = re.compile(r"\d+(?:[_+]\d+|_\[[^\]]*\]?)?")
_NOTHING = ("N/A", "n/a", "None", "(null)", "None assigned")


class SlurmError(Exception):
    """The text names the command and the cause."""


class Record(NamedTuple):
    job: SlurmJob
    # The job's own number, which each task of an array has too.
    number: str
    folder: Path
    array_number: str = ""
    task: str = ""
    # False for an interactive allocation.
    is_batch: bool = True
    submitted: float | None = None
    # The script and its arguments, joined by spaces.
    command: str = ""
    # Where its output and its errors go, perhaps with `%j` and the like still in them.
    outputs: tuple[str, ...] = ()
    first_node: str = ""
    user: str = ""


def queue() -> list[Record]:
    """This user's jobs, with those that ended in the last few minutes."""
    asked_at = steady_time()
    fields = ",".join(f"{name}:{width}{_SEPARATOR}" for name, width in _WIDTHS.items())
    options = ("--noheader", "--all", "--states=all", f"--user={os.getuid()}", f"--Format={fields}")
    rows = _rows(_run("squeue", *options), tuple(_WIDTHS))
    return [_queued(row, asked_at) for row in rows if _ID.fullmatch(row["JobArrayID"])]


def accounted() -> list[Record]:
    """Those of the last day. It raises where there is no accounting."""
    asked_at = steady_time()
    since = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(time.time() - _LATELY_SECONDS))
    options = ["--noheader", "--allocations", "--parsable", f"--delimiter={_SEPARATOR}"]
    options += [f"--user={os.getuid()}", f"--starttime={since}", f"--format={','.join(_ACCOUNTED)}"]
    rows = _rows(_run("sacct", *options), _ACCOUNTED)
    return [_accounted(row, asked_at) for row in rows if _ID.fullmatch(row["JobID"])]


def batch_script(number: str) -> str:
    return _run("scontrol", "write", "batch_script", number, "-")


def cancel(job: SlurmJob) -> None:
    _run("scancel", job.id)


def _run(*command: str) -> str:
    # The user's defaults for these commands would change which jobs are meant, and the output.
    own = ("SQUEUE_", "SACCT_", "SCANCEL_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(own)}
    try:
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="surrogateescape",
            env={**environment, "SLURM_TIME_FORMAT": "%s"},
            timeout=_TIMEOUT_SECONDS,
            start_new_session=True,
            check=False,
        )
    except FileNotFoundError:
        raise SlurmError(f"there is no {command[0]} on this machine") from None
    except OSError as error:
        raise SlurmError(f"{command[0]}: {reason(error)}") from None
    except subprocess.TimeoutExpired:
        raise SlurmError(f"{command[0]} gave no answer in {_TIMEOUT_SECONDS} s") from None
    if result.returncode:
        last_line = result.stderr.strip().rpartition("\n")[2].removeprefix(f"{command[0]}: ")
        raise SlurmError(f"{command[0]} failed: {plain(last_line)[:200] or result.returncode}")
    return result.stdout


def _rows(text: str, names: tuple[str, ...]) -> list[dict[str, str]]:
    cells = ["" if (cell := each.strip()) in _NOTHING else cell for each in text.split(_SEPARATOR)]
    if len(cells) % len(names) != 1 or cells[-1]:
        raise SlurmError("its list of jobs is in a form that rlwatch does not know")
    starts = range(0, len(cells) - 1, len(names))
    return [dict(zip(names, cells[start:], strict=False)) for start in starts]


def _queued(row: dict[str, str], asked_at: float) -> Record:
    job = SlurmJob(
        id=row["JobArrayID"],
        name=plain(row["Name"]),
        state=plain(row["State"]),
        reason=plain(row["Reason"]),
        nodes=plain(row["NodeList"]),
        started=_time(row["StartTime"]),
        ends=_time(row["EndTime"]),
        restarts=int(_time(row["RestartCnt"]) or 0),
        asked_at=asked_at,
    )
    return Record(
        job,
        number=row["JobID"],
        folder=Path(row["WorkDir"]),
        array_number=row["ArrayJobID"],
        task=row["ArrayTaskID"],
        is_batch=row["BatchFlag"] != "0",
        submitted=_time(row["SubmitTime"]),
        command=row["Command"],
        outputs=tuple(dict.fromkeys(filter(None, (row["StdOut"], row["StdErr"])))),
        first_node=row["BatchHost"],
        user=row["UserName"],
    )


def _accounted(row: dict[str, str], asked_at: float) -> Record:
    job = SlurmJob(
        id=row["JobID"],
        name=plain(row["JobName"]),
        # As in "CANCELLED by 1000".
        state=plain(row["State"].partition(" ")[0]),
        nodes=plain(row["NodeList"]),
        started=_time(row["Start"]),
        ends=_time(row["End"]),
        asked_at=asked_at,
    )
    array_number, _, task = row["JobID"].partition("_")
    return Record(job, row["JobIDRaw"], Path(row["WorkDir"]), array_number, task)


def _time(text: str) -> float | None:
    return float(text) if text.isdecimal() else None

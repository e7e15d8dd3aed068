"""Sending SIGTERM to a job, and telling the other watchers on this machine that we did."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from rlwatch_tui.sources.jobs.processes import Process
from rlwatch_tui.sources.jobs.proof import Proof
from rlwatch_tui.text.formatting import listing

# A job that ends this long after the signal, as after a slow save, still ended because of it.
_LONGEST_ENDING_SECONDS = 600
_MOST_PIDS_NAMED = 3


class SignalledJob:
    """A `Stopping`. It never sends anything stronger than SIGTERM."""

    def __init__(self, proof: Proof) -> None:
        self._processes = proof.processes
        self._signalled_at: float | None = None

    @property
    def subject(self) -> str:
        return _named(self._processes)

    @property
    def deed(self) -> str:
        return f"sent SIGTERM to {self.subject}"

    def send(self) -> bool:
        """Returns whether any process got the signal."""
        # First, so that no watcher sees the end before it can see why.
        self._leave_note()
        self._signalled_at = time.monotonic()
        was_sent = False
        # Launchers come first, or one might start its ranks again.
        for process in self._processes:
            with suppress(psutil.Error):
                process.handle.terminate()
                was_sent = True
        if not was_sent:
            self.give_up()
        return was_sent

    def still_running(self) -> str | None:
        running = [process for process in self._processes if process.is_running]
        return _named(running) if running else None

    def give_up(self) -> None:
        self._signalled_at = None
        with suppress(OSError):
            _note_of(self._processes[0]).unlink()

    @property
    def explains_an_end(self) -> bool:
        at = self._signalled_at
        return at is not None and time.monotonic() - at < _LONGEST_ENDING_SECONDS

    def _leave_note(self) -> None:
        """It serves the runs that have no folder for a record, like one that is only in a pane."""
        note = _note_of(self._processes[0])
        with suppress(OSError):
            note.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            note.touch()
            for old in note.parent.iterdir():
                if not _is_recent(old):
                    old.unlink()


def _named(processes: Sequence[Process]) -> str:
    pids = [str(process.pid) for process in processes]
    if len(pids) > _MOST_PIDS_NAMED + 1:
        return f"PID {pids[0]} and {len(pids) - 1} others"
    return f"PID {listing(pids)}"


def was_signalled_by_a_watcher(root: Process) -> bool:
    return _is_recent(_note_of(root))


def _is_recent(note: Path) -> bool:
    try:
        return time.time() - note.stat().st_mtime < _LONGEST_ENDING_SECONDS
    except OSError:
        return False


def _note_of(root: Process) -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    since_boot = root.handle.create_time() - psutil.boot_time()
    name = f"{os.uname().nodename}-{root.pid}-{since_boot:.2f}"
    return Path(cache, "rlwatch", "signalled", name)

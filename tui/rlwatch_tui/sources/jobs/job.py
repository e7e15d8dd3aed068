"""One training job: a process, or a launcher with its ranks."""

import os
import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from rlwatch_tui.sources.clocks import steady_time
from rlwatch_tui.sources.find.trackers import WANDB_FOLDER, WANDB_SUFFIX
from rlwatch_tui.sources.formats.registry import is_trainer_file, may_be_log
from rlwatch_tui.sources.jobs import clues
from rlwatch_tui.sources.jobs.command_line import (
    host_kind,
    is_launcher,
    is_python,
    script_of,
    speaks_of_training,
)
from rlwatch_tui.sources.jobs.pane import PaneCopy, pane_of
from rlwatch_tui.sources.jobs.signs import uses_a_framework
from rlwatch_tui.sources.jobs.status import JobStatus
from rlwatch_tui.text.debug_log import debug
from rlwatch_tui.text.formatting import plain
from rlwatch_tui.text.secrets import masked

# A job opens its logs within this long. After that, it is looked at less often.
_STARTING_SECONDS, _LOOK_SECONDS = 600, 20
_MOST_PROCESSES = 64


class Job:
    def __init__(self, root: psutil.Process) -> None:
        self.root, self.pid = root, root.pid
        self.started, self.command, self.cwd = 0.0, [""], Path("/")
        with suppress(psutil.Error):
            self.started, self.command = root.create_time(), root.cmdline() or [""]
            self.cwd = Path(root.cwd())
        self.name = script_of(self.command)
        self._shown_command = plain(masked(shlex.join(self.command)))
        self.folder: Path | None = None
        # Whether the job itself names that folder, or has a file open in it.
        self.is_folder_certain = False
        # The files that its output goes to, and the other logs that it has open.
        self.consoles: list[Path] = []
        self.open_logs: list[Path] = []
        self.pane: PaneCopy | None = None
        self.ended_at: float | None = None
        self.was_terminated = False
        self._ranks = [root]
        self._terminal: str | None = None
        self._uses_a_framework = False
        self._looked_at = self._searched_at = -float("inf")
        self._has_looked_for_pane = False
        self._written_when_copied = 0

    @property
    def likelihood(self) -> int:
        """0 for a process that shows no sign of training."""
        is_trainer = any(is_trainer_file(log.name) for log in self.open_logs)
        speaks = speaks_of_training(self.command)
        return 2 * is_trainer + speaks + (self._uses_a_framework and not host_kind(self.command))

    @property
    def is_surely_training(self) -> bool:
        """Any other job is shown only once a log of its has rows."""
        return self.likelihood > 1

    def is_part_of(self, other: "Job") -> bool:
        """Of a script and a program that it starts, the likelier is the job, else the script."""
        with suppress(psutil.Error):
            if other.root in self.root.parents():
                return other.likelihood >= self.likelihood and not self._writes_apart_from(other)
            if self.root in other.root.parents():
                return other.likelihood > self.likelihood
        return False

    def _writes_apart_from(self, other: "Job") -> bool:
        return self.is_folder_certain and self.folder != other.folder

    def is_alive(self) -> bool:
        """Ranks can outlive their launcher. psutil tells a reused PID by its time of birth."""
        processes = (self.root, *(self._ranks if is_launcher(self.command) else ()))
        if self.ended_at is None and not any(map(_is_running, processes)):
            if self.pane:
                self.pane.copy()
            self.ended_at = steady_time()
        return self.ended_at is None

    def processes(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            return [self.root, *self.root.children(recursive=True)][:_MOST_PROCESSES]
        return []

    def look_around(self, ranks: Sequence[psutil.Process]) -> None:
        self._ranks, now = list(ranks), time.monotonic()
        is_starting = time.time() - self.started < _STARTING_SECONDS and not self.is_folder_certain
        if now - self._looked_at < _LOOK_SECONDS and not is_starting:
            return
        self._looked_at = now
        self._uses_a_framework |= any(uses_a_framework(rank.pid) for rank in ranks[:3])
        with suppress(psutil.Error):
            outputs = clues.outputs_of(self.root)
            self.consoles = [Path(each) for each in outputs if os.path.isfile(each)]
            self._terminal = next((each for each in outputs if each.startswith("/dev/pts/")), None)
        # W&B's file is written by a helper process.
        writers = (
            self.processes()
            if self._uses_a_framework or speaks_of_training(self.command)
            else ranks
        )
        self.open_logs = [
            Path(name)
            for process in writers
            for number, name in clues.descriptors(process.pid).items()
            if number > 2 and name.startswith("/") and may_be_log(os.path.basename(name))
            if clues.is_written(process.pid, number) and os.path.isfile(name)
        ]
        trainers = [log for log in self.open_logs if is_trainer_file(log.name)]
        trainers.sort(key=lambda log: log.suffix == WANDB_SUFFIX)
        named = clues.named_folders(self.command, self.cwd, self.started)
        opened = [clues.folder_of(log) for log in trainers]
        own = [folder for folder in opened if folder.parent.name != WANDB_FOLDER]
        folder = next((each for each in named if not own or each in own), None)
        if folder := folder or next(iter(opened), None):
            self.folder, self.is_folder_certain = folder, True

    def look_for_folder(self, others: Sequence["Job"]) -> None:
        """A script may set its folder itself. Then a save since it began tells, if it is alone."""
        rivals = [
            other for other in others if other.cwd == self.cwd and not other.is_folder_certain
        ]
        if self.folder or rivals or time.monotonic() - self._searched_at < _LOOK_SECONDS:
            return
        self._searched_at = time.monotonic()
        saved = set(clues.saved_to_since(self.cwd, self.started))
        saved -= {other.folder for other in others}
        self.folder = saved.pop() if len(saved) == 1 else None

    def copy_pane(self) -> None:
        """Copy what it has printed, if it prints to a tmux pane and to no file."""
        if not self._has_looked_for_pane:
            self._has_looked_for_pane = True
            debug("job %d: %s; folder %s", self.pid, self._shown_command, self.folder)
            if self._terminal and not self.consoles and (pane := pane_of(self._terminal)):
                self.pane = PaneCopy(pane, self.name)
        if self.pane:
            # Asking tmux costs a process, so that waits until the job has written something.
            written = self._characters_written()
            if written != self._written_when_copied or not written:
                self._written_when_copied = written
                self.pane.copy()

    def _characters_written(self) -> int:
        try:
            return sum(rank.io_counters().write_chars for rank in self._ranks[:_MOST_PROCESSES])
        except (psutil.Error, AttributeError):
            return 0

    @property
    def logs(self) -> list[Path]:
        return [*self.consoles, *([self.pane.path] if self.pane else [])]

    def status(self, is_certain: bool = True) -> JobStatus:
        """`is_certain` is false if the run that it is shown with may be another job's."""
        places = []
        if self.folder:
            places.append(f"its output folder, {self.folder}")
        places += map(str, self.consoles)
        if self.pane:
            places.append(f"tmux pane {self.pane.pane.name}")
        places.append("its open files")
        return JobStatus(
            pid=self.pid,
            started=self.started,
            command=self._shown_command,
            ended_at=self.ended_at,
            places=tuple(places),
            logs=tuple(self.logs),
            refusal=self._refusal(is_certain),
            was_signalled=self.was_terminated,
        )

    def _refusal(self, is_certain: bool) -> str | None:
        if kind := host_kind(self.command):
            return f"PID {self.pid} is {kind}"
        if not is_python(self.command):
            return f"PID {self.pid} is no Python program"
        if not is_certain:
            return f"it is not certain that PID {self.pid} is its job"
        return None

    def terminate(self) -> str | None:
        """Sends SIGTERM, and returns why it did not, if so."""
        try:
            if self.root.cmdline() != self.command:
                return f"PID {self.pid} has become another program"
            self.was_terminated = True
            self.root.terminate()
        except psutil.Error:
            self.was_terminated = False
            return f"PID {self.pid} has ended, or may not be signalled"
        return None


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False

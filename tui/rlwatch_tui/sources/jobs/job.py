"""One training job, a process or a launcher with its ranks, and the clues to where it writes."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from rlwatch_tui.sources.clocks import steady_time
from rlwatch_tui.sources.find.trackers import WANDB_FOLDER, WANDB_SUFFIX
from rlwatch_tui.sources.formats.registry import is_trainer_file, may_be_log
from rlwatch_tui.sources.jobs import clues, proc
from rlwatch_tui.sources.jobs.command_line import (
    host_kind,
    script_of,
    script_of_shell,
    shown_command,
    speaks_of_training,
)
from rlwatch_tui.sources.jobs.pane import PaneCopy, pane_of
from rlwatch_tui.sources.jobs.processes import Process, ProcessTable
from rlwatch_tui.text.debug_log import debug

# A job opens its logs within this long. After that, it is looked at less often.
_STARTING_SECONDS = 600
_LOOK_SECONDS = 20


class Job:
    def __init__(self, root: Process, table: ProcessTable) -> None:
        self.root = root
        self.pid = root.pid
        self.started = root.started
        self.name = script_of(root.command)
        self.cwd = Path("/")
        with suppress(psutil.Error):
            self.cwd = Path(root.handle.cwd())
        # Its ranks and launchers.
        self.members = [root]
        self.folder: Path | None = None
        # Whether the job itself names that folder, or has a file open in it.
        self.names_its_folder = False
        # The files that its output goes to, and the other logs that it has open.
        self.consoles: list[Path] = []
        self.open_logs: list[Path] = []
        self.terminal: str | None = None
        self.pane: PaneCopy | None = None
        # The PID of an unrelated process that prints, or has printed, to the same console.
        self.shares_console_with: int | None = None
        self.ended_at: float | None = None
        self._table = table
        self._uses_a_framework = False
        self._looked_at = -float("inf")
        self._searched_at = -float("inf")
        self._has_looked_for_pane = False
        self._written_when_copied: int | None = None

    @property
    def likelihood(self) -> int:
        """0 for a process that shows no sign of training."""
        points = 0
        if any(is_trainer_file(log.name) for log in self.open_logs):
            points += 2
        if any(map(speaks_of_training, self._commands)):
            points += 1
        if self._uses_a_framework and not host_kind(self.root.command):
            points += 1
        return points

    @property
    def is_surely_training(self) -> bool:
        """Any other job is shown only once a log of its has rows."""
        return self.likelihood > 1

    @property
    def logs(self) -> list[Path]:
        return [*self.consoles, self.pane.path] if self.pane else self.consoles

    def is_part_of(self, other: "Job") -> bool:
        """Of a script and a program that it starts, the likelier is the job, else the script."""
        if other.root in self._table.ancestors(self.root):
            writes_apart = self.names_its_folder and self.folder != other.folder
            return other.likelihood >= self.likelihood and not writes_apart
        if self.root in self._table.ancestors(other.root):
            return other.likelihood > self.likelihood
        return False

    def is_alive(self) -> bool:
        """Ranks can outlive their launcher."""
        if self.ended_at is None and not any(member.is_running for member in self.members):
            self.ended_at = steady_time()
        return self.ended_at is None

    def processes(self) -> list[psutil.Process]:
        """All that use the machine on its behalf."""
        found = dict.fromkeys(member.handle for member in self.members)
        pids = {member.pid for member in self.members}
        for member in self.members:
            with suppress(psutil.Error):
                if member.parent_pid not in pids:
                    found.update(dict.fromkeys(member.handle.children(recursive=True)))
        return list(found)

    def look_around(self, members: Sequence[Process], afresh: bool = False) -> None:
        """`members` begin with the root, as it is now."""
        self.members = list(members)
        self.root = members[0]
        self._look_at_console()
        now = time.monotonic()
        is_starting = time.time() - self.started < _STARTING_SECONDS and not self.names_its_folder
        if now - self._looked_at > _LOOK_SECONDS or is_starting or afresh:
            self._looked_at = now
            self._uses_a_framework |= any(proc.uses_a_framework(each.pid) for each in members[:3])
            self._look_at_open_logs()
            self._choose_folder()

    def look_for_folder(self, others: Sequence["Job"]) -> None:
        """A script may set its folder itself. Then a save since it began tells, if it is alone."""
        has_rival = any(other.cwd == self.cwd and not other.names_its_folder for other in others)
        if self.folder or has_rival or time.monotonic() - self._searched_at < _LOOK_SECONDS:
            return
        self._searched_at = time.monotonic()
        saved = set(clues.saved_to_since(self.cwd, self.started))
        saved -= {other.folder for other in others}
        self.folder = saved.pop() if len(saved) == 1 else None

    def copy_pane(self) -> bool:
        """Copy what it has printed, if it prints to a tmux pane. Returns whether tmux was asked."""
        if not self._has_looked_for_pane:
            self._has_looked_for_pane = True
            self._open_pane()
        if self.pane is None:
            return False
        # Asking tmux costs a process, so that waits until the job has written something.
        written = _bytes_written([member.pid for member in self.members])
        if written is not None and written == self._written_when_copied:
            return False
        self._written_when_copied = written
        self.pane.copy()
        return True

    @property
    def _commands(self) -> list[tuple[str, ...]]:
        """A launcher may be told in a file what its ranks are told in their arguments."""
        return list(dict.fromkeys(member.command for member in self.members))

    def _open_pane(self) -> None:
        debug("job %d: %s; folder %s", self.pid, shown_command(self.root.command), self.folder)
        if self.terminal and not self.consoles and (pane := pane_of(self.terminal)):
            above = self._table.ancestors(self.root)
            wrappers = [each for each in above if proc.target_of(each.pid, 1) == self.terminal]
            scripts = [script for each in wrappers if (script := script_of_shell(each.command))]
            pids = [process.pid for process in self.processes()]
            self.pane = PaneCopy(pane, self.name, scripts, lambda: _bytes_written(pids))

    def _look_at_console(self) -> None:
        table = self._table
        outputs = {each.path for member in self.members for each in table.consoles(member)}
        own = list(dict.fromkeys(each.path for each in table.consoles(self.root)))
        if own:
            self.consoles = [Path(path) for path in own if os.path.isfile(path)]
            self.terminal = next((path for path in own if path.startswith("/dev/pts/")), None)
        outputs &= set(map(str, self.consoles)) or {self.terminal}
        if not outputs or self.shares_console_with:
            return
        family = {*self.members, *table.ancestors(self.root)}
        for process in table.trainers:
            is_related = process in family or not set(self.members).isdisjoint(
                table.ancestors(process)
            )
            if not is_related and any(each.path in outputs for each in table.consoles(process)):
                self.shares_console_with = process.pid

    def _look_at_open_logs(self) -> None:
        table = self._table
        helpers = [each for each in table.helpers if table.owner_of(each) in self.members]
        paths = (each.path for p in (*self.members, *helpers) for each in table.files_written(p))
        logs = (Path(path) for path in dict.fromkeys(paths))
        self.open_logs = [log for log in logs if may_be_log(log.name) and os.path.isfile(log)]

    def _choose_folder(self) -> None:
        """A log that it has open overrules what its command line says."""
        logs = [log for log in self.open_logs if is_trainer_file(log.name)]
        # After one run of a series, its log may still be open. W&B's lies apart from the run.
        logs.sort(key=lambda log: (log.suffix == WANDB_SUFFIX, -clues.date_of(log)))
        opened = [clues.folder_of(log) for log in logs]
        own = [folder for folder in opened if folder.parent.name != WANDB_FOLDER][:1]
        named = (
            folder
            for command in self._commands
            for folder in clues.named_folders(command, self.cwd, self.started)
        )
        folders = [*(folder for folder in named if not own or folder in own), *opened]
        if folders:
            self.folder = folders[0]
            self.names_its_folder = True


def _bytes_written(pids: Sequence[int]) -> int | None:
    counts = [count for count in map(proc.bytes_written, pids) if count is not None]
    return sum(counts) if counts else None

"""The one place that decides whether a process writes a run now.

A command line, a recipe or a working folder is only a clue, good for finding and showing a job.
A signal, and a crash that is called because a process ended, need all of this:

1. It holds one of the run's live logs, or the log's name gives its PID, as TensorBoard's does.
2. The log's last bytes went through its descriptor, and it writes when the log grows.
3. No unrelated process shares the log.
4. It has not gone on to another run.
"""

import os
import re
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.sources.clocks import CLOCK_SLACK_SECONDS, steady_time
from rlwatch_tui.sources.formats.registry import is_trainer_file
from rlwatch_tui.sources.jobs import proc
from rlwatch_tui.sources.jobs.clues import date_of
from rlwatch_tui.sources.jobs.command_line import (
    is_same_program,
    is_worker,
    output_arguments,
    speaks_of_training,
)
from rlwatch_tui.sources.jobs.processes import Opened, Process, ProcessTable
from rlwatch_tui.sources.jobs.provider import RunFiles
from rlwatch_tui.sources.jobs.ranks import launchers_of, ranks_of
from rlwatch_tui.sources.jobs.write_watch import WriteWatch

# TensorBoard opens its file anew for each write, but names it after the time, the host and the PID.
_EVENT_FILE = re.compile(r"events\.out\.tfevents\.(\d+)\.(.+)\.(\d+)\.\d+(?:\.\w+)?")
# Until a log has been seen to grow, its writer must have written this much, or half of the log.
_LEAST_BYTES_OF_A_WRITER = 4096
_WRITE_SECONDS = 0.05


class Proof(NamedTuple):
    # Those that write the run's logs, their ranks, and the workers that they forked.
    trainers: tuple[Process, ...]
    # The launchers above them, the outermost first.
    launchers: tuple[Process, ...]

    @property
    def processes(self) -> tuple[Process, ...]:
        return (*self.launchers, *self.trainers)


class Doubt(NamedTuple):
    # Why nothing is proven. None if no process here has to do with the run's logs.
    reason: str | None = None


class _Holder(NamedTuple):
    """A trainer that may write a log."""

    trainer: Process
    # It, or the helper that writes for it.
    writer: Process
    # None if only the log's name says so.
    opened: Opened | None
    is_console: bool = False


class Prover:
    """For one run. Call `sample` about once a second."""

    def __init__(self, table: ProcessTable) -> None:
        self._table = table
        self._writes = WriteWatch()

    def sample(self) -> None:
        self._writes.sample()

    def prove(self, run: RunFiles, terminals: Mapping[Path, str]) -> Proof | Doubt:
        """`terminals` gives the terminal that each copy of a pane was taken from."""
        holders = {log: self._holders(log, terminals) for log in sorted(run.live_logs)}
        self._writes.watch({log: {h.writer.pid for h in held} for log, held in holders.items()})
        writers = [(log, self._writer(log, held)) for log, held in holders.items()]
        found = [(log, holder) for log, holder in writers if holder]
        if not found:
            return Doubt()
        # A file of the trainer's own says more than a console, which others inherit.
        log, holder = min(found, key=lambda pair: pair[1].is_console)
        writer = holder.trainer
        ranks = ranks_of(writer, self._table, lambda command: _names(run, writer, command))
        launchers = launchers_of(writer, self._table)
        # A launcher ends all that it runs when any part of that ends.
        bound = self._table.trainers_under(launchers[-1]) if launchers else [writer]
        for process in bound:
            if other := self._log_of_another_run(process, run):
                return Doubt(f"PID {process.pid} writes another run too, in {other}")
        ranks = [rank for rank in ranks if not self._log_of_another_run(rank, run)]
        family = self._family([*ranks, *launchers])
        for each, held in holders.items():
            if stranger := self._stranger(each, held, family, is_proof=each == log):
                return Doubt(f"PID {writer.pid} shares {each.name} with PID {stranger.pid}")
        if self._is_at_work_elsewhere(writer, run):
            return Doubt(f"PID {writer.pid} has stopped writing this run, but writes elsewhere")
        other_writers = [each.trainer for _, each in found if each.trainer in bound]
        trainers = [*ranks, *other_writers]
        trainers += self._forks_of(trainers, run)
        return Proof(tuple(dict.fromkeys(trainers)), tuple(reversed(launchers)))

    def _holders(self, log: Path, terminals: Mapping[Path, str]) -> list[_Holder]:
        table = self._table
        target = terminals.get(log, str(log))
        holders = []
        for trainer in table.trainers:
            for opened in table.consoles(trainer):
                if opened.path == target:
                    holders.append(_Holder(trainer, trainer, opened, is_console=True))
        for process in (*table.trainers, *table.helpers):
            for opened in table.files_written(process):
                if opened.path == target and (owner := table.owner_of(process)):
                    holders.append(_Holder(owner, process, opened))
        if (named := self._named_in(log)) and (owner := table.owner_of(named)):
            holders.append(_Holder(owner, named, None))
        return [holder for holder in holders if not _only_reads(holder)]

    def _named_in(self, log: Path) -> Process | None:
        match = _EVENT_FILE.fullmatch(log.name)
        if match is None or match[2] != socket.gethostname():
            return None
        process = self._table.get(int(match[3]))
        # The name has whole seconds. A process that began later has only reused the PID.
        return process if process and process.started < int(match[1]) + 1 else None

    def _writer(self, log: Path, holders: Sequence[_Holder]) -> _Holder | None:
        """Of those that write it, the outermost: the rest are its children, or are strangers."""
        writing = [each for each in holders if self._writes_now(log, each, holders)]
        relays = {
            each.opened.pid
            for each in writing
            if each.opened and each.opened.pid != each.writer.pid
        }
        writing = [each for each in writing if each.trainer.pid not in relays]
        return min(writing, key=lambda each: len(self._table.ancestors(each.trainer)), default=None)

    def _writes_now(self, log: Path, holder: _Holder, holders: Sequence[_Holder]) -> bool:
        try:
            status = os.stat(log)
        except OSError:
            return False
        opened = holder.opened
        if opened and opened.path == str(log) and not _has_reached(opened, status.st_size):
            return False
        share = self._writes.share_of_growths(log, holder.writer.pid)
        if share is not None:
            return share >= 0.5
        written = proc.bytes_written(holder.writer.pid)
        if written is not None and written < min(status.st_size / 2, _LEAST_BYTES_OF_A_WRITER):
            return False
        is_older = holder.writer.started < status.st_mtime + CLOCK_SLACK_SECONDS
        return is_older and not (holder.is_console and self._is_wrapper(holder.trainer, holders))

    def _is_wrapper(self, process: Process, holders: Sequence[_Holder]) -> bool:
        return any(
            speaks_of_training(child.command)
            and not is_same_program(child.command, process.command)
            and process in self._table.ancestors(child)
            for child in (each.trainer for each in holders)
        )

    def _family(self, members: Sequence[Process]) -> set[Process]:
        """They, and the processes above and below them, which inherit or pass on their files."""
        family = set(members)
        for member in members:
            family.update(self._table.ancestors(member), self._table.trainers_under(member))
        return family

    def _stranger(
        self, log: Path, holders: Sequence[_Holder], family: set[Process], is_proof: bool
    ) -> Process | None:
        """An unrelated process that writes the log, or shares the console that is the proof."""
        for holder in holders:
            may_print = is_proof and holder.is_console
            is_writing = bool(self._writes.share_of_growths(log, holder.writer.pid))
            if holder.trainer not in family and (may_print or is_writing):
                return holder.trainer
        return None

    def _log_of_another_run(self, trainer: Process, run: RunFiles) -> str | None:
        """One that is of the same kind as this run's, and no older than that."""
        table = self._table
        helpers = [each for each in table.helpers if table.owner_of(each) == trainer]
        for process in (trainer, *helpers):
            for path in _outside(run, table.files_written(process)):
                twins = [log for log in run.live_logs if _kind(log) == _kind(path)]
                if twins and date_of(path) > max(map(date_of, twins)) - CLOCK_SLACK_SECONDS:
                    return str(path)
        return None

    def _is_at_work_elsewhere(self, writer: Process, run: RunFiles) -> bool:
        """A trainer that hangs writes nothing. One that writes on may be training the next run."""
        if run.halted_since is None:
            return False
        return self._writes.wrote_since(writer.pid, (run.halted_since + steady_time()) / 2)

    def _forks_of(self, trainers: Sequence[Process], run: RunFiles) -> Iterator[Process]:
        """Further ranks and data loaders, but not a child with a log of its own."""
        table = self._table
        inherited = {each.path for trainer in trainers for each in table.files_written(trainer)}
        kinds = set(map(_kind, run.live_logs))
        for trainer in list(trainers):
            for child in table.trainers_under(trainer):
                is_fork = is_worker(child.command) or is_same_program(
                    child.command, trainer.command
                )
                own = [each for each in table.files_written(child) if each.path not in inherited]
                has_own_log = any(
                    is_trainer_file(path.name) or _kind(path) in kinds
                    for path in _outside(run, own)
                )
                if is_fork and not has_own_log:
                    yield child


def _has_reached(opened: Opened, size: int) -> bool:
    position = proc.position_of(opened.pid, opened.descriptor)
    if position and position.offset < size:
        # A file grows before the write returns, and only then does the descriptor move.
        time.sleep(_WRITE_SECONDS)
        position = proc.position_of(opened.pid, opened.descriptor)
    return position is not None and position.offset >= size


def _only_reads(holder: _Holder) -> bool:
    """Editors and readers open files for both. Only our callback and W&B write them that way."""
    opened = holder.opened
    if opened is None or holder.is_console:
        return False
    position = proc.position_of(opened.pid, opened.descriptor)
    if position is None or position.is_write_only:
        return position is None
    return not (is_trainer_file(os.path.basename(opened.path)) and proc.bytes_written(opened.pid))


def _outside(run: RunFiles, files: Sequence[Opened]) -> list[Path]:
    paths = (Path(each.path) for each in files)
    return [path for path in paths if path not in run.logs and run.real_path not in path.parents]


def _kind(log: Path) -> str:
    """Logs of one kind differ only in their numbers, or in the name that a tracker gave them."""
    if "tfevents" in log.name:
        return "tfevents"
    if log.suffix == ".wandb":
        return log.suffix
    return re.sub(r"\d+", "", log.name)


def _names(run: RunFiles, process: Process, command: Sequence[str]) -> bool:
    cwd = os.path.realpath(f"/proc/{process.pid}/cwd")
    folders = (os.path.realpath(os.path.join(cwd, each)) for each in output_arguments(command))
    return str(run.real_path) in folders

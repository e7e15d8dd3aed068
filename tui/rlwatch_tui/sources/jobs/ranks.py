"""Which processes train together with a given one, and which launchers started them."""

from collections.abc import Callable, Sequence

import psutil

from rlwatch_tui.sources.jobs.command_line import (
    is_launcher,
    is_same_program,
    is_shell,
    is_task_launcher,
)
from rlwatch_tui.sources.jobs.processes import Process, ProcessTable, is_mine


def launchers_of(process: Process, table: ProcessTable) -> list[Process]:
    """Those like `torchrun` that run it and nothing else, the nearest first.

    A script of the user's is none of them: it may go on to other runs.
    """
    found = []
    for ancestor in table.ancestors(process):
        if is_launcher(ancestor.command) and is_mine(ancestor):
            found.append(ancestor)
        elif not is_shell(ancestor.command):
            break
    return found


def ranks_of(
    process: Process, table: ProcessTable, names_the_run: Callable[[Sequence[str]], bool]
) -> list[Process]:
    """It, and the other processes of its distributed job on this machine.

    The same command is not enough: a pool of workers or `srun` also starts the runs of a sweep so.
    """
    twins = [
        each
        for each in table.trainers
        if each != process and is_same_program(each.command, process.command)
    ]
    launcher, branch = _launched_by(process, table)
    is_distributed = launcher is not None and (
        is_launcher(launcher.command) or names_the_run(process.command)
    )
    ranks = [process]
    sockets = _sockets(process) if twins else set()
    for twin in twins:
        its_launcher, its_branch = _launched_by(twin, table)
        if is_distributed and its_launcher == launcher and its_branch != branch:
            ranks.append(twin)
        elif sockets and any((far, near) in sockets for near, far in _sockets(twin)):
            # Ranks keep a connection to one another for as long as they train.
            ranks.append(twin)
    return ranks


def _launched_by(process: Process, table: ProcessTable) -> tuple[Process | None, Process]:
    """What started it as a rank, and which child of that it is or runs under."""
    branch = process
    for ancestor in table.ancestors(process):
        if is_launcher(ancestor.command) or is_task_launcher(ancestor.command):
            return ancestor, branch
        if not is_shell(ancestor.command):
            break
        branch = ancestor
    return None, process


def _sockets(process: Process) -> set[tuple[int, int]]:
    """The near and the far port of each of its TCP connections."""
    try:
        connections = process.handle.net_connections("tcp")
    except psutil.Error:
        return set()
    return {(each.laddr[1], each.raddr[1]) for each in connections if each.laddr and each.raddr}

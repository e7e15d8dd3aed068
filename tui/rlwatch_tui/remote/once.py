"""Asking other hosts for one report each, all at the same time."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from rlwatch_tui.remote.address import Address, by_host, local_name
from rlwatch_tui.remote.messages import Message
from rlwatch_tui.remote.ssh import Connection, HostError
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.problem import Problem


class RemoteReading:
    """It begins at once, so that local runs can be read meanwhile."""

    def __init__(self, addresses: Sequence[Address]) -> None:
        groups = by_host(addresses)
        pool = ThreadPoolExecutor(len(groups))
        self._answers = pool.map(_ask, groups)
        pool.shutdown(wait=False)

    def result(self) -> tuple[list[Snapshot], list[Problem]]:
        answers = list(self._answers)
        runs = [run for answer in answers for run in answer.changed]
        return runs, [error for answer in answers for error in answer.errors]


def _ask(addresses: Sequence[Address]) -> Message:
    try:
        messages = Connection("check", addresses).messages()
        return next(each for each in messages if each.paths is not None)
    except HostError as error:
        return Message(errors=(Problem(local_name(addresses[0].host), str(error)),))

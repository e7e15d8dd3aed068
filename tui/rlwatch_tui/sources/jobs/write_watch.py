"""Which processes write at the moments when a log grows.

A wrapper, its trainer and the trainer's children all hold the same console, and only this tells
which of them prints.
"""

import os
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from rlwatch_tui.sources.clocks import steady_time
from rlwatch_tui.sources.jobs.proc import bytes_written

_GROWTHS_KEPT = 8
# Through `tee` or a pane, a write shows in the log a moment after it shows in the counter.
_DELAY_SECONDS = 0.5


class WriteWatch:
    def __init__(self) -> None:
        # The processes to watch, for each log.
        self._watched: Mapping[Path, Collection[int]] = {}
        self._sizes: dict[Path, int] = {}
        self._counters: dict[int, int] = {}
        self._sampled_at = 0.0
        self._first_counted_at: dict[int, float] = {}
        self._last_wrote_at: dict[int, float] = {}
        # For each of a log's latest growths, whether each watched process wrote at that time.
        self._growths: dict[Path, deque[dict[int, bool]]] = {}

    def watch(self, pids: Mapping[Path, Collection[int]]) -> None:
        self._watched = {log: watched for log, watched in pids.items() if watched}
        self._growths = {log: kept for log, kept in self._growths.items() if log in pids}
        self.sample()

    def sample(self) -> None:
        sizes = {}
        for log in self._watched:
            with suppress(OSError):
                sizes[log] = os.stat(log).st_size
        pids = {pid for watched in self._watched.values() for pid in watched}
        counters = {pid: count for pid in pids if (count := bytes_written(pid)) is not None}
        compared = counters.keys() & self._counters.keys()
        wrote = {pid for pid in compared if counters[pid] > self._counters[pid]}
        now = steady_time()
        self._last_wrote_at = {pid: at for pid, at in self._last_wrote_at.items() if pid in pids}
        self._last_wrote_at.update(dict.fromkeys(wrote, now))
        self._first_counted_at = {pid: self._first_counted_at.get(pid, now) for pid in counters}
        since = self._sampled_at - _DELAY_SECONDS
        wrote_lately = {pid for pid in compared if self.wrote_since(pid, since)}
        # Any other may have written these bytes just before we began to count.
        known = wrote_lately | {pid for pid in compared if self._first_counted_at[pid] <= since}
        for log, size in sizes.items():
            if size > self._sizes.get(log, size):
                growth = {pid: pid in wrote_lately for pid in self._watched[log] if pid in known}
                self._growths.setdefault(log, deque(maxlen=_GROWTHS_KEPT)).append(growth)
        self._sizes = sizes
        self._counters = counters
        self._sampled_at = now

    def share_of_growths(self, log: Path, pid: int) -> float | None:
        """How often the process wrote when the log grew. None if we have not seen that yet."""
        seen = [growth[pid] for growth in self._growths.get(log, ()) if pid in growth]
        return sum(seen) / len(seen) if seen else None

    def wrote_since(self, pid: int, moment: float) -> bool:
        return self._last_wrote_at.get(pid, 0) > moment

"""Where each run's rows lie in a file that holds several.

The file is parsed once for all of its runs, and each run's reader then reads only its own parts.
"""

import threading
from array import array
from bisect import bisect_right
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rlwatch_tui.sources.source import Progress, Source

# A run's name is never empty, so this stands for lines that every run needs, such as a header.
EVERY_RUN = ""


class RunIndex:
    """Several threads may use it. `reader` calls `note` for each line, as it is polled."""

    def __init__(self, reader: "Source") -> None:
        self._reader = reader
        self._lock = threading.Lock()
        self.clear()

    def clear(self) -> None:
        # For each run, where each stretch of its lines starts and ends.
        self._stretches: dict[str, tuple[array[int], array[int]]] = {}

    def note(self, run: str, start: int, end: int) -> None:
        if run not in self._stretches:
            self._stretches[run] = (array("q"), array("q"))
        starts, ends = self._stretches[run]
        if ends and ends[-1] >= start:
            ends[-1] = end
        else:
            starts.append(start)
            ends.append(end)

    def runs(self, progress: "Progress") -> list[str]:
        with self._lock:
            self._reader.poll(progress)
            return [run for run in self._stretches if run != EVERY_RUN]

    def stretches(self, run: str, offset: int) -> list[tuple[int, int]]:
        """The start and end of each stretch that a run needs, from an offset on."""
        found = []
        with self._lock:
            for name in self._stretches.keys() & {run, EVERY_RUN}:
                starts, ends = self._stretches[name]
                for index in range(bisect_right(ends, offset), len(ends)):
                    found.append((max(starts[index], offset), ends[index]))
        return sorted(found)

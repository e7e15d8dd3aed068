"""When new snapshots are drawn, so that a run that logs quickly does not keep a core busy."""

import time
from enum import Enum

# Drawing may take this share of a core. A short burst is drawn at once; a run that keeps
# logging faster is drawn less often.
_DRAWING_SHARE = 0.03
_BURST_SECONDS = 10.0
_MAX_REST_SECONDS = 2.0
# While a sweep is first read, drawing its table would take the time from reading it.
_SWEEP_REST_SECONDS = 1.0


class _Pending(Enum):
    """The redraw that has been asked for, and has not begun."""

    NONE = "none"
    DURING_FIRST_READ = "during the first read"
    AFTER_FIRST_READ = "after the first read"


class RedrawPacer:
    """Each redraw must be paid for with a rest. The end of the first read is drawn at once."""

    def __init__(self) -> None:
        self._pending = _Pending.NONE
        self._has_drawn_first_read = False
        # When the rests for all redraws so far will be over.
        self._rested_at = 0.0
        self._cpu_seconds_at_start = 0.0

    def request(self, is_read: bool) -> bool:
        """Whether a redraw must be scheduled. Any thread may call this.

        However far behind the screen is, one request waits. Only the end of the first read
        overtakes it.
        """
        overtakes = is_read and self._pending is _Pending.DURING_FIRST_READ
        if self._pending is not _Pending.NONE and not overtakes:
            return False
        self._pending = _Pending.AFTER_FIRST_READ if is_read else _Pending.DURING_FIRST_READ
        return True

    def seconds_to_wait(self, is_read: bool) -> float:
        if is_read and not self._has_drawn_first_read:
            return 0.0
        return max(self._rested_at - _BURST_SECONDS - time.monotonic(), 0.0)

    def begin(self, is_read: bool) -> None:
        self._pending = _Pending.NONE
        self._cpu_seconds_at_start = time.thread_time()
        if is_read and not self._has_drawn_first_read:
            self._has_drawn_first_read = True
            self._rested_at = 0.0

    def end(self, is_reading_a_sweep: bool) -> None:
        now = time.monotonic()
        if is_reading_a_sweep:
            self._rested_at = now + _BURST_SECONDS + _SWEEP_REST_SECONDS
        else:
            cpu_seconds = time.thread_time() - self._cpu_seconds_at_start
            rest = min(cpu_seconds / _DRAWING_SHARE, _MAX_REST_SECONDS)
            self._rested_at = max(self._rested_at, now) + rest

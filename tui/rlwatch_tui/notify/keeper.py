"""Keeps checkpoints on a thread of its own, for the key and for `--keep-good`."""

import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from rlwatch_tui.notify.events import KEPT, NOT_KEPT, Change, Event
from rlwatch_tui.notify.keep_guard import KeepGuard, KeepRequest
from rlwatch_tui.runs.control import RunControl
from rlwatch_tui.runs.keeping import KeepNews, KeepStage
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.find.checkpoints import Checkpoint
from rlwatch_tui.text.debug_log import failure

OnNews = Callable[[KeepNews], None]


class Keeper:
    """No method waits for a file, but `finish`."""

    def __init__(self, control: RunControl, tell: Callable[[Event, KeepNews], None]) -> None:
        """`tell` is called, on another thread, with the news of each unattended request."""
        self._control = control
        self._tell = tell
        self._guard = KeepGuard()
        self._threads: list[threading.Thread] = []
        # One lock a run, so that a long copy holds up no other run, and no copy is made twice.
        self._locks: dict[Path, threading.Lock] = {}
        # The runs and limits of which the user has been told that there is no room.
        self._told_full: set[tuple[Path, int]] = set()

    def see(self, change: Change) -> None:
        for request in self._guard.due(change):
            self._start(change.run, request, partial(self._tell_if_news, change.run, request))

    def keep(self, run: Snapshot, checkpoint: Checkpoint, on_news: OnNews) -> None:
        """For a user who is at the screen, and so needs no push."""
        self._start(run, KeepRequest(checkpoint), on_news)

    def finish(self, deadline: float) -> bool:
        """Returns whether all the work was done in time."""
        threads = list(self._threads)
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
        return not any(thread.is_alive() for thread in threads)

    def _start(self, run: Snapshot, request: KeepRequest, on_news: OnNews) -> None:
        thread = threading.Thread(
            target=self._work, args=(run, request, on_news), name="rlwatch-keep", daemon=True
        )
        thread.start()
        self._threads.append(thread)

    def _work(self, run: Snapshot, request: KeepRequest, on_news: OnNews) -> None:
        with self._locks.setdefault(run.path, threading.Lock()):
            for news in self._news_of(run, request):
                on_news(news)

    def _news_of(self, run: Snapshot, request: KeepRequest) -> Iterator[KeepNews]:
        try:
            yield from self._control.keep(run, request.checkpoint, request.most_copies)
        except Exception as error:
            text = f"rlwatch could not keep a checkpoint: {failure('it', error)}"
            yield KeepNews(KeepStage.FAILED, text)

    def _tell_if_news(self, run: Snapshot, request: KeepRequest, news: KeepNews) -> None:
        if news.stage in (KeepStage.COPYING, KeepStage.ALREADY_KEPT):
            return
        limit = (run.path, request.most_copies)
        if news.stage is KeepStage.FULL:
            if limit in self._told_full:
                return
            self._told_full.add(limit)
        elif news.stage is KeepStage.KEPT:
            self._told_full.discard(limit)
        self._tell(Event(NOT_KEPT if news.has_failed else KEPT, run, request.alert), news)

"""Work shared among a few forked children, for the commands that read many runs once."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from rlwatch_tui.text.debug_log import debug

Result = TypeVar("Result")
# The cores of a training node are the trainer's.
_MOST_CHILDREN = 4
_NICENESS = 5

# In a child, what it was forked to do.
_work: Callable[[int], Any]


def in_children(work: Callable[[int], Result], count: int) -> Iterator[Result | None]:
    """Its results for 0 up to `count`. None for each that is left to the caller to work out.

    The children are forked, so `work` needs no pickling and nothing is imported again.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    futures: list[Future[Result]] = []
    # A login node may allow no more processes.
    with suppress(OSError, RuntimeError):
        if cores > 1:
            context = multiprocessing.get_context("fork")
            pool = ProcessPoolExecutor(min(cores, _MOST_CHILDREN), context, _begin, (work,))
            futures = [pool.submit(_do, index) for index in range(count)]
    if not futures:
        yield from [None] * count
        return
    try:
        yield from map(_result_of, futures)
    finally:
        pool.shutdown(cancel_futures=True)


def _result_of(future: Future[Result]) -> Result | None:
    try:
        return future.result()
    except Exception as error:
        debug("a child failed", error=error)
        return None


def _begin(work: Callable[[int], Any]) -> None:
    global _work
    _work = work
    os.nice(_NICENESS)
    # Ctrl-C ends a child at once, and only the parent says so.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _do(index: int) -> Any:
    return _work(index)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)

"""`rlwatch`: the live screens."""

import ctypes
import gc
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from rlwatch_tui.cli.delivery import delivery_for
from rlwatch_tui.cli.reading import complain
from rlwatch_tui.fleet import Fleet
from rlwatch_tui.monitor import Monitor
from rlwatch_tui.notify.courier import Courier
from rlwatch_tui.sources.checkpoints import run_folder_of

_LAST_DELIVERY_SECONDS = 5
_M_MMAP_THRESHOLD = -3
# During a long read, the screen waits this long for the GIL after each system call.
_SWITCH_SECONDS = 0.0005


def has_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))


def _keep_the_heap_compact() -> None:
    """Over days, series that grow and are copied leave holes in glibc's heap as large as they are.

    Blocks above this size are mapped apart instead, and given back when freed.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 16 * 1024)


def live_monitor(options: Namespace) -> Monitor:
    _keep_the_heap_compact()
    # Absolute, since the current folder may itself be deleted and made again.
    paths = [Path(os.path.abspath(run_folder_of(path))) for path in options.paths]
    log = options.log and Path(os.path.abspath(options.log))
    return Monitor(Fleet(paths, log, options.config))


def run(options: Namespace, clean_up: Callable[[], None] = lambda: None) -> int:
    if not has_terminal():
        from rlwatch_tui.cli import check

        if options.notify or options.on_alert:
            complain("with no terminal this is one report and sends nothing; use `rlwatch follow`")
        return check.run(options)
    monitor = live_monitor(options)
    courier = Courier(monitor, options.delivery or delivery_for(options))
    # Imported by this command alone, and before reading starts: the two would fight for the GIL.
    # Collecting garbage while it all loads would only cost time.
    gc.disable()
    from rlwatch_tui.ui.app import WatchApp
    from rlwatch_tui.ui.terminal import show_screens

    app = WatchApp(monitor, options.config, options.ascii, courier)
    gc.freeze()
    gc.enable()
    sys.setswitchinterval(_SWITCH_SECONDS)
    with monitor:
        monitor.wait_for_a_short_read()
        code = show_screens(app, clean_up)
    courier.finish(_LAST_DELIVERY_SECONDS)
    return code

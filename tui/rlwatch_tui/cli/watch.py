"""`rlwatch`: the live screens."""

import gc
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from rlwatch_tui.cli.delivery import delivery_for
from rlwatch_tui.cli.live import live_monitor
from rlwatch_tui.cli.reading import complain
from rlwatch_tui.notify.dispatcher import Dispatcher

_LAST_DELIVERY_SECONDS = 5
# A run that is read this quickly is in the first frame, with no progress bar before it.
_SHORT_READ_SECONDS = 0.16
# Completions are first read this long after the metrics, once the first frame is drawn.
_TEXT_DELAY_SECONDS = 1.0
# During a long read, the screen waits this long for the GIL after each system call.
_SWITCH_SECONDS = 0.0005


def has_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))


def run(
    options: Namespace, clean_up: Callable[[], None] = lambda: None, opened: Path | None = None
) -> int:
    """`opened` is a run of a sweep to show first."""
    if not has_terminal():
        from rlwatch_tui.cli import check

        if options.notify or options.on_alert or options.stop_on or options.keep_good:
            complain(
                "with no terminal this is one report and does nothing else; use `rlwatch follow`"
            )
        return check.run(options)
    monitor = live_monitor(options)
    monitor.text_delay_seconds = _TEXT_DELAY_SECONDS
    dispatcher = Dispatcher(monitor, options.delivery or delivery_for(options))
    # Imported by this command alone. Collecting garbage while it all loads would only cost time.
    gc.disable()
    from rlwatch_tui.ui.app import WatchApp
    from rlwatch_tui.ui.terminal import show_screens

    app = WatchApp(monitor, options.config, options.ascii, dispatcher)
    app.opened_first = opened
    with monitor:
        monitor.wait_until_ready(_SHORT_READ_SECONDS)
        gc.freeze()
        gc.enable()
        sys.setswitchinterval(_SWITCH_SECONDS)
        code = show_screens(app, clean_up)
        dispatcher.finish(_LAST_DELIVERY_SECONDS)
    return code

"""Running the screens on a real terminal, and leaving it as it was found."""

import os
import select
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from rlwatch_tui.ui.app import WatchApp
from rlwatch_tui.ui.signals import RESTORE_TITLE, SAVE_TITLE

# A terminal that nobody reads blocks an orderly exit for ever.
_PATIENCE_SECONDS = 3


def show_screens(app: WatchApp, clean_up: Callable[[], None]) -> int:
    """`clean_up` runs if the process has to end without unwinding."""
    leaving = threading.Lock()
    signalled = 0

    def abandon(code: int) -> None:
        with leaving:
            try:
                clean_up()
            finally:
                os._exit(code)

    def leave(number: int, _: object) -> None:
        nonlocal signalled
        signalled = number
        timer = threading.Timer(_PATIENCE_SECONDS, abandon, [128 + number])
        timer.daemon = True
        timer.start()
        app.request_exit()

    def exit_code() -> int:
        if signalled:
            return 128 + signalled
        if app.has_failed:
            return app.return_code or 1
        return app.return_code or 0

    def wait_for_hang_up(terminal: int) -> None:
        # With SIGHUP ignored, textual would spin on the dead terminal.
        poller = select.poll()
        poller.register(terminal, select.POLLHUP)
        if any(event & (select.POLLHUP | select.POLLERR) for _, event in poller.poll()):
            abandon(128 + signal.SIGHUP)

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, leave)
    threading.Thread(target=wait_for_hang_up, args=[sys.stdin.fileno()], daemon=True).start()
    _write(SAVE_TITLE)
    # The event loop waits for its workers, and one may hang on a file system that does not answer.
    last_resort = threading.Timer(_PATIENCE_SECONDS, lambda: abandon(exit_code()))
    last_resort.daemon = True
    app.before_leaving = last_resort.start
    app.run()
    last_resort.cancel()
    _write(RESTORE_TITLE)
    return exit_code()


def _write(codes: str) -> None:
    with suppress(OSError):
        os.write(sys.stderr.fileno(), codes.encode())

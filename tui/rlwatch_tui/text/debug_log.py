"""The file named by `RLWATCH_DEBUG`: tracebacks and decisions, for bug reports."""

import os
import time
from contextlib import suppress

from rlwatch_tui.text.formatting import printable, without_addresses
from rlwatch_tui.text.secrets import masked


def debug(message: str, *values: object, error: BaseException | None = None) -> None:
    """`values` fill in the message's `%s`, which costs nothing unless there is a file."""
    path = os.environ.get("RLWATCH_DEBUG")
    if not path:
        return
    lines = [f"{time.strftime('%Y-%m-%d %H:%M:%S')} {masked(message % values)}"]
    if error:
        import traceback

        lines += masked("".join(traceback.format_exception(error))).splitlines()
    # A full disk under this file must not stop the watching.
    with suppress(OSError), open(path, "a", encoding="utf-8") as file:
        file.writelines(f"{without_addresses(printable(line))}\n" for line in lines)


def failure(what: str, error: Exception) -> str:
    """Log a fault of our own, and return the one line that tells the user of it."""
    debug("%s failed", what, error=error)
    return without_addresses(printable(f"{what} failed: {masked(repr(error))}"))

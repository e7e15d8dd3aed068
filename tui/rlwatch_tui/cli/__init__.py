"""The command line. Next to nothing is imported here, so that a repeated `status` is quick."""

import sys
from collections.abc import Sequence
from contextlib import suppress


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    if "status" in words:
        from rlwatch_tui.cli.status_cache import recall

        # An output that fails is reported by the long way round.
        with suppress(OSError, UnicodeError):
            if (line := recall(words)) is not None:
                print(line, flush=True)
                return 0
    from rlwatch_tui.cli.dispatch import dispatch

    return dispatch(words)

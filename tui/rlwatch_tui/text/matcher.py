"""What the user searches for, matched in another process.

Python's `re` holds the interpreter's lock and has no time limit. In this process, an expression
like `(a+)+$` would stop every thread, and with them the screen and the alerts.
"""

import json
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# The start and the end of each match in a text.
Marks = tuple[tuple[int, int], ...]

# For one text.
_CPU_SECONDS = 2.0
_MOST_MARKS = 1000
_SPECIAL_CHARACTERS = frozenset("\\.^$*+?{[()|")
_CHILD = Path(__file__).with_name("matcher_child.py")


class SearchError(Exception):
    """Its text says why the search could not go on."""


def mistake_in(expression: str) -> str | None:
    """Why this is no regular expression, if it is none."""
    try:
        re.compile(expression)
    except (re.error, OverflowError, RecursionError) as error:
        return str(error)
    return None


class Query(NamedTuple):
    """It matches as a regular expression and also as typed, so that `exit(0)` finds itself."""

    text: str
    is_only_as_typed: bool = False

    @property
    def has_special_characters(self) -> bool:
        return not _SPECIAL_CHARACTERS.isdisjoint(self.text)

    @property
    def has_two_readings(self) -> bool:
        return self.has_special_characters and not mistake_in(self.text)

    @property
    def expressions(self) -> tuple[str, ...]:
        if self.has_two_readings and not self.is_only_as_typed:
            return re.escape(self.text), self.text
        return (re.escape(self.text),)


class Matcher:
    """Ignores case. `go_on` is asked before each text, and if it says no, the search fails."""

    def __init__(self, query: Query, go_on: Callable[[], bool] = lambda: True) -> None:
        self._expressions = query.expressions
        self._go_on = go_on
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", _CHILD],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    def __enter__(self) -> "Matcher":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()

    def hits(self, texts: Sequence[str]) -> list[bool]:
        return list(map(bool, self._ask(texts, 1)))

    def marks(self, texts: Sequence[str]) -> list[Marks]:
        return self._ask(texts, _MOST_MARKS)

    def _ask(self, texts: Sequence[str], most_matches: int) -> list[Marks]:
        requests = self._process.stdin
        answers = self._process.stdout
        assert requests
        assert answers
        request = json.dumps([self._expressions, texts, most_matches, _CPU_SECONDS])
        # If the process has ended, the missing answer tells why.
        with suppress(BrokenPipeError):
            requests.write(f"{request}\n".encode())
            requests.flush()
        found = []
        for _ in texts:
            if not self._go_on():
                raise SearchError("stopped")
            answer = answers.readline()
            if not answer:
                raise SearchError(self._why_it_ended())
            found.append(tuple(map(tuple, json.loads(answer))))
        return found

    def _why_it_ended(self) -> str:
        code = self._process.wait()
        if code == -signal.SIGVTALRM:
            return f"too slow: it took over {_CPU_SECONDS:g}s on one text"
        return f"the process that searches ended with code {code}"

"""The share of completions that match each of the user's patterns."""

import pickle
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

# A pattern may take this long, and a second more for each so many characters that it has searched.
_FIRST_SECONDS = 2.0
_CHARACTERS_A_SECOND = 2_000_000


class PatternCounter:
    """A pattern that takes too long is dropped, with a notice."""

    def __init__(self, patterns: Mapping[str, str]) -> None:
        self._patterns = dict(patterns)
        self._seconds_left = dict.fromkeys(patterns, _FIRST_SECONDS)
        self._child: subprocess.Popen[bytes] | None = None
        self.notices: list[str] = []

    def shares(self, texts: Sequence[str], step: int) -> dict[str, float]:
        """By the pattern's name."""
        shares = {}
        for name, regex in list(self._patterns.items()):
            seconds = min(self._seconds_left[name], _FIRST_SECONDS)
            seconds += sum(map(len, texts)) / _CHARACTERS_A_SECOND
            matches, used = self._ask(regex, texts, seconds)
            self._seconds_left[name] = seconds - used
            if matches < 0 or used >= seconds:
                del self._patterns[name]
                self.notices.append(
                    f"the pattern {name} is too slow, and is not counted from step {step:,} on; "
                    "avoid nested repeats and a leading .*"
                )
            else:
                shares[name] = matches / len(texts)
        return shares

    def rest(self) -> None:
        """End the child process. The next batch starts another."""
        child = self._child
        self._child = None
        if child:
            with suppress(BrokenPipeError), child:
                child.kill()

    def _ask(self, regex: str, texts: Sequence[str], seconds: float) -> tuple[int, float]:
        if self._child is None:
            script = Path(__file__).with_name("pattern_child.py")
            self._child = subprocess.Popen(
                [sys.executable, "-I", "-S", script],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        assert self._child.stdin
        assert self._child.stdout
        pickle.dump((regex, texts, seconds), self._child.stdin)
        self._child.stdin.flush()
        matches, used = self._child.stdout.readline().split()
        return int(matches), float(used)

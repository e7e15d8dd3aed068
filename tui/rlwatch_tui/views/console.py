"""The end of a console log, as lines to show."""

import re
from functools import lru_cache

from rlwatch_tui.sources.formats.console.bars import split_bar
from rlwatch_tui.sources.formats.console.lines import decode, split_writer
from rlwatch_tui.text.formatting import printable
from rlwatch_tui.text.secrets import masked

TAIL_BYTES = 1024 * 1024
_MOST_LINES = 5000
_LONGEST_LINE = 4000
_CONTEXT_LENGTH = 200
_TRACEBACK = re.compile(r"Traceback \(most recent call last\)")


def console_lines(data: bytes) -> list[str]:
    """Of each bar, only its last drawing is kept."""
    lines: list[str] = []
    drawn: set[tuple[str, int]] = set()
    for raw in reversed(data.splitlines()):
        text = decode(raw).rstrip()
        draw, rest = split_bar(split_writer(text).text)
        if draw and (draw.name, draw.total) in drawn:
            text = rest
        elif draw:
            drawn.add((draw.name, draw.total))
        if text:
            lines.append(text)
        if len(lines) == _MOST_LINES:
            break
    lines.reverse()
    # A private key has many lines, none of which shows by itself what it is.
    if b"PRIVATE KEY-----" in data:
        return masked("\n".join(lines)).split("\n")
    return lines


def shown(lines: list[str], number: int) -> str:
    """Masking is slow, so it is left until a line is shown or matches a search."""
    before = lines[number - 1] if number else ""
    return _shown(before[-_CONTEXT_LENGTH:], lines[number])


@lru_cache(maxsize=1024)
def _shown(before: str, line: str) -> str:
    # In a list that is printed one item a line, a secret's name is on the line before.
    text = masked(f"{before}\n{line[: 2 * _LONGEST_LINE]}").partition("\n")[2]
    start = printable(text[:_LONGEST_LINE].expandtabs(4))
    return f"{start}…" if len(text) > _LONGEST_LINE else start


def traceback_in(lines: list[str], error: str) -> int | None:
    """Where the traceback of an error begins; if none is named, the last traceback."""
    starts = [number for number, line in enumerate(lines) if _TRACEBACK.search(line)]
    ends = (n for n in reversed(range(len(lines))) if error and error[:40] in lines[n])
    end = next(ends, len(lines))
    return max(
        (start for start in starts if start <= end), default=end if end < len(lines) else None
    )

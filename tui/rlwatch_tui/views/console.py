"""The end of a console log, as lines to show."""

import re
from functools import lru_cache

from rlwatch_tui.sources.formats.console.bars import split_bar
from rlwatch_tui.sources.formats.console.lines import decode, split_writer
from rlwatch_tui.text.formatting import plain
from rlwatch_tui.text.secrets import masked

TAIL_BYTES = 1024 * 1024
_MOST_LINES = 5000
_LONGEST_LINE = 4000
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
    return lines[::-1]


@lru_cache(maxsize=1024)
def shown(line: str) -> str:
    """Masking is slow, so it is left until a line is shown or matches a search."""
    text = masked(line[: 2 * _LONGEST_LINE])
    return plain(text[:_LONGEST_LINE].expandtabs(4)) + "…" * (len(text) > _LONGEST_LINE)


def traceback_in(lines: list[str], error: str) -> int | None:
    """Where the traceback of an error begins; if none is named, the last traceback."""
    starts = [number for number, line in enumerate(lines) if _TRACEBACK.search(line)]
    ends = (n for n in reversed(range(len(lines))) if error and error[:40] in lines[n])
    end = next(ends, len(lines))
    return max(
        (start for start in starts if start <= end), default=end if end < len(lines) else None
    )

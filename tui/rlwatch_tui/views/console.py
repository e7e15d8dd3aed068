"""The end of a console log, as lines to show."""

from functools import lru_cache

from rlwatch_tui.sources.formats.console.bars import split_bar
from rlwatch_tui.sources.formats.console.lines import decode, split_writer
from rlwatch_tui.text.formatting import printable
from rlwatch_tui.text.secrets import masked

TAIL_BYTES = 1024 * 1024
_MAX_LINES = 5000
_MAX_LINE_LENGTH = 4000
_CONTEXT_LENGTH = 200
# An error is found in the log by this many of its first characters.
_ERROR_START_LENGTH = 40
_TRACEBACK = "Traceback (most recent call last)"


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
        if len(lines) == _MAX_LINES:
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
    text = masked(f"{before}\n{line[: 2 * _MAX_LINE_LENGTH]}").partition("\n")[2]
    start = printable(text[:_MAX_LINE_LENGTH].expandtabs(4))
    return f"{start}…" if len(text) > _MAX_LINE_LENGTH else start


def traceback_in(lines: list[str], error: str) -> int | None:
    """Where the traceback of an error begins; if none is named, the last traceback.

    For an error that has no traceback, it is the error's own line.
    """
    error_line = None
    if error:
        start = error[:_ERROR_START_LENGTH]
        error_line = max((n for n, line in enumerate(lines) if start in line), default=None)
    if error_line is not None:
        lines = lines[: error_line + 1]
    return max((n for n, line in enumerate(lines) if _TRACEBACK in line), default=error_line)

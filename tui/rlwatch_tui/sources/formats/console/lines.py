"""From a console log's bytes to clean lines."""

from itertools import pairwise
from typing import NamedTuple

from rlwatch_tui.text.patterns import pattern

_ESCAPES = pattern(r"\x1b\[[0-9;?]*[A-Za-z]")
# What Docker, Ray, torchrun and Slurm put before a worker's output.
_WRITER_PREFIX = pattern(
    r"(?:\d{4}-\d\d-\d\dT[\d:.]+Z ?)?"
    r"((?:\([^()]{1,80} pid=[^()]{1,60}\) |\[(?:rank|default)\d+\]: ?| {0,3}\d{1,4}: )*)"
)
_WRITER_INITIALS = frozenset("([ 0123456789")
# `srun --label` puts the task's number before each line, and breaks a line after this many bytes.
_SRUN_LABEL = pattern(rb" {0,3}\d{1,4}: ")
_SRUN_LINE_BYTES = 1024
_LABELLED_LENGTHS = range(_SRUN_LINE_BYTES + 4, _SRUN_LINE_BYTES + 8)
_ROW_START = pattern(r"\{'|(?i:\bstep)\W{0,3}\d")
_PAIR = pattern(r"[A-Za-z'][:=] ?'?-?\d")
# How a complete row or progress bar ends.
COMPLETE_ENDINGS = ("}", "it/s]", "s/it]")
_SEPARATORS = (", '", " - ", " | ", "=")
_TERMINAL_WIDTHS = range(40, 401)
MAX_LINE_BYTES = 200_000
# Completions are printed inside a table, and may hold anything. Its lines begin with this.
TABLE_EDGE = "│"


class Line(NamedTuple):
    # Which process printed it, if a launcher says so.
    writer: str
    text: str


def decode(raw: bytes) -> str:
    text = raw[:MAX_LINE_BYTES].decode(errors="replace").lstrip("\ufeff")
    if "\x1b" in text:
        text = _ESCAPES.sub("", text)
    return text.replace("\0", "")


def split_writer(text: str) -> Line:
    match = _WRITER_PREFIX.match(text) if text[:1] in _WRITER_INITIALS else None
    if not (match and match.end()):
        return Line("", text)
    return Line(match[1].strip(), text[match.end() :])


class LabelJoiner:
    """Joins the long lines that `srun --label` broke."""

    def __init__(self) -> None:
        # The start of a broken line, by its label.
        self._held: dict[bytes, bytes] = {}

    def join(self, lines: list[bytes]) -> list[bytes]:
        joined = []
        for line in lines:
            may_be_a_part = self._held or len(line) in _LABELLED_LENGTHS
            match = _SRUN_LABEL.match(line) if may_be_a_part else None
            if not (match and line.endswith(b"\n")):
                joined.append(line)
                continue
            label = match[0]
            part = line[match.end() :]
            whole = self._held.pop(label, label) + part
            if len(part) == _SRUN_LINE_BYTES + 1 and len(whole) < MAX_LINE_BYTES:
                self._held[label] = whole[:-1]
            else:
                joined.append(whole)
        return joined

    def release(self) -> list[bytes]:
        """The lines that were held back."""
        lines = [line + b"\n" for line in self._held.values()]
        self._held = {}
        return lines


class Unwrapper:
    """Joins the lines that a terminal broke at its right edge, in text copied from one."""

    def __init__(self) -> None:
        self._width: int | None = None
        self._held = b""

    def join(self, lines: list[bytes]) -> list[bytes]:
        """A line that fills the width is held back until the next one comes."""
        if max(map(len, lines), default=0) > 3 * _TERMINAL_WIDTHS.stop:
            self._width = None
            return [*self.release(), *lines]
        if self._width is None and any(line.endswith(b"\r") for line in lines[:-1]):
            # A terminal acts on a carriage return, so text that was copied from one has none.
            return lines
        texts = [decode(line).rstrip("\r\n") for line in lines]
        widest = max(map(len, texts), default=0)
        if self._width is None or widest > self._width:
            self._width = widest if _is_wrapped(texts, widest) else None
        if self._width is None:
            return [*self.release(), *lines]
        joined = []
        for line, text in zip(lines, texts, strict=True):
            if _ROW_START.match(split_writer(text).text):
                joined += self.release()
            # A space at the edge is lost in copying, which leaves the line one short.
            if len(text) >= self._width - 1 and not text.endswith(COMPLETE_ENDINGS):
                self._held = (self._held + text.ljust(self._width).encode())[:MAX_LINE_BYTES]
            else:
                joined.append(self._held + line)
                self._held = b""
        return joined

    def release(self) -> list[bytes]:
        """The line that was held back, if any."""
        if not self._held:
            return []
        line = self._held + b"\n"
        self._held = b""
        return [line]


def _is_wrapped(texts: list[str], width: int) -> bool:
    """Whether at least two rows fill the width and go on in the next line."""
    if width not in _TERMINAL_WIDTHS:
        return False
    broken_rows = 0
    for text, following in pairwise(texts):
        if len(text) >= width - 1 and _is_broken_row(text, following):
            broken_rows += 1
    return broken_rows >= 2


def _is_broken_row(text: str, following: str) -> bool:
    if text.endswith(COMPLETE_ENDINGS) or not _ROW_START.search(text):
        return False
    if not _PAIR.search(following) or _ROW_START.search(following):
        return False
    if split_writer(following).text != following:
        return False
    return any(text.count(separator) > 1 and separator in following for separator in _SEPARATORS)

"""Paragraphs, wrapped to the pane, which can scroll."""

from collections.abc import Iterator
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

from rlwatch_tui.text.matcher import Marks
from rlwatch_tui.ui.lines import (
    GAP,
    Line,
    Span,
    boxed,
    joined,
    more_below,
    pad,
    padded,
    shorten,
    wrap,
)
from rlwatch_tui.ui.widgets.panel import Panel

_MIN_FRAMED_HEIGHT = 4


class Paragraph(NamedTuple):
    text: str
    style: str = ""
    label: str = ""
    label_style: str = "dim"
    # It stands before each of the lines.
    margin: Span = ("", "")
    # The parts of the text to highlight.
    marks: Marks = ()


class Page(NamedTuple):
    paragraphs: tuple[Paragraph, ...]
    title: str
    note: str = ""


class Prose(Panel[Page]):
    def __init__(self) -> None:
        super().__init__()
        self._top = 0
        self._goes_to_match = False

    def scroll_to_match(self) -> None:
        self._goes_to_match = True
        self.redraw()

    def scroll_to_top(self) -> None:
        self.scroll_by(-self._top)

    def scroll_by(self, lines: int) -> None:
        self._top = max(self._top + lines, 0)
        self.redraw()

    def draw(self, value: Page, width: int, height: int) -> list[Line]:
        frame = 1 if height >= _MIN_FRAMED_HEIGHT else 0
        room = height - 2 * frame
        lines = _flow(value.paragraphs, width - 2 * frame - 2)
        if self._goes_to_match:
            self._goes_to_match = False
            self._top = max(_first_match(lines) - room // 2, 0)
        self._top = min(self._top, max(len(lines) - room, 0))
        shown = lines[self._top : self._top + room]
        if not frame:
            return shown
        title: Line = [(shorten(value.title, width - 5), "strong")]
        footnote = more_below(len(lines) - self._top - room)
        return boxed(padded(shown, room), width, title, value.note, footnote)


def _first_match(lines: list[Line]) -> int:
    for y, line in enumerate(lines):
        if any(style == "match" for _, style in line):
            return y
    return 0


def _flow(paragraphs: tuple[Paragraph, ...], width: int) -> list[Line]:
    label_width = max((cell_len(each.label) + 2 for each in paragraphs if each.label), default=0)
    lines: list[Line] = []
    for paragraph in paragraphs:
        label = paragraph.label
        indent = label_width if label else 0
        for spans in _lines(paragraph, max(width - indent - len(paragraph.margin[0]), 2)):
            lines.append(
                [GAP, (pad(label, indent), paragraph.label_style), paragraph.margin, *spans]
            )
            label = ""
    return lines


def _lines(paragraph: Paragraph, width: int) -> Iterator[Line]:
    text = paragraph.text
    parts = _wrapped(text, width)
    if not paragraph.marks:
        yield from ([(part, paragraph.style)] for part in parts)
        return
    styles = [paragraph.style] * len(text)
    for start, end in paragraph.marks:
        styles[start:end] = ["match"] * (end - start)
    # Wrapping only leaves out spaces, so each character is found further on in the text.
    position = -1
    for part in parts:
        spans = []
        for character in part:
            position = text.index(character, position + 1)
            spans.append((character, styles[position]))
        yield joined(spans)


def _wrapped(text: str, width: int) -> list[str]:
    # A line that fits keeps its spacing, as code needs.
    if cell_len(text) <= width:
        return [text]
    return wrap(text, width) or chop_cells(text, width)

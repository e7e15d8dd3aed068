"""Paragraphs, wrapped to the pane, which can scroll."""

import re
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

from rlwatch_tui.ui.lines import GAP, Line, boxed, pad, shorten, wrap
from rlwatch_tui.ui.widgets.panel import Panel


class Paragraph(NamedTuple):
    text: str
    style: str = ""
    label: str = ""
    label_style: str = "dim"


class Page(NamedTuple):
    paragraphs: tuple[Paragraph, ...]
    title: str
    note: str = ""
    # Text to highlight, in any case.
    sought: str = ""


class Prose(Panel[Page]):
    def __init__(self) -> None:
        super().__init__()
        self._top = 0
        self._seeks = False

    def scroll_to_match(self) -> None:
        """Of the page that is drawn next."""
        self._seeks = True

    def scroll_by(self, lines: int) -> None:
        self._top = max(self._top + lines, 0)
        self.redraw()

    def draw(self, value: Page, width: int, height: int) -> list[Line]:
        framed = height >= 4
        inner, room = (width - 2, height - 2) if framed else (width, height)
        lines = _flow(value.paragraphs, inner - 2)
        if value.sought:
            lines = [highlighted(line, value.sought) for line in lines]
        if self._seeks:
            hits = (y for y, line in enumerate(lines) if any(s == "match" for _, s in line))
            self._top, self._seeks = max(next(hits, 0) - room // 2, 0), False
        self._top = min(self._top, max(len(lines) - room, 0))
        shown = lines[self._top : self._top + room]
        if not framed:
            return shown
        below = len(lines) - self._top - room
        title: Line = [(shorten(value.title, width - 5), "strong")]
        return boxed(
            shown + [[]] * (room - len(shown)), width, title, value.note, f"↓ {below}" * (below > 0)
        )


def highlighted(line: Line, sought: str) -> Line:
    text, style = line[-1]
    parts = re.split(f"({re.escape(sought)})", text, flags=re.IGNORECASE)
    return [*line[:-1], *((part, "match" if i % 2 else style) for i, part in enumerate(parts))]


def _flow(paragraphs: tuple[Paragraph, ...], width: int) -> list[Line]:
    column = max((cell_len(each.label) + 2 for each in paragraphs if each.label), default=0)
    lines: list[Line] = []
    for text, style, label, label_style in paragraphs:
        indent = column if label else 0
        room = max(width - indent, 2)
        # A line that fits keeps its spacing, as code needs.
        texts = [text] if cell_len(text) <= room else wrap(text, room) or chop_cells(text, room)
        lines += [
            [GAP, (pad("" if index else label, indent), label_style), (part, style)]
            for index, part in enumerate(texts)
        ]
    return lines

"""A few sentences, wrapped, each cut short only when all cannot fit."""

from typing import NamedTuple

from rlwatch_tui.ui.lines import GAP, Line, Span, wrap
from rlwatch_tui.ui.widgets.panel import Panel


class Sentences(NamedTuple):
    each: tuple[Span, ...]
    most_lines: int


class Notes(Panel[Sentences]):
    fits_content = True

    def draw(self, value: Sentences, width: int, height: int) -> list[Line]:
        shown = value.each[: value.most_lines]
        rooms = [len(wrap(text, width - 2)) for text, _ in shown]
        while sum(rooms) > value.most_lines:
            rooms[max(reversed(range(len(rooms))), key=rooms.__getitem__)] -= 1
        return [
            [GAP, (line, style)]
            for (text, style), room in zip(shown, rooms, strict=True)
            for line in wrap(text, width - 2, room)
        ]

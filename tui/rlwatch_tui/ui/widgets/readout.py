"""Short items that flow over a fixed number of lines, such as the values at the cursor."""

from typing import NamedTuple

from rlwatch_tui.ui.lines import GAP, Line, Span, shorten, width_of
from rlwatch_tui.ui.widgets.panel import Panel

# An item is never split between lines.
Item = tuple[Span, ...]


class Flow(NamedTuple):
    items: tuple[Item, ...]
    lines: int = 1


def remark(text: str, lines: int = 1) -> Flow:
    item: Item = ((text, "dim"),)
    return Flow((item,), lines)


class Readout(Panel[list[Flow]]):
    fits_content = True

    def draw(self, value: list[Flow], width: int, height: int) -> list[Line]:
        lines: list[Line] = []
        for items, room in value:
            flowed: list[Line] = [[]]
            for item in items:
                if flowed[-1] and width_of(flowed[-1]) + width_of(item) + 2 > width:
                    flowed.append([])
                flowed[-1] += [GAP, *_within(item, width - 2), GAP]
            # Always as many lines, so that the chart does not jump as the cursor moves.
            lines += (flowed + [[]] * room)[:room]
        return lines


def _within(item: Item, width: int) -> Line:
    *start, (text, style) = item
    return [*start, (shorten(text, width - width_of(start)), style)]

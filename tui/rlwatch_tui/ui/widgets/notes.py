"""A few lines of text that are only as high as they need to be: sentences, or short items."""

from typing import NamedTuple

from rlwatch_tui.ui.lines import GAP, Line, Span, padded, shorten, width_of, wrap
from rlwatch_tui.ui.widgets.panel import Panel


class Sentences(NamedTuple):
    each: tuple[Span, ...]
    max_lines: int


class Notes(Panel[Sentences]):
    """Sentences, wrapped. They are cut short only when all cannot fit, the longest first."""

    fits_content = True

    def draw(self, value: Sentences, width: int, height: int) -> list[Line]:
        shown = value.each[: value.max_lines]
        line_counts = [len(wrap(text, width - 2)) for text, _ in shown]
        while sum(line_counts) > value.max_lines:
            _, last_of_longest = max((lines, index) for index, lines in enumerate(line_counts))
            line_counts[last_of_longest] -= 1
        lines: list[Line] = []
        for (text, style), line_count in zip(shown, line_counts, strict=True):
            lines += [[GAP, (line, style)] for line in wrap(text, width - 2, line_count)]
        return lines


# An item is never split between lines.
Item = tuple[Span, ...]


class Flow(NamedTuple):
    items: tuple[Item, ...]
    lines: int = 1


def remark(text: str) -> Flow:
    item: Item = ((text, "dim"),)
    return Flow((item,))


class Readout(Panel[list[Flow]]):
    """Items that flow over a fixed number of lines, such as the values at the cursor."""

    fits_content = True

    def draw(self, value: list[Flow], width: int, height: int) -> list[Line]:
        lines: list[Line] = []
        for flow in value:
            flowed: list[Line] = [[]]
            for item in flow.items:
                if flowed[-1] and width_of(flowed[-1]) + width_of(item) + 2 > width:
                    flowed.append([])
                flowed[-1] += [GAP, *_shortened(item, width - 2), GAP]
            # Always as many lines, so that the chart does not jump as the cursor moves.
            lines += padded(flowed[: flow.lines], flow.lines)
        return lines


def _shortened(item: Item, width: int) -> Line:
    *start, (text, style) = item
    return [*start, (shorten(text, width - width_of(start)), style)]

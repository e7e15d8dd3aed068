"""Exact values at the cursor."""

from typing import NamedTuple

from rlwatch_tui.ui.lines import GAP, Line, Span, shorten, width_of
from rlwatch_tui.ui.widgets.panel import Panel


class Values(NamedTuple):
    # Each group is a line or more of items; an item is never split between lines.
    groups: tuple[tuple[tuple[Span, ...], ...], ...]
    most_lines: tuple[int, ...]


class Readout(Panel[Values]):
    fits_content = True

    def draw(self, value: Values, width: int, height: int) -> list[Line]:
        lines: list[Line] = []
        for group, most in zip(value.groups, value.most_lines, strict=True):
            flowed: list[Line] = [[]]
            for item in group:
                if flowed[-1] and width_of(flowed[-1]) + width_of(item) + 2 > width:
                    flowed.append([])
                flowed[-1] += [GAP, *_within(item, width - 2), GAP]
            # Always as many lines, so that the chart does not jump as the cursor moves.
            lines += (flowed + [[]] * most)[:most]
        return lines


def _within(item: tuple[Span, ...], width: int) -> Line:
    *start, (text, style) = item
    return [*start, (shorten(text, width - width_of(start)), style)]

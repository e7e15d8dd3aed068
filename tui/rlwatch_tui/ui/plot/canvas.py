"""The one place that calls plotext: dots in, styled lines of braille out."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from plotext._monitor import monitor_class

from rlwatch_tui.text.braille import BLANK, DOT_BITS
from rlwatch_tui.ui.lines import Line, joined
from rlwatch_tui.views.charts.x_axis import XAxis

DOTS_ACROSS = 2
DOTS_DOWN = 4
_BACKDROP = 0

# In dots from the bottom left.
Point = tuple[int, int]


class Layer(NamedTuple):
    """A later layer replaces the cells that it touches."""

    style: str
    points: Sequence[Point]
    joined: bool = True


def cell_of(axis: XAxis, step: float, width: int) -> int:
    return axis.column(step, width * DOTS_ACROSS) // DOTS_ACROSS


def paint(
    layers: Sequence[Layer], width: int, height: int, backdrop: Iterable[Point] = ()
) -> list[Line]:
    """The backdrop's dots show in the cells that no layer touches, in the style `raw`."""
    layers = [layer for layer in layers if layer.points]
    if not layers or width < 1 or height < 1:
        return [[(" " * width, "")] for _ in range(height)]
    # plotext's public functions share one plot, and clip it to the terminal's size.
    plot = monitor_class()
    plot.set_size([width, height])
    plot.set_frame(False)
    plot.set_xticks([])
    plot.set_yticks([])
    plot.set_xlim(0, width * DOTS_ACROSS - 1)
    plot.set_ylim(0, height * DOTS_DOWN - 1)
    # Colour numbers only tell the layers apart; the stylesheet holds the real colours.
    styles = {_BACKDROP: "raw"}
    for colour, layer in enumerate(layers, start=1):
        points = _bends(layer.points) if layer.joined else layer.points
        xs, ys = zip(*points, strict=True)
        plot.draw(list(xs), list(ys), lines=layer.joined, marker="braille", color=colour)
        styles[colour] = layer.style
    plot.build_plot()
    # Its cells, and not the string of escape codes that we would have to take apart.
    cells = plot.matrix
    for (column, row), bits in _braille_cells(backdrop).items():
        if cells.marker[row][column] == " ":
            cells.marker[row][column] = chr(BLANK + bits)
            cells.fullground[row][column] = _BACKDROP
    rows = zip(cells.marker, cells.fullground, strict=True)
    return [_spans("".join(chars), colours, styles) for chars, colours in rows][::-1]


def _bends(points: Sequence[Point]) -> list[Point]:
    """The same line from fewer points: plotext's time goes by their number."""
    if len(points) < 3:
        return list(points)
    bends = [points[0]]
    for before, point, after in zip(points, points[1:], points[2:], strict=False):
        if not before[1] == point[1] == after[1]:
            bends.append(point)
    return [*bends, points[-1]]


def _braille_cells(dots: Iterable[Point]) -> dict[Point, int]:
    """Loose dots outnumber a line's, and would double plotext's time."""
    cells: dict[Point, int] = defaultdict(int)
    for x, y in dots:
        cells[x // DOTS_ACROSS, y // DOTS_DOWN] |= DOT_BITS[y % DOTS_DOWN][x % DOTS_ACROSS]
    return cells


def _spans(text: str, colours: list[int], styles: dict[int, str]) -> Line:
    line = []
    start = 0
    style = ""
    for colour, run in groupby(colours):
        end = start + len(list(run))
        # Blanks keep the style before them, which saves most of the escape codes.
        style = styles.get(colour, style)
        line.append((text[start:end], style))
        start = end
    return joined(line)

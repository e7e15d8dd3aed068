"""The one place that calls plotext: dots in, styled lines of braille out."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from plotext._figure import _figure_class

from rlwatch_tui.ui.lines import Line

DOTS_ACROSS, DOTS_DOWN = 2, 4


class Layer(NamedTuple):
    """Points in dots from the bottom left. A later layer replaces the cells that it touches."""

    style: str
    points: Sequence[tuple[int, int]]
    joined: bool = True


def paint(layers: Sequence[Layer], width: int, height: int) -> list[Line]:
    layers = _thinned(layers)
    if not layers or width < 1 or height < 1:
        return [[(" " * width, "")] for _ in range(height)]
    # plotext's public functions share one figure, and clip it to the terminal's size.
    figure = _figure_class()
    figure._limit_size(False, False)
    figure.plot_size(width, height)
    figure.theme("clear")
    figure.frame(False)
    figure.xticks([])
    figure.yticks([])
    figure.xlim(0, width * DOTS_ACROSS - 1)
    figure.ylim(0, height * DOTS_DOWN - 1)
    # Colour numbers only tell the layers apart; the stylesheet holds the real colours.
    for colour, layer in enumerate(layers, start=1):
        xs, ys = zip(*layer.points, strict=True)
        draw = figure.plot if layer.joined else figure.scatter
        draw(list(xs), list(ys), marker="braille", color=colour)
    # `build` would join the cells into a string of escape codes, only for us to take it apart.
    figure._set_sizes()
    figure._build_matrix()
    cells = figure.monitor.matrix
    styles = {colour: layer.style for colour, layer in enumerate(layers, start=1)}
    rows = zip(cells.marker, cells.fullground, strict=True)
    return [_spans("".join(chars), colours, styles) for chars, colours in rows][::-1]


def _thinned(layers: Sequence[Layer]) -> list[Layer]:
    """The same picture from fewer points: plotext's time goes by their number."""
    covered: set[tuple[int, int]] = set()
    thinned = []
    for layer in reversed(layers):
        points = layer.points
        cells = [(x // DOTS_ACROSS, y // DOTS_DOWN) for x, y in points]
        if layer.joined:
            threes = zip(points, points[1:], points[2:], strict=False)
            bends = (b for a, b, c in threes if not a[1] == b[1] == c[1])
            kept = [*points[:1], *bends, *points[1:][-1:]]
        else:
            kept = [point for point, cell in zip(points, cells, strict=True) if cell not in covered]
        covered.update(cells)
        if kept:
            thinned.append(layer._replace(points=kept))
    return thinned[::-1]


def _spans(text: str, colours: list[int], styles: dict[int, str]) -> Line:
    line, start = [], 0
    for colour, run in groupby(colours):
        end = start + len(list(run))
        line.append((text[start:end], styles.get(colour, "")))
        start = end
    return line

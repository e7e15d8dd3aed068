"""A plot in its frame: the title above, the cursor, and below it the steps and their marks."""

from rlwatch_tui.ui.lines import GAP, Line, Span, edge, joined, overwritten, width_of
from rlwatch_tui.ui.names import shorten_among
from rlwatch_tui.ui.plot.canvas import cell_of
from rlwatch_tui.ui.plot.plot import Painted, paint_plot
from rlwatch_tui.views import labels
from rlwatch_tui.views.charts.chart import CHECKPOINT, Chart
from rlwatch_tui.views.charts.x_axis import Unit

_MIN_WIDTH = 22
_MIN_HEIGHT = 4
# The two sides, and the gap after the labels.
_FRAME_WIDTH = 3
_CELLS_PER_LABEL = 8
# The cells of the bottom edge that a label may cover.
_PLAIN_EDGE = "─━"
_TICK = "┬"


def draw_chart(chart: Chart, width: int, height: int, names: tuple[str, ...] = ()) -> list[Line]:
    """Its title is kept distinct from the `names` of the charts around it."""
    if width < _MIN_WIDTH or height < _MIN_HEIGHT:
        return [[(" " * width, "")] for _ in range(height)]
    border = "accent" if chart.selected else "border"
    painted = paint_plot(chart.plot, width - _FRAME_WIDTH, height - 2)
    steps = chart.plot.steps
    body = painted.body
    if chart.cursor is not None and steps.first <= chart.cursor <= steps.last:
        cell = cell_of(chart.plot.x_axis, chart.cursor, painted.width)
        body = [_with_cursor(line, cell) for line in body]
    side = ("│", border)
    corner = ("╰" + "─" * (width - painted.width - 2), border)
    lines = [_title(chart, painted, width, border, names)]
    for label, line in zip(painted.labels, body, strict=True):
        lines.append([side, (label, "dim"), GAP, *line, side])
    lines.append([corner, *step_axis(chart, painted.width, border), ("╯", border)])
    return lines


def step_at(chart: Chart, x: int, width: int, height: int) -> int | None:
    """The step under a column of the drawn chart."""
    if width < _MIN_WIDTH or height < _MIN_HEIGHT:
        return None
    inner = paint_plot(chart.plot, width - _FRAME_WIDTH, height - 2).width
    left = width - 1 - inner
    share = min(max((x - left) / max(inner - 1, 1), 0), 1)
    return round(chart.plot.x_axis.step_at(share))


def _with_cursor(line: Line, cell: int) -> Line:
    under = "".join(text for text, _ in line)[cell]
    if under == " ":
        return overwritten(line, cell, ("│", "cursor"))
    return overwritten(line, cell, (under, "selected"))


def _title(chart: Chart, painted: Painted, width: int, border: str, names: tuple[str, ...]) -> Line:
    metric = chart.plot.traces[0].metric
    latest = ""
    # With a cursor, or several runs, one latest value would mislead.
    if chart.shows_latest and chart.cursor is None and chart.plot.raw:
        latest = f" {labels.latest(metric)}"
    name = shorten_among(metric.label, names, width - len(latest) - 5)
    title: Line = [(name, "title" if chart.selected else "strong"), (latest, "")]
    # Overlaid runs have a legend of their own.
    for trace in chart.plot.traces[1:]:
        if not trace.tag and width_of(title) + len(trace.name) + 10 <= width:
            title.append((f"  ━ {trace.name}", trace.style))
    notes = []
    if chart.plot.unit is not Unit.STEPS:
        notes.append(f"by {chart.plot.unit.value}")
    if painted.peak is not None:
        notes += [f"peak {labels.value(metric, painted.peak)}", "log"]
    notes += [labels.inferred_key(metric), chart.caption]
    while notes and width_of(title) + len(labels.dotted(notes)) + 7 > width:
        notes.pop()
    return edge("╭╮", title, labels.dotted(notes), width, border)


def step_axis(chart: Chart, width: int, border: str) -> Line:
    """Later marks cover earlier ones. A label with no room beside its tick is left out."""
    steps = chart.plot.steps
    axis = chart.plot.x_axis
    cells: list[Span] = [("─", border)] * width
    for mark in chart.marks:
        if mark.through is not None and mark.step <= steps.last and mark.through >= steps.first:
            start = max(cell_of(axis, mark.step, width), 0)
            stop = min(cell_of(axis, mark.through, width) + 1, width)
            for index in range(start, stop):
                cells[index] = ("━", mark.style)
    for mark in chart.marks:
        if steps.first <= mark.step <= steps.last:
            cells[cell_of(axis, mark.step, width)] = (mark.symbol, mark.style)
    # A tick is already in the axis's own unit, and needs no converting from steps.
    amounts = axis._replace(spent=None)
    for amount, label in axis.ticks(max(width // _CELLS_PER_LABEL + 1, 2)):
        _place_label(cells, label, cell_of(amounts, amount, width))
    return joined(cells)


def _place_label(cells: list[Span], label: str, tick: int) -> None:
    """After the tick or, failing that, before it. A checkpoint's mark there serves as the tick."""

    def is_free(start: int, stop: int) -> bool:
        is_inside = 0 <= start <= stop <= len(cells)
        return is_inside and all(char in _PLAIN_EDGE for char, _ in cells[start:stop])

    follows_label = tick > 0 and cells[tick - 1][0].isalnum()
    if follows_label or cells[tick][0] not in _PLAIN_EDGE + CHECKPOINT:
        return
    if is_free(tick + 1, tick + 1 + len(label)):
        start = tick + 1
    # With a free cell before it, so that it is not read as the label of another mark.
    elif is_free(tick - len(label) - 1, tick):
        start = tick - len(label)
    else:
        return
    cells[start : start + len(label)] = [(char, "dim") for char in label]
    if cells[tick][0] != CHECKPOINT:
        cells[tick] = (_TICK, "dim")

"""The bottom edge of a chart: labels with their ticks, and alerts and checkpoints marked."""

from rlwatch_tui.ui.lines import Line, Span, joined
from rlwatch_tui.ui.plot.canvas import cell_of
from rlwatch_tui.views.charts.chart import CHECKPOINT, Chart

_CELLS_A_LABEL = 8
_RULES = "─━"
_TICK = "┬"


def step_axis(chart: Chart, width: int, border: str) -> Line:
    """Later marks cover earlier ones. A label with no room beside its tick is left out."""
    steps, axis = chart.plot.steps, chart.plot.x_axis
    cells: list[Span] = [("─", border)] * width
    for mark in chart.marks:
        if mark.through is not None and mark.step <= steps.last and mark.through >= steps.first:
            start, end = (cell_of(axis, step, width) for step in (mark.step, mark.through))
            for index in range(max(start, 0), min(end + 1, width)):
                cells[index] = ("━", mark.style)
    for mark in chart.marks:
        if steps.first <= mark.step <= steps.last:
            cells[cell_of(axis, mark.step, width)] = (mark.symbol, mark.style)
    for amount, label in axis.ticks(most=max(width // _CELLS_A_LABEL + 1, 2)):
        _place(cells, label, cell_of(axis._replace(spent=None), amount, width))
    return joined(cells)


def _place(cells: list[Span], label: str, at: int) -> None:
    """After the tick or, failing that, before it. A checkpoint's mark there serves as the tick."""

    def is_free(start: int, end: int) -> bool:
        return 0 <= start <= end <= len(cells) and all(c[0] in _RULES for c in cells[start:end])

    follows_label = at > 0 and cells[at - 1][0].isalnum()
    if follows_label or cells[at][0] not in _RULES + CHECKPOINT:
        return
    if is_free(at + 1, at + 1 + len(label)):
        start = at + 1
    # With a free cell before it, so that it is not read as the label of another mark.
    elif is_free(at - len(label) - 1, at):
        start = at - len(label)
    else:
        return
    cells[start : start + len(label)] = [(char, "dim") for char in label]
    if cells[at][0] != CHECKPOINT:
        cells[at] = (_TICK, "dim")

"""The bottom edge of a chart: step labels, with alerts and checkpoints marked."""

from collections.abc import Sequence

from rlwatch_tui.ui.lines import Line, Span, joined
from rlwatch_tui.ui.plot.canvas import DOTS_ACROSS
from rlwatch_tui.views.charts.chart import Mark
from rlwatch_tui.views.charts.columns import Steps

_CELLS_A_LABEL = 8
_RULES = "─━"


def step_axis(steps: Steps, marks: Sequence[Mark], width: int, border: str) -> Line:
    """Later marks cover earlier ones. Labels move aside for a symbol, or are left out."""

    def cell(step: float) -> int:
        return steps.column(step, width * DOTS_ACROSS) // DOTS_ACROSS

    cells: list[Span] = [("─", border)] * width
    for mark in marks:
        if mark.through is not None:
            for index in range(max(cell(mark.step), 0), min(cell(mark.through) + 1, width)):
                cells[index] = ("━", mark.style)
    for mark in marks:
        if steps.first <= mark.step <= steps.last:
            cells[cell(mark.step)] = (mark.symbol, mark.style)
    ticks = _round_steps(steps, most=max(width // _CELLS_A_LABEL + 1, 2))
    for tick in ticks:
        _place(cells, _label(tick, ticks), cell(tick))
    return joined(cells)


def _place(cells: list[Span], label: str, at: int) -> None:
    centred = min(max(at - len(label) // 2, 0), len(cells) - len(label))
    for start in (centred, at + 1, at - len(label)):
        end = start + len(label)
        neighbours = cells[max(start - 1, 0) : end + 1]
        if (
            0 <= start < end <= len(cells)
            and all(text in _RULES for text, _ in cells[start:end])
            and not any(style == "dim" and text.isalnum() for text, style in neighbours)
        ):
            cells[start:end] = [(char, "dim") for char in label]
            return


def _round_steps(steps: Steps, most: int) -> range:
    """At most `most` multiples of 1, 2 or 5 times a power of ten, if that leaves two or more."""
    ticks = range(steps.first, steps.last + 1, max(steps.last - steps.first, 1))
    for every in (factor * 10**power for power in range(17) for factor in (1, 2, 5)):
        multiples = range(-(-steps.first // every) * every, steps.last + 1, every)
        if len(multiples) < 2:
            break
        ticks = multiples
        if len(ticks) <= most:
            break
    return ticks


def _label(step: int, ticks: range) -> str:
    thousands = ticks.start % 1000 == ticks.step % 1000 == 0
    return f"{step // 1000:,}k" if thousands and step else f"{step:,}"

"""The phrases that spread or vanished, in the words of the screen and the reports."""

import re

from rlwatch_tui.runs.snapshot import Metric
from rlwatch_tui.store.text import Change, TextFindings
from rlwatch_tui.text.formatting import count, number, percent, signed
from rlwatch_tui.text.matcher import Marks
from rlwatch_tui.views.charts.chart import ONSET, Chart, Mark, Plot, Trace
from rlwatch_tui.views.charts.columns import Steps

HEADINGS = ("phrase", "early", "late", "since", "earns")
KEY_TO_TABLE = (
    "Early and late are the shares of completions that hold the phrase. Earns is the reward with "
    "it less that without, within groups that hold both; ~ marks one that noise may explain."
)
# The reports list no more.
MOST_REPORTED = 6


def cells(change: Change) -> tuple[str, ...]:
    since = "gradual" if change.onset_step is None else f"{change.onset_step:,}"
    shares = (percent(change.early_share), percent(change.late_share))
    return change.text, *shares, since, _earnings(change)


def _earnings(change: Change) -> str:
    if change.paid is None:
        return "unknown"
    if change.paid and not change.has_clear_pay:
        return f"~{signed(change.paid, 2)}"
    return signed(change.paid, 2)


def table(text: TextFindings) -> list[tuple[str, ...]]:
    """With its headings; empty if nothing changed."""
    rows = list(map(cells, reported(text)))
    return [HEADINGS, *rows] if rows else []


def reported(text: TextFindings) -> list[Change]:
    """The largest, and always the one that the verdict names."""
    chosen = list(text.changes[:MOST_REPORTED])
    named = text.named
    if named and named not in chosen:
        chosen[-1] = named
    return chosen


def sentence(change: Change) -> str:
    """Without the phrase, which the caller sets apart."""
    words = f"{percent(change.early_share)} → {percent(change.late_share)}"
    words += ", gradually" if change.onset_step is None else f" since step {change.onset_step:,}"
    if change.paid is None:
        return words
    words += f", earns {signed(change.paid, 2)}"
    if change.paid_error:
        words += f" ±{number(change.paid_error, 1)}"
    return words


def basis(text: TextFindings) -> str:
    noun = "evaluated completion" if text.is_held_out else "completion"
    return f"{count(text.completions_compared, noun)} of {count(text.steps_compared, 'step')}"


def why_none(text: TextFindings) -> str | None:
    """None if the run has no completions that we know of."""
    if text.problem:
        return text.problem
    if text.steps_compared:
        return f"No phrase spread or vanished in {basis(text)}."
    if text.steps:
        return f"The completions of {count(text.steps, 'step')} are too few to compare."
    return None


def metric_of(change: Change) -> Metric:
    return Metric("", change.text, change.shares, is_fraction=True)


def chart_of(change: Change, whole: Steps) -> Chart:
    plot = Plot((Trace(metric_of(change)),), whole)
    marks = () if change.onset_step is None else (Mark(change.onset_step, ONSET, "accent"),)
    return Chart(plot, marks, caption="share of completions")


def marks_in(text: str, change: Change) -> Marks:
    return tuple(match.span() for match in re.finditer(change.regex, text))

"""The text of `rlwatch check`."""

import textwrap
from collections.abc import Collection, Iterator, Sequence

from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.text.formatting import count, plain
from rlwatch_tui.views import labels
from rlwatch_tui.views.machine import job_line

_LABEL_WIDTH = 10
_MOST_ALERTS = 6


def write_reports(
    runs: Sequence[Snapshot], now: float, width: int, told: Collection[Problem]
) -> str:
    """`told` are problems reported elsewhere, which are not repeated."""
    if len(runs) == 1:
        return _report(runs[0], now, width, told)
    runs = sorted(runs, key=lambda run: run.rank)
    cells = [(run.health.name, run.name, labels.progress(run), run.state.value) for run in runs]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for run, row in zip(runs, cells, strict=True):
        lines.append("  ".join(map(str.ljust, row, widths)).rstrip())
        indent = " " * (widths[0] + 2)
        for text in (run.verdict.summary, *_notices(run, told)):
            lines += textwrap.wrap(
                text, max(width, 40), initial_indent=indent, subsequent_indent=indent
            )
    return "\n".join(lines)


def _report(run: Snapshot, now: float, width: int, told: Collection[Problem]) -> str:
    header = " · ".join(filter(None, (run.name, labels.progress(run), *labels.status(run, now))))
    lines = textwrap.wrap(header, width, subsequent_indent="  ")
    for label, paragraphs in _sections(run, told):
        if paragraphs and label in (run.health.name, "Alerts", "Latest"):
            lines.append("")
        for index, paragraph in enumerate(paragraphs):
            lines += textwrap.wrap(
                paragraph,
                max(width, 40),
                initial_indent=("" if index else label).ljust(_LABEL_WIDTH),
                subsequent_indent=" " * (_LABEL_WIDTH + 2 * (len(paragraphs) > 1)),
                break_long_words=False,
                break_on_hyphens=False,
            )
    return "\n".join(lines)


def _sections(run: Snapshot, told: Collection[Problem]) -> Iterator[tuple[str, list[str]]]:
    yield run.health.name, [run.verdict.summary]
    yield "Cost", [run.verdict.cost] if run.verdict.cost else []
    yield "Restart", [run.verdict.way_back] if run.verdict.way_back else []
    yield "Do", list(run.verdict.advice)
    yield "Alerts", _alert_table(run)
    yield "Latest", [labels.latest_values(run)] if run.metrics else []
    yield "Unchecked", [labels.unchecked_briefly(run)] if labels.has_unchecked(run) else []
    yield "Inferred", [inferred] if (inferred := labels.inferred(run)) else []
    yield "Job", [job_line(run.job)] if run.job else []
    yield "Muted", [", ".join(run.judgement.muted)] if run.judgement.muted else []
    yield "Source", [hint] if (hint := labels.freshness_hint(run)) else []
    yield "Notice", _notices(run, told)


def _notices(run: Snapshot, told: Collection[Problem]) -> list[str]:
    return [plain(str(problem)) for problem in run.problems if problem not in told]


def _alert_table(run: Snapshot) -> list[str]:
    alerts = run.alerts_by_urgency
    cells = [labels.alert_cells(alert) for alert in alerts[:_MOST_ALERTS]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rows = [
        "  ".join((*map(str.ljust, row, widths), alert.wording.brief))
        for row, alert in zip(cells, alerts, strict=False)
    ]
    if len(alerts) > len(rows):
        rows.append(f"and {count(len(alerts) - len(rows), 'other')}; --json lists all")
    return rows

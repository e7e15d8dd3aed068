"""The text of `rlwatch check`."""

import textwrap
from collections.abc import Collection, Iterator, Sequence

from rlwatch_tui.alerts.verdict.text import quoted
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.text.formatting import count, plain
from rlwatch_tui.views import changes, labels
from rlwatch_tui.views.evaluation import best_checkpoint_step, set_table
from rlwatch_tui.views.machine import job_line
from rlwatch_tui.views.resume import advised_resume
from rlwatch_tui.views.timing import who_waits

_LABEL_WIDTH = 10
_MIN_WIDTH = 40
_MAX_ALERTS = 6


def write_reports(
    runs: Sequence[Snapshot], now: float, width: int, told: Collection[Problem]
) -> str:
    """`told` are problems reported elsewhere, which are not repeated."""
    if len(runs) == 1:
        return _report(runs[0], now, width, told)
    return _list_of_runs(runs, now, width, told)


def _list_of_runs(
    runs: Sequence[Snapshot], now: float, width: int, told: Collection[Problem]
) -> str:
    runs = sorted(runs, key=lambda run: run.rank)
    cells = [
        (
            run.health.name,
            run.name,
            labels.progress(run),
            labels.state(run) or run.state.value,
            labels.place(run, now),
        )
        for run in runs
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for run, row in zip(runs, cells, strict=True):
        lines.append("  ".join(map(str.ljust, row, widths)).rstrip())
        indent = " " * (widths[0] + 2)
        for text in (run.verdict.summary, *_notices(run, told)):
            lines += textwrap.wrap(
                text, max(width, _MIN_WIDTH), initial_indent=indent, subsequent_indent=indent
            )
    return "\n".join(lines)


def _report(run: Snapshot, now: float, width: int, told: Collection[Problem]) -> str:
    header = labels.dotted((run.name, labels.progress(run), *labels.status(run, now)))
    lines = textwrap.wrap(header, width, subsequent_indent="  ")
    for label, paragraphs in _sections(run, told):
        if paragraphs and label in (run.health.name, "Alerts", "Held out", "Text", "Latest"):
            lines.append("")
        lines += _labelled(label, paragraphs, width)
        if label == "Do":
            lines += _resume(run, width)
    return "\n".join(lines)


def _resume(run: Snapshot, width: int) -> Iterator[str]:
    """What is to be typed is never wrapped, so that it can be pasted."""
    if resume := advised_resume(run):
        label = "Resume"
        for line in resume.shown_lines:
            yield label.ljust(_LABEL_WIDTH) + line
            label = ""
        yield from _labelled("", [resume.note], width)


def _labelled(label: str, paragraphs: list[str], width: int) -> Iterator[str]:
    # Of several paragraphs, each has a hanging indent, so that they can be told apart.
    indent = _LABEL_WIDTH + 2 if len(paragraphs) > 1 else _LABEL_WIDTH
    for paragraph in paragraphs:
        yield from textwrap.wrap(
            paragraph,
            max(width, _MIN_WIDTH),
            initial_indent=label.ljust(_LABEL_WIDTH),
            subsequent_indent=" " * indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
        label = ""


def _sections(run: Snapshot, told: Collection[Problem]) -> Iterator[tuple[str, list[str]]]:
    yield run.health.name, [run.verdict.summary]
    if run.verdict.cost:
        yield "Cost", [run.verdict.cost]
    if run.verdict.way_back:
        yield "Restart", [run.verdict.way_back]
    yield "Do", list(run.verdict.advice)
    yield "Alerts", _alert_table(run)
    if run.evaluation:
        yield "Held out", _evaluation_table(run)
    yield "Text", _change_list(run)
    if run.metrics:
        yield "Latest", [labels.latest_values(run)]
    yield "Time", [" ".join(filter(None, (run.workload.bottleneck, who_waits(run.workload))))]
    if incident := labels.earlier_incident(run):
        yield "Earlier", [incident]
    if inferred := labels.inferred(run):
        yield "Inferred", [inferred]
    if run.job:
        yield "Job", [job_line(run.job)]
    if run.judgement.muted:
        yield "Muted", [", ".join(run.judgement.muted)]
    if hint := labels.freshness_hint(run):
        yield "Source", [hint]
    yield "Notice", _notices(run, told)


def _notices(run: Snapshot, told: Collection[Problem]) -> list[str]:
    return [plain(str(problem)) for problem in run.problems if problem not in told]


def _evaluation_table(run: Snapshot) -> list[str]:
    table = set_table(run)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    if (step := best_checkpoint_step(run)) is not None:
        rows.append(f"The best checkpoint on disk is {run.saved.name_of(step)}.")
    return rows


def _change_list(run: Snapshot) -> list[str]:
    listed = changes.reported(run.text)
    if not listed and run.text.steps_compared:
        return [changes.why_none(run.text) or ""]
    return [f"{quoted(change)} {changes.sentence(change)}" for change in listed]


def _alert_table(run: Snapshot) -> list[str]:
    alerts = run.alerts_by_urgency
    cells = [labels.alert_cells(alert) for alert in alerts[:_MAX_ALERTS]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rows = [
        "  ".join((*map(str.ljust, row, widths), alert.wording.brief))
        for row, alert in zip(cells, alerts, strict=False)
    ]
    if len(alerts) > len(rows):
        rows.append(f"and {count(len(alerts) - len(rows), 'other')}; --json lists all")
    return rows

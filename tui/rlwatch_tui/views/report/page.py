"""One self-contained page for a run or a sweep, with no script and nothing to fetch."""

import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rlwatch_tui import __version__
from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.text.excerpts import safe_lines
from rlwatch_tui.text.formatting import count, number
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.views import changes, comparison_table, evaluation, labels, settings
from rlwatch_tui.views.charts.chart import RUN_STYLES, Chart, Plot
from rlwatch_tui.views.charts.spans import whole_run
from rlwatch_tui.views.charts.traces import (
    marks_for,
    overlaid,
    run_style,
    trace_of,
    with_evaluation,
)
from rlwatch_tui.views.report.markup import Html, table, tag, together
from rlwatch_tui.views.report.samples import Sample, samples_of
from rlwatch_tui.views.report.svg import figure
from rlwatch_tui.views.resume import advised_resume

DOCTYPE = "<!doctype html>"
# Should anything ever get through unescaped, the browser still runs and fetches nothing.
_HEAD = (
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
# These bound the page's size, however long or many the runs.
_MAX_CHARTS = 12
_MAX_CHARTS_IN_A_SWEEP = 3
_MAX_ALERTS = 20
_MAX_SETTINGS = 400
_MAX_RUNS_IN_FULL = 8
_MAX_SAMPLE_LENGTH = 1600
_MAX_SAMPLE_LENGTH_IN_A_SWEEP = 500
_OVERLAID = (Role.REWARD, Role.EVAL_REWARD, Role.KL, Role.ENTROPY, Role.LENGTH, Role.TIED)
_OVERLAY_SMOOTHING = 14
_KEY_TO_CHARTS = (
    "The line is smoothed, and the pale band holds every raw value. A dashed line is an alert's "
    "onset or a resume, and a tick on the axis is a checkpoint."
)


def write_page(runs: Sequence[Snapshot], now: float) -> str:
    if len(runs) == 1:
        title = runs[0].name
        content = _one_run(runs[0])
    else:
        title = count(len(runs), "run")
        content = _sweep(runs)
    style = Html(Path(__file__).with_name("page.css").read_text("utf-8"))
    made = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(now))
    footer = tag("footer", f"Made by rlwatch {__version__} on {made}.")
    head = tag("head", Html(_HEAD), tag("title", f"{title} · rlwatch"), tag("style", style))
    body = tag("body", tag("h1", title), *content, footer)
    return f"{DOCTYPE}\n{tag('html', head, body, lang='en')}\n"


def _one_run(run: Snapshot) -> Iterator[Html]:
    yield tag("p", labels.outline(run), class_="dim")
    yield _verdict(run)
    yield _charts(run, _MAX_CHARTS)
    yield _small_print(_KEY_TO_CHARTS)
    if run.evaluation:
        yield from _evaluation(run)
    yield tag("h2", "Alerts")
    yield _alerts(run)
    if labels.has_unchecked(run):
        yield _small_print(f"Not checked: {labels.unchecked(run)}")
    if run.text.changes:
        yield from _changes(run)
    yield tag("h2", "Completions")
    yield _completions(run, _MAX_SAMPLE_LENGTH)
    yield tag("h2", "Settings")
    yield from _settings(run)


def _sweep(runs: Sequence[Snapshot]) -> Iterator[Html]:
    yield tag("p", labels.dotted(labels.tally(runs)), class_="dim")
    comparisons = comparison_table.comparisons(runs)
    for title, comparison in comparisons:
        yield tag("h2", title)
        if remarks := comparison_table.remarks(comparison):
            yield tag("div", *(tag("p", each) for each in remarks), class_="verdict info")
        yield table(comparison_table.table(comparison, full_names=True), "wide")
    yield _small_print(comparison_table.KEY_TO_COLUMNS)
    _, by_run = comparisons[0]
    best = [each.runs[0] for each in by_run.best_first[:RUN_STYLES]]
    yield tag("h2", "Side by side" if len(best) == len(runs) else f"The best {len(best)}")
    yield from _side_by_side(best)
    yield tag("h2", "Each run, the worst first")
    yield _small_print(_KEY_TO_CHARTS)
    for index, run in enumerate(sorted(runs, key=lambda run: run.rank)):
        yield _run_of_a_sweep(run, in_full=index < _MAX_RUNS_IN_FULL)


def _side_by_side(runs: Sequence[Snapshot]) -> Iterator[Html]:
    legend = (tag("b", f"━ {run.name}", class_=run_style(i)) for i, run in enumerate(runs))
    yield tag("p", *legend, class_="legend")
    whole = whole_run(metric for run in runs for metric in run.metrics)
    figures = []
    for role in _OVERLAID:
        if logged := [metric for run in runs if (metric := run.metric(role))]:
            plot = Plot(overlaid(runs, logged[0]), whole, smoothing=_OVERLAY_SMOOTHING, raw=False)
            figures.append(figure(Chart(plot, caption="smoothed")))
    yield tag("div", *figures, class_="columns")


def _run_of_a_sweep(run: Snapshot, in_full: bool) -> Html:
    parts = [tag("h3", run.name, " ", tag("small", labels.outline(run))), _verdict(run)]
    if in_full:
        summary = tag("summary", "Alerts and completions")
        completions = _completions(run, _MAX_SAMPLE_LENGTH_IN_A_SWEEP)
        parts.append(_charts(run, _MAX_CHARTS_IN_A_SWEEP))
        parts.append(tag("details", summary, _alerts(run), completions))
    return tag("section", *parts, class_="run")


def _small_print(text: str) -> Html:
    return tag("p", tag("small", text))


def _verdict(run: Snapshot) -> Html:
    verdict = run.verdict
    parts = [tag("p", tag("b", run.health.name, class_=run.health.word), " ", verdict.summary)]
    if advice := [tag("li", each) for each in (verdict.way_back, *verdict.advice) if each]:
        parts.append(tag("ul", *advice))
    if resume := advised_resume(run):
        parts += [tag("p", "To resume:"), *(tag("pre", line) for line in resume.shown_lines)]
        if resume.note:
            parts.append(_small_print(resume.note))
    notices = [labels.notice(run, problem) for problem in run.problems[:_MAX_ALERTS]]
    remarks = (verdict.cost, *settings.changes_at_resumes(run), *notices)
    parts += [_small_print(each) for each in remarks if each]
    return tag("div", *parts, class_=f"verdict {run.health.word}")


def _main_metrics(run: Snapshot) -> list[Metric]:
    """Reward, then the metrics that show the trouble, then the rest in their usual order."""
    troubled = [run.by_key(alert.metric) for alert in run.alerts_by_urgency]
    known = [each for each in run.metrics if each.role or each.part] or run.metrics
    usual = [each for each in known if each.role is not Role.EVAL_REWARD]
    in_order = filter(None, (run.metric(Role.REWARD), *troubled, *usual))
    return list(dict.fromkeys(in_order))


def _charts(run: Snapshot, limit: int) -> Html:
    whole = whole_run(run.metrics)
    figures = []
    for metric in _main_metrics(run)[:limit]:
        traces = with_evaluation(run, metric)
        caption = "evaluation in purple" if len(traces) > 1 else ""
        figures.append(figure(Chart(Plot(traces, whole), marks_for(run, metric), caption=caption)))
    return tag("div", *figures, class_="columns")


def _evaluation(run: Snapshot) -> Iterator[Html]:
    yield tag("h2", "Evaluation")
    yield table(evaluation.set_table(run), "wide")
    whole = whole_run(run.metrics)
    keys = [each.key for each in evaluation.results_of(run)][:_MAX_CHARTS]
    figures = []
    for metric in filter(None, map(run.by_key, keys)):
        plot = Plot((trace_of(run, metric, None),), whole)
        figures.append(figure(Chart(plot, marks_for(run, metric))))
    yield tag("div", *figures, class_="columns")
    if checkpoints := evaluation.checkpoint_table(run):
        yield table(checkpoints, "wide")
    yield _small_print(evaluation.KEY_TO_TABLES)


def _changes(run: Snapshot) -> Iterator[Html]:
    yield tag("h2", "Changes in the text")
    yield table(changes.table(run.text), "wide")
    whole = whole_run(run.metrics)
    charts = (changes.chart_of(change, whole) for change in changes.reported(run.text))
    yield tag("div", *map(figure, charts), class_="columns")
    yield _small_print(f"Counted in {changes.basis(run.text)}. {changes.KEY_TO_TABLE}")


def _alerts(run: Snapshot) -> Html:
    if not run.alerts:
        return tag("p", "No alerts.")
    items = []
    for alert in run.alerts_by_urgency[:_MAX_ALERTS]:
        severity, rule, span = labels.alert_cells(alert)
        opening = tag("b", severity, class_=labels.alert_style(alert))
        items.append(tag("li", opening, " ", tag("b", rule), f" {span}. {alert.wording.message}"))
    if more := len(run.alerts) - len(items):
        items.append(tag("li", f"and {count(more, 'other')}"))
    return tag("ul", *items)


def _settings(run: Snapshot) -> Iterator[Html]:
    every = settings.settings_of(run)[:_MAX_SETTINGS]
    if not every:
        yield tag("p", settings.NONE_LOGGED)
    if important := [each for each in every if each.is_important]:
        yield _settings_table(important)
    if rest := every[len(important) :]:
        summary = tag("summary", count(len(rest), "other setting"))
        yield tag("details", summary, _settings_table(rest))


def _settings_table(listed: Iterable[settings.Setting]) -> Html:
    rows = [["setting", "value"]]
    for setting in listed:
        value = setting.texts[0]
        if setting.history:
            value += f" ({setting.history})"
        rows.append([setting.label, value])
    return table(rows)


def _completions(run: Snapshot, max_length: int) -> Html:
    sides, notes = samples_of(run)
    columns = []
    for title, samples in sides:
        texts = [_sample(each, max_length) for each in samples]
        columns.append(tag("div", tag("h3", title), *texts))
    remarks = [tag("p", note, class_="dim") for note in notes[:_MAX_ALERTS]]
    return together((tag("div", *columns, class_="columns"), *remarks))


def _sample(sample: Sample, max_length: int) -> Html:
    parts = [
        tag("small", "prompt, whose group tied" if sample.tied else "prompt"),
        tag("pre", _clipped(sample.prompt, max_length // 2), class_="dim"),
    ]
    for completion in sample.completions:
        title = "completion"
        if completion.total is not None:
            title += f", reward {number(completion.total)}"
        parts += [tag("small", title), tag("pre", _clipped(completion.text, max_length))]
    return tag("div", *parts, class_="sample")


def _clipped(text: str, max_length: int) -> str:
    """Both ends are kept, since the answer comes last."""
    text = "\n".join(safe_lines(text)).strip() or "(empty)"
    # Leaving out a few characters would save less than it takes to say so.
    if len(text) <= max_length + 40:
        return text
    half = max_length // 2
    return f"{text[:half]}\n[… {count(len(text) - 2 * half, 'character')} …]\n{text[-half:]}"

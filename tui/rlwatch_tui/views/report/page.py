"""One self-contained page for a run or a sweep, with no script and nothing to fetch."""

import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rlwatch_tui import __version__
from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.text.excerpts import safe_lines
from rlwatch_tui.text.formatting import count, number
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.views import comparison_table, labels, settings
from rlwatch_tui.views.charts.chart import RUN_STYLES, Chart, Plot
from rlwatch_tui.views.charts.marks import marks_for, run_style
from rlwatch_tui.views.charts.spans import whole_run
from rlwatch_tui.views.charts.traces import overlaid, with_evaluation
from rlwatch_tui.views.report.markup import Html, table, tag, together
from rlwatch_tui.views.report.samples import Sample, samples_of
from rlwatch_tui.views.report.svg import figure

DOCTYPE = "<!doctype html>"
# Should anything ever get through unescaped, the browser still runs and fetches nothing.
_HEAD = (
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
# These bound the page's size, however long or many the runs.
_MOST_CHARTS, _MOST_ALERTS, _MOST_SETTINGS, _MOST_RUNS_IN_FULL = 12, 20, 400, 8
_LONGEST_SAMPLE, _LONGEST_SAMPLE_IN_A_SWEEP = 1600, 500
_OVERLAID = (Role.REWARD, Role.EVAL_REWARD, Role.KL, Role.ENTROPY, Role.LENGTH, Role.TIED)
_OVERLAY_SMOOTHING = 14
_KEY_TO_CHARTS = (
    "The line is smoothed, and the pale band holds every raw value. A dashed line is an alert's "
    "onset or a resume, and a tick on the axis is a checkpoint."
)


def write_page(runs: Sequence[Snapshot], now: float) -> str:
    title = runs[0].name if len(runs) == 1 else count(len(runs), "run")
    body = _one_run(runs[0]) if len(runs) == 1 else _sweep(runs)
    style = Html(Path(__file__).with_name("page.css").read_text("utf-8"))
    made = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(now))
    footer = tag("footer", f"Made by rlwatch {__version__} on {made}.")
    head = tag("head", Html(_HEAD), tag("title", f"{title} · rlwatch"), tag("style", style))
    return (
        f"{DOCTYPE}\n{tag('html', head, tag('body', tag('h1', title), *body, footer), lang='en')}\n"
    )


def _one_run(run: Snapshot) -> Iterator[Html]:
    yield tag("p", labels.outline(run), class_="dim")
    yield _verdict(run)
    yield _charts(run, _main_metrics(run, _MOST_CHARTS))
    yield tag("p", tag("small", _KEY_TO_CHARTS))
    yield from (tag("h2", "Alerts"), _alerts(run))
    if labels.has_unchecked(run):
        yield tag("p", tag("small", f"Not checked: {labels.unchecked(run)}"))
    yield from (tag("h2", "Completions"), _completions(run, _LONGEST_SAMPLE))
    yield from (tag("h2", "Settings"), *_settings(run))


def _sweep(runs: Sequence[Snapshot]) -> Iterator[Html]:
    yield tag("p", " · ".join(labels.tally(runs)), class_="dim")
    comparisons = comparison_table.comparisons(runs)
    for title, comparison in comparisons:
        yield tag("h2", title)
        if remarks := comparison_table.remarks(comparison):
            yield tag("div", *(tag("p", each) for each in remarks), class_="verdict info")
        yield table(comparison_table.table(comparison, full_names=True), "wide")
    yield tag("p", tag("small", comparison_table.KEY_TO_COLUMNS))
    best = [each.runs[0] for each in comparisons[0][1].standings[:RUN_STYLES]]
    yield tag("h2", "Side by side" if len(best) == len(runs) else f"The best {len(best)}")
    legend = (tag("b", f"━ {run.name}", class_=run_style(i)) for i, run in enumerate(best))
    yield tag("p", *legend, class_="legend")
    whole = whole_run(metric for run in best for metric in run.metrics)
    logged = (next(filter(None, (run.metric(role) for run in best)), None) for role in _OVERLAID)
    lines = (tuple(trace for _, trace in overlaid(best, each)) for each in logged if each)
    plots = (Plot(traces, whole, smoothing=_OVERLAY_SMOOTHING, raw=False) for traces in lines)
    charts = (figure(Chart(plot, caption="smoothed")) for plot in plots)
    yield tag("div", *charts, class_="columns")
    yield tag("h2", "Each run, the worst first")
    yield tag("p", tag("small", _KEY_TO_CHARTS))
    for index, run in enumerate(sorted(runs, key=lambda run: run.rank)):
        parts = [tag("h3", run.name, " ", tag("small", labels.outline(run))), _verdict(run)]
        if index < _MOST_RUNS_IN_FULL:
            more = (_alerts(run), _completions(run, _LONGEST_SAMPLE_IN_A_SWEEP))
            parts.append(_charts(run, _main_metrics(run, 3)))
            parts.append(tag("details", tag("summary", "Alerts and completions"), *more))
        yield tag("section", *parts, class_="run")


def _verdict(run: Snapshot) -> Html:
    verdict, health = run.verdict, run.health
    advice = [tag("li", each) for each in (verdict.way_back, *verdict.advice) if each]
    notices = (labels.notice(run, problem) for problem in run.problems[:_MOST_ALERTS])
    remarks = filter(None, (verdict.cost, *settings.changes_at_resumes(run), *notices))
    return tag(
        "div",
        tag("p", tag("b", health.name, class_=health.word), " ", verdict.summary),
        tag("ul", *advice) if advice else "",
        *(tag("p", tag("small", each)) for each in remarks),
        class_=f"verdict {health.word}",
    )


def _main_metrics(run: Snapshot, most: int) -> list[Metric]:
    """Reward, then the metrics that show the trouble, then the rest in their usual order."""
    troubled = (run.by_key(alert.metric) for alert in run.alerts_by_urgency)
    known = [each for each in run.metrics if each.role or each.part] or run.metrics
    usual = (each for each in known if each.role is not Role.EVAL_REWARD)
    return list(dict.fromkeys(filter(None, (run.metric(Role.REWARD), *troubled, *usual))))[:most]


def _charts(run: Snapshot, metrics: Iterable[Metric]) -> Html:
    whole, figures = whole_run(run.metrics), []
    for metric in metrics:
        traces = tuple(trace for _, trace in with_evaluation(run, metric))
        caption = "evaluation in purple" * (len(traces) > 1)
        figures.append(figure(Chart(Plot(traces, whole), marks_for(run, metric), caption=caption)))
    return tag("div", *figures, class_="columns")


def _alerts(run: Snapshot) -> Html:
    items = []
    for alert in run.alerts_by_urgency[:_MOST_ALERTS]:
        severity, rule, span = labels.alert_cells(alert)
        opening = tag("b", severity, class_=labels.alert_style(alert))
        items.append(tag("li", opening, " ", tag("b", rule), f" {span}. {alert.wording.message}"))
    if more := len(run.alerts) - len(items):
        items.append(tag("li", f"and {count(more, 'other')}"))
    return tag("ul", *items) if items else tag("p", "No alerts.")


def _settings(run: Snapshot) -> Iterator[Html]:
    def rows(some: Iterable[settings.Setting]) -> Html:
        cells = ([e.label, e.texts[0] + f" ({e.history})" * bool(e.history)] for e in some)
        return table([["setting", "value"], *cells])

    every = settings.settings_of(run)[:_MOST_SETTINGS]
    if not every:
        yield tag("p", settings.NONE_LOGGED)
    if important := [each for each in every if each.is_important]:
        yield rows(important)
    if rest := every[len(important) :]:
        yield tag("details", tag("summary", count(len(rest), "other setting")), rows(rest))


def _completions(run: Snapshot, longest: int) -> Html:
    sides, notes = samples_of(run)
    columns = (
        tag("div", tag("h3", title), *(_sample(each, longest) for each in samples))
        for title, samples in sides
    )
    said = (tag("p", note, class_="dim") for note in notes[:_MOST_ALERTS])
    return together((tag("div", *columns, class_="columns"), *said))


def _sample(sample: Sample, longest: int) -> Html:
    parts = [tag("small", "prompt" + ", whose group tied" * sample.tied)]
    parts.append(tag("pre", _clipped(sample.prompt, longest // 2), class_="dim"))
    for each in sample.completions:
        reward = "" if each.total is None else f", reward {number(each.total)}"
        parts += [tag("small", f"completion{reward}"), tag("pre", _clipped(each.text, longest))]
    return tag("div", *parts, class_="sample")


def _clipped(text: str, longest: int) -> str:
    """Both ends are kept, since the answer comes last."""
    text, half = "\n".join(safe_lines(text)).strip() or "(empty)", longest // 2
    if len(text) <= longest + 40:
        return text
    return f"{text[:half]}\n[… {count(len(text) - 2 * half, 'character')} …]\n{text[-half:]}"

"""The first screen: is the run going, is it learning, and if not, since when."""

import time
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container
from textual.screen import Screen

from rlwatch_tui import phrases
from rlwatch_tui.snapshot import Snapshot
from rlwatch_tui.sources.source import Problem
from rlwatch_tui.store.roles import Role
from rlwatch_tui.text import listing, plain
from rlwatch_tui.ui.keys import EVERYWHERE, Key, bindings, hints
from rlwatch_tui.ui.marks import line_style, marks_for
from rlwatch_tui.ui.plot.chart import Chart
from rlwatch_tui.ui.plot.columns import Steps
from rlwatch_tui.ui.widgets.alert_panel import AlertPanel, Digest
from rlwatch_tui.ui.widgets.chart_grid import ChartGrid
from rlwatch_tui.ui.widgets.key_hints import KeyHints
from rlwatch_tui.ui.widgets.metric_list import Listing, MetricList
from rlwatch_tui.ui.widgets.placeholder import Placeholder, Situation
from rlwatch_tui.ui.widgets.run_header import Heading, RunHeader
from rlwatch_tui.ui.widgets.verdict_bar import Statement, VerdictBar

_WINDOW_ROWS = 100
_EXPECTED_ROLES = (Role.KL, Role.TIED, Role.ENTROPY)
_ALL_ADVICE_FROM = 36
_FAR = 1_000_000

KEYS = (
    Key(
        "↑ ↓ j k",
        {"up,k,left,h": "move(-1)", "down,j,right,l": "move(1)"},
        "Previous or next metric",
        ("↑↓", "metric"),
    ),
    Key("PgUp PgDn", {"pageup": "move(-10)", "pagedown": "move(10)"}, "Ten metrics at a time"),
    Key("g G", {"home,g": f"move(-{_FAR})", "end,G": f"move({_FAR})"}, "First or last metric"),
    Key(
        "w",
        {"w": "swap_window"},
        "Swap which of charts and sparklines show the recent window, and which the whole run",
        ("w", "window"),
    ),
)


class _Shape(NamedTuple):
    """How a pane of some size is shared out."""

    name: str
    charts: bool
    verdict_lines: int
    alert_rows: int

    @classmethod
    def of(cls, width: int, height: int) -> "_Shape":
        if height < 15:
            return cls("strip", False, min(max(height // 3, 1), 4), 0)
        if width < 64:
            return cls("side", height >= 30, height // 3, 2 if height < 30 else 4)
        return cls("full", True, max(min(height // 4 - 1, 8), 3), max(height // 7, 1))


class OverviewScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = bindings(KEYS)
    keys: ClassVar[tuple[Key, ...]] = KEYS

    def __init__(self, run: Snapshot) -> None:
        super().__init__()
        self._run = run
        self._selected_key: str | None = None
        self._charts_recent = False
        self._header, self._verdict, self._placeholder = RunHeader(), VerdictBar(), Placeholder()
        self._charts, self._list, self._alerts = ChartGrid(), MetricList(), AlertPanel()
        self._body, self._footer = Container(self._charts, self._list, id="body"), KeyHints()

    def compose(self) -> ComposeResult:
        self._update()
        yield from (self._header, self._verdict, self._placeholder)
        yield from (self._body, self._alerts, self._footer)

    def on_resize(self) -> None:
        self._update()

    def show(self, run: Snapshot) -> None:
        self._run = run
        self._update()

    def action_move(self, by: int) -> None:
        metrics = self._run.metrics
        if metrics:
            self._selected_key = metrics[min(max(self._selected() + by, 0), len(metrics) - 1)].key
            self._update()

    def action_swap_window(self) -> None:
        self._charts_recent = not self._charts_recent
        self._update()

    def _selected(self) -> int:
        keys = [metric.key for metric in self._run.metrics]
        return keys.index(self._selected_key) if self._selected_key in keys else 0

    def _update(self) -> None:
        run, (width, height) = self._run, self.app.size
        shape = _Shape.of(width, height)
        if not self.has_class(shape.name):
            self.set_classes(shape.name)
        has_data = bool(run.metrics)
        self._verdict.display = self._body.display = has_data
        self._placeholder.display = not has_data
        self._charts.display = shape.charts
        self._alerts.display = has_data and shape.alert_rows > 0
        self._footer.display = height >= 10
        self._header.show(Heading.of(run, time.time()))
        self._footer.show(hints((*KEYS, *EVERYWHERE)))
        if not has_data:
            self._placeholder.show(Situation.of(run))
            return
        notices = tuple(_notice(run, problem) for problem in run.problems)
        verdict, roomy = run.verdict, height >= _ALL_ADVICE_FROM
        advice = tuple(filter(None, (verdict.way_back, *verdict.advice[: None if roomy else 1])))
        hint = (verdict.cost if roomy else None) or phrases.freshness_hint(run)
        self._verdict.show(
            Statement(run.health, verdict.summary, advice, notices, shape.verdict_lines, hint)
        )
        self._alerts.show(Digest(run.alerts, shape.alert_rows, _calm(run)))
        self._show_metrics(shape)

    def _show_metrics(self, shape: _Shape) -> None:
        run, selected = self._run, self._selected()
        views = _views(run)
        chart_view, list_view = reversed(views) if self._charts_recent else views
        styles = tuple(line_style(run, metric) for metric in run.metrics)
        self._charts.show(
            tuple(
                Chart(
                    metric,
                    chart_view.steps,
                    marks_for(run, metric),
                    styles[index],
                    selected=index == selected,
                    caption=chart_view.caption if self._charts_recent else "",
                )
                for index, metric in enumerate(run.metrics)
            )
        )
        absent = [role.label for role in _EXPECTED_ROLES if not run.metric(role)]
        footnote = f"no {', '.join(absent)} logged" if absent and run.metric(Role.REWARD) else ""
        framed = shape.name != "strip"
        self._list.show(Listing(run.metrics, styles, selected, *list_view, footnote, framed))


class _View(NamedTuple):
    steps: Steps
    caption: str


def _views(run: Snapshot) -> tuple[_View, _View]:
    """The whole run, and its recent window."""
    series = [metric.series for metric in run.metrics]
    first, last = min(each.steps[0] for each in series), max(each.last_step for each in series)
    longest = max(series, key=len)
    whole = Steps(0 if first <= last // 10 else first, last)
    if len(longest) <= _WINDOW_ROWS:
        return _View(whole, "whole run"), _View(Steps(first, last), "whole run")
    start = longest.steps[len(longest) - _WINDOW_ROWS - 1]
    return _View(whole, "whole run"), _View(Steps(start, last), f"last {last - start:,} steps")


def _notice(run: Snapshot, problem: Problem) -> str:
    inside = problem.path != run.path and problem.path.is_relative_to(run.path)
    name = problem.path.relative_to(run.path) if inside else problem.path.name or problem.path
    return plain(f"{name}: {problem.cause}")


def _calm(run: Snapshot) -> str:
    names = [name for name, _ in run.unavailable]
    return f"None. Not checked: {listing(names)}." if names else "None."

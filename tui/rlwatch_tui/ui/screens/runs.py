"""Several runs: which is in trouble, which is best, and what was set differently."""

import time
from collections.abc import Iterable
from pathlib import Path

from textual.widget import Widget

from rlwatch_tui.alerts.verdict.verdict import Health
from rlwatch_tui.runs.snapshot import Origin
from rlwatch_tui.text.formatting import count, duration, plain
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.ui.keys import (
    ABOUT_A_RUN,
    EVERYWHERE,
    LOG,
    MACHINE,
    PROMPTS,
    SETTINGS,
    Key,
    entering,
    moving,
)
from rlwatch_tui.ui.lines import Span, shorten_name
from rlwatch_tui.ui.screens.base import ListScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.notes import Notes, Sentences
from rlwatch_tui.ui.widgets.one_chart import OneChart
from rlwatch_tui.ui.widgets.run_header import Heading
from rlwatch_tui.ui.widgets.table import Cell, Column, Entry, Listing, Spark, Table
from rlwatch_tui.ui.widgets.verdict_bar import Statement, VerdictBar
from rlwatch_tui.views import labels
from rlwatch_tui.views.charts.chart import RUN_STYLES, Chart, Plot
from rlwatch_tui.views.charts.marks import marks_for
from rlwatch_tui.views.charts.spans import whole_run
from rlwatch_tui.views.charts.traces import overlaid, with_evaluation
from rlwatch_tui.views.comparison import Comparison, Standing, compare
from rlwatch_tui.views.comparison_table import Field, fields, remarks, sorted_by
from rlwatch_tui.views.settings import written

# How readily each column is left out of a narrow pane. Settings go from the right.
_EXPENDABLE = {"health": 0, "run": 0, "reward": 1, "step": 2, "best eval": 3, "KL": 4}
_EXPENDABLE |= {"worst alert": 6, "age": 7, "state": 8}
_SETTING, _MINOR_SETTING, _PICTURE = 5, 9, 10
_WORDS = ("health", "worst alert", "state")
_LONGEST_HEADING, _LONGEST_VALUE = 14, 24
_VERDICT_FROM, _NOTES_FROM, _LEAST_CHART = 14, 12, 5
# The header and the footer; a table's frame and headings.
_EDGES, _FRAME = 2, 3


class RunsScreen(ListScreen):
    KEYS = (
        *moving("run"),
        entering("Open this run", "open"),
        Key(
            "Space",
            {"space": "mark"},
            "Mark this run for comparing, or unmark it",
            ("space", "mark"),
        ),
        Key(
            "< >",
            {"less_than_sign,comma": "sort(-1)", "greater_than_sign,full_stop": "sort(1)"},
            "Sort by the previous or next column, which brings it into view",
            ("<>", "sort"),
            ("Sort by the previous column", "Sort by the next column"),
        ),
        Key("i", {"i": "reverse"}, "Invert the order"),
        Key("o", {"o": "compare"}, "Overlay the marked runs and this one", ("o", "overlay")),
        SETTINGS._replace(help="Settings that differ: of the marked runs and this one, or of all"),
        Key("=", {"equals_sign": "by_seed"}, "Group the runs that differ only by seed, or stop"),
        *(*ABOUT_A_RUN, PROMPTS, MACHINE, LOG),
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self._marked: list[Path] = []
        self._sort, self._reverse, self._by_seed = "health", False, False
        self._compared: tuple[object, bool, Comparison] | None = None
        self._table, self._verdict = Table(), VerdictBar()
        self._notes, self._details, self._chart = Notes(), Notes(), OneChart()

    def widgets(self) -> Iterable[Widget]:
        return self._table, self._notes, self._chart, self._details, self._verdict

    def _comparison(self) -> Comparison:
        runs, kept = self.session.runs, self._compared
        if kept is None or kept[0] is not runs or kept[1] != self._by_seed:
            kept = self._compared = (runs, self._by_seed, compare(runs, self._by_seed))
        return kept[2]

    def _fields(self) -> list[Field]:
        now, comparison = time.time(), self._comparison()

        def age(each: Standing) -> float | None:
            return now - each.worst.liveness.written_at if each.worst.liveness.written_at else None

        after = (
            Field("worst alert", "worst alert", _alert, lambda s: _alert(s) or None, False),
            Field("age", "age", lambda s: duration(age(s) or 0) * bool(age(s)), age, False),
            Field("state", "state", _state, lambda s: _state(s) or None, False),
        )
        return [
            Field(
                "health",
                "health",
                _health,
                lambda s: (s.worst.origin is not Origin.JOB, *s.worst.rank),
                False,
            ),
            *fields(comparison),
            *(each for each in after if any(map(each.text, comparison.standings))),
        ]

    def _sorting(self, among: list[Field]) -> Field:
        return next((each for each in among if each.name == self._sort), among[0])

    def _standings(self) -> list[Standing]:
        return sorted_by(self._comparison().standings, self._sorting(self._fields()), self._reverse)

    def names(self) -> list[object]:
        return [each.runs[0].path for each in self._standings()]

    def _standing(self) -> Standing:
        return self._standings()[self.selected]

    def here(self) -> Place:
        return Place(self._standing().worst.path)

    def heading(self) -> Heading:
        tally = labels.tally(self.session.runs)
        return Heading(count(len(self.session.runs), "run"), "", None, tally)

    def _hold(self) -> None:
        self.chosen = self._standing().runs[0].path

    def _chosen_paths(self) -> list[Path]:
        return [*dict.fromkeys([*self._marked, *(run.path for run in self._standing().runs)])]

    def action_open(self, name: str) -> None:
        if name in ("settings", "report"):
            paths = self._chosen_paths() if self._marked else [r.path for r in self.session.runs]
            self.session.open(name, Place(paths[0], others=tuple(paths[1:])))
        else:
            super().action_open(name)

    def action_enter(self) -> None:
        self._hold()
        self.action_open("overview")

    def action_mark(self) -> None:
        self._hold()
        paths = [run.path for run in self._standing().runs]
        others = [path for path in self._marked if path not in paths]
        self._marked = others if paths[0] in self._marked else [*others, *paths][-RUN_STYLES:]
        self.update()

    def action_sort(self, by: int) -> None:
        every = self._fields()
        self._sort = every[(every.index(self._sorting(every)) + by) % len(every)].name
        self._reverse = False
        self.update()

    def action_reverse(self) -> None:
        self._reverse = not self._reverse
        self.update()

    def action_by_seed(self) -> None:
        self._by_seed = not self._by_seed
        self.update()

    def action_compare(self) -> None:
        # The first run's metrics are the ones charted, so the one with the most roles leads.
        first, *others = sorted(
            self._chosen_paths()[:RUN_STYLES],
            key=lambda path: -sum(m.role is not None for m in self.session.run(path).metrics),
        )
        self.session.open("compare", Place(first, others=tuple(others)))

    def clicked(self, panel: Widget, index: int) -> None:
        if panel is self._table:
            super().clicked(panel, index)

    def fill(self) -> None:
        standings, selected, (width, height) = self._standings(), self.selected, self.app.size
        self._table.show(self._listing(standings, selected))
        standing, comparison = standings[selected], self._comparison()
        run = standing.worst
        notices = (*self.session.notices, *(plain(problem.cause) for problem in run.problems))
        statement = Statement(run.health, run.verdict.summary, run.verdict.advice[:1], notices, 3)
        notes = Sentences(((" ".join(remarks(comparison)), "accent"),), max(height // 4, 3))
        details = Sentences(_details(standing, comparison), 2)
        self._verdict.display = self._details.display = height >= _VERDICT_FROM
        self._notes.display = height >= _NOTES_FROM
        self._verdict.show(statement)
        self._notes.show(notes)
        self._details.show(details)
        used = _EDGES + _FRAME + len(standings) + len(self._notes.draw(notes, width, 0))
        used += len(self._details.draw(details, width, 0)) + statement.most_lines
        chart = _chart(standing) if height - used >= _LEAST_CHART else None
        self._chart.display = chart is not None
        self._table.styles.height = max(len(standings) + _FRAME, 6) if chart else "1fr"
        if chart:
            self._chart.show(chart)

    def _listing(self, standings: list[Standing], selected: int) -> Listing:
        every, comparison = self._fields(), self._comparison()
        sorting = self._sorting(every)
        arrow = "↓" if (sorting.highest_first or sorting is every[0]) != self._reverse else "↑"
        columns = [_column(each, arrow * (each is sorting)) for each in every]
        columns.append(Column("", "picture", expendable=_PICTURE, least=8, most=40))
        leaders = {each.name for each in comparison.leaders}
        entries = tuple(
            Entry(
                (*(_cell(field, each, each.name in leaders) for field in every), _spark(each)),
                "•" if each.runs[0].path in self._marked else " ",
            )
            for each in standings
        )
        notes = [f"{len(self._marked)} marked; o overlays them"] if self._marked else []
        if self._by_seed:
            is_any = len(standings) < len(self.session.runs)
            notes.append("grouped by seed" if is_any else "no runs differ only by seed")
        if sorting is every[0]:
            notes.append("worst last" if self._reverse else "worst first")
        else:
            notes.append(f"by {sorting.setting.label if sorting.setting else sorting.name}")
        title = f"runs {comparison.prefix}*" if comparison.prefix else "runs"
        return Listing(title, tuple(columns), entries, selected, " · ".join(notes))


def _health(standing: Standing) -> str:
    run = standing.worst
    if run.logs.loading is not None:
        return "reading"
    return run.health.name if run.health > Health.OK else run.health.word


def _alert(standing: Standing) -> str:
    cause = standing.worst.verdict.cause
    return f"{cause.rule} {cause.onset_step:,}" if cause else ""


def _state(standing: Standing) -> str:
    return labels.state(standing.worst)


def _column(field: Field, arrow: str) -> Column:
    heading = shorten_name(field.heading, _LONGEST_HEADING) + arrow
    usual = _SETTING if field.setting and field.setting.is_important else _MINOR_SETTING
    expendable = 0 if arrow else _EXPENDABLE.get(field.name, usual)
    if field.name == "run":
        return Column(heading, "name", least=14, most=48)
    if field.setting:
        return Column(heading, "word", expendable, most=_LONGEST_VALUE, noun="more setting")
    return Column(heading, "word" if field.name in _WORDS else "number", expendable)


def _cell(field: Field, standing: Standing, leads: bool) -> Cell:
    health, text = standing.worst.health, field.text(standing)
    if field.name in ("health", "worst alert"):
        return text, health.word if health else "dim"
    if field.name == "reward":
        return text, "title" if leads else ""
    if field.setting:
        return shorten_name(text, _LONGEST_VALUE), ""
    return text, "dim" if field.name in ("age", "state") else ""


def _spark(standing: Standing) -> Cell:
    reward = standing.worst.metric(Role.REWARD)
    return Spark(reward, whole_run([reward])) if reward else ("", "")


def _details(standing: Standing, comparison: Comparison) -> tuple[Span, ...]:
    """In full, what a narrow table leaves out."""
    values = zip(comparison.settings, standing.values, strict=True)
    parts = [f"{setting.label}={written(value)}" for setting, value in values]
    if standing.best_evaluation:
        parts.insert(0, f"Best evaluation {standing.best_evaluation}.")
    return ((" ".join(parts), "dim"),) if parts else ()


def _chart(standing: Standing) -> Chart | None:
    run = standing.worst
    reward, alone = run.metric(Role.REWARD), len(standing.runs) == 1
    if reward is None:
        return None
    named = with_evaluation(run, reward) if alone else overlaid(standing.runs, reward)
    traces = tuple(trace for _, trace in named)
    plot = Plot(traces, whole_run(trace.metric for trace in traces), raw=alone)
    marks = marks_for(run, reward) if alone else ()
    return Chart(plot, marks, caption=standing.name, shows_latest=False)

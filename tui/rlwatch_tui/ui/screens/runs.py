"""Several runs: which is in trouble, which is best, and what was set differently."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from textual.widget import Widget

from rlwatch_tui.alerts.verdict.verdict import Health
from rlwatch_tui.runs.snapshot import Origin, Snapshot
from rlwatch_tui.text.formatting import count, duration, plain
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.ui.keys import EVERYWHERE, FIND, Key, entering, moving
from rlwatch_tui.ui.lines import Span, shorten_name
from rlwatch_tui.ui.screens.base import ListScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.charts import OneChart
from rlwatch_tui.ui.widgets.notes import Notes, Sentences
from rlwatch_tui.ui.widgets.run_header import Heading
from rlwatch_tui.ui.widgets.table import (
    BLANK_CELL,
    MIN_FRAMED_HEIGHT,
    TABLE_EDGE_LINES,
    Cell,
    Column,
    Content,
    Entry,
    Listing,
    Spark,
    Table,
)
from rlwatch_tui.ui.widgets.verdict_bar import Statement, VerdictBar
from rlwatch_tui.views import labels
from rlwatch_tui.views.charts.chart import RUN_STYLES, Chart, Plot
from rlwatch_tui.views.charts.spans import whole_run
from rlwatch_tui.views.charts.traces import marks_for, overlaid, with_evaluation
from rlwatch_tui.views.comparison import Comparison, compare
from rlwatch_tui.views.comparison_table import Field, fields, remarks, sorted_by, with_values
from rlwatch_tui.views.settings import written
from rlwatch_tui.views.standings import Standing

# How readily each column is left out of a narrow pane. Settings go from the right.
_EXPENDABLE = {
    "health": 0,
    "run": 0,
    "host": 0,
    "job": 3,
    "node": 3,
    "left": 1,
    "best eval": 1,
    "reward": 2,
    "step": 3,
    "KL": 4,
    "worst alert": 6,
    "age": 7,
    "state": 8,
}
_EXPENDABLE_SETTING = 5
_EXPENDABLE_MINOR_SETTING = 9
_SPARK_COLUMN = Column("", Content.PICTURE, expendable=10, min_width=8, max_width=40)
_COLUMNS_OF_WORDS = ("health", "worst alert", "state", "host", "job", "node")
_MAX_HEADING_LENGTH = 14
_MAX_VALUE_LENGTH = 24
_MIN_HEIGHT_FOR_VERDICT = 14
_MIN_HEIGHT_FOR_NOTES = 12
_MIN_CHART_HEIGHT = 5
_VERDICT_LINES = 3


class _Compared(NamedTuple):
    """A comparison, and what it was made from."""

    runs: tuple[Snapshot, ...]
    by_seed: bool
    comparison: Comparison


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
        Key("=", {"equals_sign": "by_seed"}, "Group the runs that differ only by seed, or stop"),
        FIND,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self._marked: list[Path] = []
        self._sort = "health"
        self._reverse = False
        self._by_seed = False
        self._compared: _Compared | None = None
        self._table = Table()
        self._verdict = VerdictBar()
        self._notes = Notes()
        self._details = Notes()
        self._chart = OneChart()

    def widgets(self) -> Iterable[Widget]:
        return self._table, self._notes, self._chart, self._details, self._verdict

    def _comparison(self) -> Comparison:
        runs = self.session.runs
        kept = self._compared
        if kept is None or kept.runs is not runs or kept.by_seed != self._by_seed:
            kept = _Compared(runs, self._by_seed, compare(runs, self._by_seed))
            self._compared = kept
        return kept.comparison

    def _fields(self) -> list[Field]:
        comparison = self._comparison()
        now = time.time()

        def age(standing: Standing) -> float | None:
            written_at = standing.worst.liveness.written_at
            return now - written_at if written_at else None

        def age_text(standing: Standing) -> str:
            seconds = age(standing)
            return duration(seconds) if seconds else ""

        last = (
            Field("worst alert", "worst alert", _alert, lambda each: _alert(each) or None),
            Field("age", "age", age_text, age),
            Field("state", "state", _state, lambda each: _state(each) or None),
        )
        places = (
            _of_words("host", lambda run: run.remote.host if run.remote else ""),
            _of_words("job", lambda run: run.slurm.id if run.slurm else ""),
            _of_words("node", lambda run: run.slurm.nodes if run.slurm else ""),
            Field("left", "left", lambda each: labels.time_left(each.worst, now), _time_left),
        )
        name, *figures = fields(comparison)
        return [
            _HEALTH,
            name,
            *with_values(places, comparison),
            *figures,
            *with_values(last, comparison),
        ]

    def _sorting(self, among: list[Field]) -> Field:
        return next((each for each in among if each.name == self._sort), among[0])

    def _standings(self) -> list[Standing]:
        return sorted_by(
            self._comparison().best_first, self._sorting(self._fields()), self._reverse
        )

    def names(self) -> list[object]:
        return [each.runs[0].path for each in self._standings()]

    def _standing(self) -> Standing:
        return self._standings()[self.selected]

    def here(self) -> Place:
        return Place(self._standing().worst.path)

    def heading(self) -> Heading:
        tally = labels.tally(self.session.runs)
        return Heading(count(len(self.session.runs), "run"), facts=tally)

    def _keep_selection(self) -> None:
        """Until the user picks a run, the selection is whichever comes first."""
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
        self._keep_selection()
        self.action_open("overview")

    def action_mark(self) -> None:
        self._keep_selection()
        paths = [run.path for run in self._standing().runs]
        if paths[0] in self._marked:
            self._marked = [path for path in self._marked if path not in paths]
        else:
            others = [path for path in self._marked if path not in paths]
            self._marked = [*others, *paths][-RUN_STYLES:]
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
        width, height = self.app.size
        comparison = self._comparison()
        standings = self._standings()
        selected = self.selected
        standing = standings[selected]
        self._table.show(self._listing(standings, selected))
        notes = Sentences(((" ".join(remarks(comparison)), "accent"),), max(height // 4, 3))
        self._notes.display = height >= _MIN_HEIGHT_FOR_NOTES
        self._notes.show(notes)
        details = Sentences(_details(standing, comparison), 2)
        self._details.display = height >= _MIN_HEIGHT_FOR_VERDICT
        self._details.show(details)
        self._verdict.display = height >= _MIN_HEIGHT_FOR_VERDICT
        self._verdict.show(self._statement(standing.worst))
        table_lines = len(standings) + TABLE_EDGE_LINES
        room = self.body_height - _VERDICT_LINES - table_lines
        room -= len(self._notes.draw(notes, width, 0))
        room -= len(self._details.draw(details, width, 0))
        if room >= _MIN_CHART_HEIGHT and (chart := _chart(standing)):
            self._table.styles.height = max(table_lines, MIN_FRAMED_HEIGHT)
            self._chart.display = True
            self._chart.show(chart)
        else:
            self._table.styles.height = "1fr"
            self._chart.display = False

    def _statement(self, run: Snapshot) -> Statement:
        notices = (*self.session.notices, *(plain(problem.cause) for problem in run.problems))
        verdict = run.verdict
        return Statement(run.health, verdict.summary, verdict.advice[:1], notices, _VERDICT_LINES)

    def _listing(self, standings: list[Standing], selected: int) -> Listing:
        comparison = self._comparison()
        every = self._fields()
        sorting = self._sorting(every)
        is_highest_first = sorting.highest_first or sorting is _HEALTH
        arrow = "↓" if is_highest_first != self._reverse else "↑"
        columns = [_column(each, arrow if each is sorting else "") for each in every]
        if any(run.slurm for run in self.session.runs):
            # It gives the reason for which a job waits.
            columns = [
                each._replace(expendable=1, max_width=24) if each.heading == "state" else each
                for each in columns
            ]
        deciding = "best eval" if comparison.is_by_evaluation else "reward"
        leaders = {each.name for each in comparison.evaluation_leaders or comparison.leaders}
        entries = []
        for standing in standings:
            leads = standing.name in leaders
            cells = [_cell(field, standing, leads and field.name == deciding) for field in every]
            mark = "•" if standing.runs[0].path in self._marked else " "
            entries.append(Entry((*cells, _spark(standing)), mark))
        title = f"runs {comparison.prefix}*" if comparison.prefix else "runs"
        note = self._note(sorting)
        return Listing(title, (*columns, _SPARK_COLUMN), tuple(entries), selected, note)

    def _note(self, sorting: Field) -> str:
        notes = []
        if self._marked:
            notes.append(f"{len(self._marked)} marked; o overlays them")
        if len(self._comparison().standings) < len(self.session.runs):
            notes.append("grouped by seed")
        elif self._by_seed:
            notes.append("no runs differ only by seed")
        if sorting is _HEALTH:
            notes.append("worst last" if self._reverse else "worst first")
        elif sorting.setting:
            notes.append(f"by {sorting.setting.label}")
        else:
            notes.append(f"by {sorting.name}")
        return labels.dotted(notes)


def _health_rank(standing: Standing) -> tuple[object, ...]:
    """The user's running jobs come first. Among equals, the best held-out score does."""
    *severity, name = standing.worst.rank
    score, *_ = standing.evaluation_rank
    return standing.worst.origin is not Origin.JOB, *severity, score, name


def _health(standing: Standing) -> str:
    run = standing.worst
    if run.logs.loading is not None:
        return "reading"
    return run.health.name if run.health > Health.OK else run.health.word


_HEALTH = Field("health", "health", _health, _health_rank)


def _of_words(name: str, text: Callable[[Snapshot], str]) -> Field:
    return Field(name, name, lambda each: text(each.worst), lambda each: text(each.worst) or None)


def _time_left(standing: Standing) -> float | None:
    job = standing.worst.slurm
    return job.seconds_left(time.time()) if job else None


def _alert(standing: Standing) -> str:
    cause = standing.worst.verdict.cause
    return f"{cause.rule} {cause.onset_step:,}" if cause else ""


def _state(standing: Standing) -> str:
    return labels.state(standing.worst)


def _column(field: Field, arrow: str) -> Column:
    heading = shorten_name(field.heading, _MAX_HEADING_LENGTH) + arrow
    # The column that the table is sorted by stays in view.
    expendable = 0 if arrow else _expendable(field)
    if field.name == "run":
        return Column(heading, Content.NAME, min_width=14, max_width=48)
    if field.setting:
        return Column(
            heading, Content.WORD, expendable, max_width=_MAX_VALUE_LENGTH, noun="more setting"
        )
    if field.name in _COLUMNS_OF_WORDS:
        return Column(heading, Content.WORD, expendable)
    return Column(heading, Content.NUMBER, expendable)


def _expendable(field: Field) -> int:
    if field.setting is None:
        return _EXPENDABLE[field.name]
    return _EXPENDABLE_SETTING if field.setting.is_important else _EXPENDABLE_MINOR_SETTING


def _cell(field: Field, standing: Standing, leads: bool) -> Cell:
    text = field.text(standing)
    if field.name in ("health", "worst alert"):
        health = standing.worst.health
        return text, "dim" if health is Health.UNKNOWN else health.word
    if leads:
        return text, "title"
    if field.setting:
        return shorten_name(text, _MAX_VALUE_LENGTH), ""
    if field.name in ("age", "state"):
        return text, "dim"
    return text, ""


def _spark(standing: Standing) -> Cell:
    reward = standing.worst.metric(Role.REWARD)
    return Spark(reward, whole_run([reward])) if reward else BLANK_CELL


def _details(standing: Standing, comparison: Comparison) -> tuple[Span, ...]:
    """In full, what a narrow table leaves out."""
    values = zip(comparison.settings, standing.values, strict=True)
    parts = [f"{setting.label}={written(value)}" for setting, value in values]
    if standing.best_evaluation:
        parts.insert(0, f"Best evaluation {standing.best_evaluation}.")
    return ((" ".join(parts), "dim"),) if parts else ()


def _chart(standing: Standing) -> Chart | None:
    run = standing.worst
    reward = run.metric(Role.REWARD)
    if reward is None:
        return None
    is_one_run = len(standing.runs) == 1
    if is_one_run:
        traces = with_evaluation(run, reward)
        marks = marks_for(run, reward)
    else:
        traces = overlaid(standing.runs, reward)
        marks = ()
    plot = Plot(traces, whole_run(trace.metric for trace in traces), raw=is_one_run)
    return Chart(plot, marks, caption=standing.name, shows_latest=False)

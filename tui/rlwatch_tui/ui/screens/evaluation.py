"""Each held-out set's scores, and beneath them the checkpoints with theirs."""

from collections.abc import Iterable

from textual.widget import Widget

from rlwatch_tui.alerts.held_out import Course, SetResult
from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.trainers.registry import trainer_named
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.ui.keys import BACK, EVERYWHERE, FIND, KEEP, entering, moving
from rlwatch_tui.ui.lines import shorten_name
from rlwatch_tui.ui.screens.base import ListScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.charts import OneChart
from rlwatch_tui.ui.widgets.table import (
    BLANK_CELL,
    MIN_FRAMED_HEIGHT,
    TABLE_EDGE_LINES,
    Column,
    Content,
    Entry,
    Listing,
    Spark,
    Table,
)
from rlwatch_tui.views.charts.chart import Chart, Plot
from rlwatch_tui.views.charts.columns import Steps
from rlwatch_tui.views.charts.spans import whole_run
from rlwatch_tui.views.charts.traces import marks_for, trace_of, troubles_of
from rlwatch_tui.views.evaluation import (
    ScoredCheckpoint,
    best_checkpoint_step,
    results_of,
    scored_checkpoints,
    set_cells,
)

_SET_COLUMNS = (
    Column("set", Content.NAME, min_width=8, max_width=32),
    Column("first", expendable=3),
    Column("best"),
    Column("at step", expendable=2),
    Column("latest"),
    Column("noise", expendable=4),
    Column("trend", Content.WORD, expendable=1),
    Column("whole run", Content.PICTURE, expendable=5, min_width=8, max_width=60),
)
_COURSE_STYLES = {Course.ROSE: "ok", Course.FELL: "warning", Course.SLIPPED: "accent"}
_MIN_CHART_HEIGHT = 6
_MAX_HEADING_LENGTH = 16


class EvaluationScreen(ListScreen):
    """One selection runs through both tables: a set's name is its key, a checkpoint's its step."""

    KEYS = (
        *moving("row"),
        entering("Inspect this set, or the scores at this checkpoint", "inspect"),
        KEEP,
        FIND,
        BACK,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self._sets = Table()
        self._chart = OneChart()
        self._checkpoints = Table()

    def widgets(self) -> Iterable[Widget]:
        return self._sets, self._chart, self._checkpoints

    def names(self) -> list[object]:
        return [*(each.key for each in results_of(self.run)), *sorted(self.run.saved.checkpoints)]

    def _charted(self) -> Metric | None:
        """The selected set's, or the overall score while a checkpoint is selected."""
        results = results_of(self.run)
        if not results:
            return None
        return self.run.by_key(results[self.selected if self.selected < len(results) else 0].key)

    def _chosen_step(self) -> int | None:
        names = self.names()
        chosen = names[self.selected] if names else None
        return chosen if isinstance(chosen, int) else None

    def here(self) -> Place:
        metric = self._charted()
        return Place(self.place.path, metric.key if metric else None, self._chosen_step())

    def checkpoint_to_keep(self) -> int | None:
        """The selected one, or else the one that scores best."""
        for step in (self._chosen_step(), best_checkpoint_step(self.run)):
            if step is not None:
                return step
        return super().checkpoint_to_keep()

    def action_enter(self) -> None:
        if self._charted():
            self.action_open("metric")

    def clicked(self, panel: Widget, index: int) -> None:
        if panel is self._sets:
            super().clicked(panel, index)
        elif panel is self._checkpoints:
            super().clicked(panel, len(results_of(self.run)) + index)

    def fill(self) -> None:
        run = self.run
        results = results_of(run)
        checkpoints = scored_checkpoints(run)
        whole = whole_run(run.metrics)
        selected = self.selected
        is_in_sets = selected < len(results) or not checkpoints
        entries = tuple(_set_entry(run, each, whole) for each in results)
        sets = Listing("evaluation", _SET_COLUMNS, entries, selected, empty=_no_sets(run))
        saved = _checkpoint_listing(results, checkpoints)
        if is_in_sets:
            saved = saved._replace(has_selection=False)
        else:
            sets = sets._replace(selected=0, has_selection=False)
            saved = saved._replace(selected=selected - len(results))
        self._sets.show(sets)
        self._checkpoints.show(saved)
        self._share_height(sets, saved)
        if metric := self._charted():
            plot = Plot((trace_of(run, metric, None),), whole, smoothing=0)
            self._chart.show(Chart(plot, marks_for(run, metric)))

    def _share_height(self, sets: Listing, saved: Listing) -> None:
        """The chart gives way first, and then the table that the selection is not in."""
        room = self.body_height
        has_both = bool(saved.entries) and room >= 2 * MIN_FRAMED_HEIGHT
        self._sets.display = has_both or sets.has_selection
        self._checkpoints.display = has_both or saved.has_selection
        most = room // 3 if has_both else room // 2
        heights = {
            table: max(min(listing.length + TABLE_EDGE_LINES, most), MIN_FRAMED_HEIGHT)
            for table, listing in ((self._sets, sets), (self._checkpoints, saved))
            if table.display
        }
        has_chart = bool(sets.entries) and room - sum(heights.values()) >= _MIN_CHART_HEIGHT
        self._chart.display = has_chart
        for table, height in heights.items():
            table.styles.height = height if has_chart else "1fr"


def _no_sets(run: Snapshot) -> str:
    switch = trainer_named(run.settings.trainer).how_to_log.get(Role.EVAL_REWARD)
    if switch:
        return f"No held-out score is logged. See {switch}."
    return "No held-out score is logged. A key like eval/gsm8k/accuracy would be one."


def _set_entry(run: Snapshot, result: SetResult, whole: Steps) -> Entry:
    *figures, course = set_cells(result)
    cells = [(text, "") for text in figures]
    cells.append((course, _COURSE_STYLES.get(result.course, "dim")))
    metric = run.by_key(result.key)
    assert metric is not None
    return Entry((*cells, Spark(metric, whole, troubles=troubles_of(run, metric))))


def _checkpoint_listing(results: list[SetResult], checkpoints: list[ScoredCheckpoint]) -> Listing:
    columns = [Column("checkpoint", Content.NAME, min_width=10, max_width=32)]
    for index, result in enumerate(results):
        heading = shorten_name(result.label, _MAX_HEADING_LENGTH)
        columns.append(Column(heading, expendable=index, noun="more set"))
    columns.append(Column("", Content.WORD))
    entries = []
    for each in checkpoints:
        scores = ((score, "") for score in each.scores)
        mark = ("best", "ok") if each.is_best else BLANK_CELL
        entries.append(Entry(((each.name, ""), *scores, mark)))
    is_estimated = any(score.startswith("~") for each in checkpoints for score in each.scores)
    note = "~ is between two evaluations" if is_estimated else ""
    best = next((index for index, each in enumerate(checkpoints) if each.is_best), 0)
    return Listing("checkpoints", tuple(columns), tuple(entries), best, note)

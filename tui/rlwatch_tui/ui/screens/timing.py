"""Where a step's time goes: its phases, stacked over the run, and how fast the work is."""

from collections.abc import Iterable, Iterator

from textual.widget import Widget

from rlwatch_tui.store.timing import Phase, Timing
from rlwatch_tui.text.formatting import count, fine_duration, percent, plain
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.ui.keys import BACK, EVERYWHERE, entering, moving
from rlwatch_tui.ui.lines import Span
from rlwatch_tui.ui.screens.base import ListScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.notes import Notes, Sentences
from rlwatch_tui.ui.widgets.stacked_chart import (
    OTHER_FILL,
    UNACCOUNTED_FILL,
    StackedChart,
    StepTimes,
    fill_of,
)
from rlwatch_tui.ui.widgets.table import BLANK_CELL, Column, Content, Entry, Listing, Table
from rlwatch_tui.views.charts.spans import whole_run
from rlwatch_tui.views.labels import dotted
from rlwatch_tui.views.timing import speed_figures, who_waits

_COLUMNS = (
    Column("", Content.WORD, expendable=1),
    Column("phase", Content.NAME, min_width=14, max_width=34),
    Column("a step"),
    Column("share"),
    Column("key", Content.NAME, expendable=2, min_width=12, max_width=60),
)
_UNTIMED = "No step time is logged. A key like time/step would be one, and time/sampling a phase."
_MIN_HEIGHT_FOR_CHART = 20
_MIN_HEIGHT_FOR_FIGURES = 12
# A timer that takes less of a step gets no row.
_LEAST_SHARE = 0.005


class TimingScreen(ListScreen):
    KEYS = (
        *moving("phase"),
        entering("Inspect this timer", "inspect"),
        BACK,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self._notes = Notes()
        self._table = Table()
        self._chart = StackedChart()

    def widgets(self) -> Iterable[Widget]:
        return self._notes, self._table, self._chart

    def names(self) -> list[object]:
        return [key for key, _ in _rows(self.run.workload.timing)]

    def here(self) -> Place:
        names = self.names()
        metric = self.run.by_key(str(names[self.selected])) if names else None
        metric = metric or self.run.metric(Role.STEP_TIME)
        return Place(self.place.path, metric.key if metric else None)

    def action_enter(self) -> None:
        if self.here().metric:
            self.action_open("metric")

    def fill(self) -> None:
        workload = self.run.workload
        timing = workload.timing
        height = self.app.size.height
        sentences = [(workload.bottleneck, "strong"), (who_waits(workload), "")]
        if height >= _MIN_HEIGHT_FOR_FIGURES:
            sentences.append((dotted(map(" ".join, speed_figures(workload))), "dim"))
        self._notes.show(Sentences(tuple(each for each in sentences if each[0]), height // 4))
        entries = tuple(entry for _, entry in _rows(timing))
        note = f"a step takes {fine_duration(timing.step_seconds)} on average" if entries else ""
        self._table.show(Listing("time", _COLUMNS, entries, self.selected, note, _UNTIMED))
        self._chart.display = bool(entries) and height >= _MIN_HEIGHT_FOR_CHART
        self._table.share_height(self._chart.display, height)
        if entries:
            self._chart.show(StepTimes(timing, whole_run(self.run.metrics)))


def _rows(timing: Timing) -> Iterator[tuple[str, Entry]]:
    """Each with the key that it stands for."""
    if not timing.step_seconds:
        return

    def is_worth_a_row(phase: Phase) -> bool:
        return timing.share(phase.seconds) >= _LEAST_SHARE

    def row(fill: Span, name: str, amount: float, key: str, style: str = "") -> tuple[str, Entry]:
        texts = (name, fine_duration(amount), percent(round(timing.share(amount), 5)))
        return key, Entry((fill, *((text, style) for text in texts), (plain(key), "dim")))

    def with_inner(phase: Phase, indent: str) -> Iterator[tuple[str, Entry]]:
        for inner in filter(is_worth_a_row, timing.inside(phase)):
            yield row(BLANK_CELL, indent + plain(inner.name), inner.seconds, inner.key, "dim")
            yield from with_inner(inner, indent + "  ")

    for rank, phase in enumerate(timing.phases):
        if is_worth_a_row(phase):
            yield row(fill_of(rank), plain(phase.name), phase.seconds, phase.key)
            yield from with_inner(phase, "  ")
    if small := [phase for phase in timing.phases if not is_worth_a_row(phase)]:
        yield row(OTHER_FILL, count(len(small), "short phase"), sum(p.seconds for p in small), " ")
    yield row(UNACCOUNTED_FILL, "in no timed phase", timing.unaccounted, "")
    for phase in filter(is_worth_a_row, timing.apart):
        key, entry = row(BLANK_CELL, f"{plain(phase.name)}, apart", phase.seconds, phase.key)
        # It is no share of the step.
        yield key, Entry((*entry.cells[:3], BLANK_CELL, entry.cells[4]))
        yield from with_inner(phase, "  ")

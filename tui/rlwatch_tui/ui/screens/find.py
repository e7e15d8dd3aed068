"""Search among all logged keys."""

from collections.abc import Iterable

from textual.widget import Widget

from rlwatch_tui.runs.snapshot import Metric
from rlwatch_tui.text.formatting import plain
from rlwatch_tui.ui.keys import Key
from rlwatch_tui.ui.screens.picker import PICKER_KEYS, Picker, best_first
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.notes import Readout, remark
from rlwatch_tui.ui.widgets.table import Column, Content, Entry, Listing, Spark
from rlwatch_tui.views import labels
from rlwatch_tui.views.charts.columns import Steps
from rlwatch_tui.views.charts.spans import whole_run
from rlwatch_tui.views.charts.traces import troubles_of
from rlwatch_tui.views.metrics import in_order, meaning

_COLUMNS = (
    Column("", Content.NAME, min_width=20, max_width=70),
    Column("", Content.WORD, expendable=2),
    Column(""),
    Column("", Content.PICTURE, expendable=1, min_width=12, max_width=60),
)
_MIN_HEIGHT_FOR_MEANING = 10


class FindScreen(Picker):
    KEYS = (
        Key("Enter", {"enter": "enter"}, "Inspect this metric", ("enter", "inspect")),
        Key("Tab", {"tab": "pin"}, "Pin it to the overview, or unpin it", ("tab", "pin")),
        *PICKER_KEYS,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place, "find")
        self._meaning = Readout()

    def widgets(self) -> Iterable[Widget]:
        return *super().widgets(), self._meaning

    def _matches(self) -> list[Metric]:
        names = ((metric, (metric.key, metric.label)) for metric in in_order(self.run))
        return best_first(self.typed, names)

    def names(self) -> list[object]:
        return [metric.key for metric in self._matches()]

    def action_enter(self) -> None:
        if matches := self._matches():
            place = self.place._replace(metric=matches[self.selected].key)
            self.session.back()
            self.session.open("metric", place)

    def action_pin(self) -> None:
        if matches := self._matches():
            self.session.toggle_pin(matches[self.selected])
            self.update()

    def fill(self) -> None:
        metrics = self.run.metrics
        matches = self._matches()
        selected = self.selected
        whole = whole_run(metrics)
        entries = tuple(self._entry(metric, whole) for metric in matches)
        note = f"{len(matches)} of {len(metrics)}"
        self.table.show(Listing("metrics", _COLUMNS, entries, selected, note, "Nothing matches."))
        self._meaning.display = self.app.size.height >= _MIN_HEIGHT_FOR_MEANING
        self._meaning.show([remark(meaning(matches[selected]) if matches else "")])

    def _entry(self, metric: Metric, whole: Steps) -> Entry:
        key = plain(metric.key)
        label = "" if metric.label == key else metric.label
        spark = Spark(metric, whole, troubles=troubles_of(self.run, metric))
        mark = " " if self.session.pin_rank(metric) is None else "•"
        return Entry(((key, ""), (label, "dim"), (labels.latest(metric), ""), spark), mark)

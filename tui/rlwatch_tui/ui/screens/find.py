"""Search among all logged keys."""

from collections.abc import Iterable
from itertools import groupby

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
from rlwatch_tui.views.metrics import group_of, in_order, is_main, meaning

_COLUMNS = (
    Column("", Content.WORD, expendable=1, max_width=18),
    Column("", Content.NAME, min_width=16, max_width=70),
    Column("", Content.WORD, expendable=2),
    Column(""),
    Column("", Content.PICTURE, expendable=3, min_width=12, max_width=60),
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
        metrics = in_order(self.run)
        if not self.typed:
            metrics.sort(key=lambda metric: "" if is_main(metric) else group_of(metric))
        return best_first(self.typed, ((each, (each.key, each.label)) for each in metrics))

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
        entries = []
        for name, members in groupby(matches, lambda each: "" if self.typed else group_of(each)):
            first, *others = members
            heading = f"{name} ({len(others) + 1})" if name and others else ""
            entries += [
                self._entry(first, heading, whole),
                *(self._entry(e, "", whole) for e in others),
            ]
        note = f"{len(matches)} of {len(metrics)}"
        self.table.show(
            Listing("metrics", _COLUMNS, tuple(entries), selected, note, "Nothing matches.")
        )
        self._meaning.display = self.app.size.height >= _MIN_HEIGHT_FOR_MEANING
        self._meaning.show([remark(meaning(matches[selected]) if matches else "")])

    def _entry(self, metric: Metric, heading: str, whole: Steps) -> Entry:
        key = plain(metric.key)
        label = "" if metric.label == key else metric.label
        spark = Spark(metric, whole, troubles=troubles_of(self.run, metric))
        mark = " " if self.session.pin_rank(metric) is None else "•"
        return Entry(
            ((heading, "title"), (key, ""), (label, "dim"), (labels.latest(metric), ""), spark),
            mark,
        )

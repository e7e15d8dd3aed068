"""Search among all logged keys."""

from collections.abc import Iterable

from textual.widget import Widget

from rlwatch_tui.runs.snapshot import Metric
from rlwatch_tui.text.formatting import plain
from rlwatch_tui.ui.keys import Key
from rlwatch_tui.ui.screens.picker import PICKER_KEYS, Picker, best_first
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.readout import Readout, remark
from rlwatch_tui.ui.widgets.table import Column, Entry, Listing, Spark
from rlwatch_tui.views import labels
from rlwatch_tui.views.charts.marks import troubles_of
from rlwatch_tui.views.charts.order import in_order
from rlwatch_tui.views.charts.spans import whole_run
from rlwatch_tui.views.metric_help import meaning

_COLUMNS = (
    Column("", "name", least=20, most=70),
    Column("", "word", expendable=2),
    Column(""),
    Column("", "picture", expendable=1, least=12, most=60),
)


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
        return best_first(self.typed, ((m, (m.key, m.label)) for m in in_order(self.run)))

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
        run, matches, selected = self.run, self._matches(), self.selected
        whole = whole_run(run.metrics)
        entries = tuple(
            Entry(
                (
                    (plain(metric.key), ""),
                    (metric.label if metric.label != plain(metric.key) else "", "dim"),
                    (labels.latest(metric), ""),
                    Spark(metric, whole, troubles=troubles_of(run, metric)),
                ),
                " " if self.session.pin_rank(metric) is None else "•",
            )
            for metric in matches
        )
        note = f"{len(matches)} of {len(run.metrics)}"
        self.table.show(Listing("metrics", _COLUMNS, entries, selected, note, "Nothing matches."))
        explanation = meaning(matches[selected]) if matches else ""
        self._meaning.show([remark(explanation, lines=int(self.app.size.height >= 10))])

"""The phrases that spread or vanished, and examples of each."""

from collections.abc import Iterable, Iterator, Sequence

from textual.widget import Widget

from rlwatch_tui.sources.completions.reader import NONE_LOGGED
from rlwatch_tui.store.text import Change, Example
from rlwatch_tui.text.excerpts import one_line
from rlwatch_tui.text.formatting import number, plain
from rlwatch_tui.ui.completion_page import FOLD_ALL, FOLD_ONE, Reading, transcript_paragraphs
from rlwatch_tui.ui.keys import BACK, EVERYWHERE, Key, moving, scrolling
from rlwatch_tui.ui.screens.base import ListScreen, moved
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.charts import OneChart
from rlwatch_tui.ui.widgets.notes import Notes, Sentences
from rlwatch_tui.ui.widgets.prose import Page, Paragraph
from rlwatch_tui.ui.widgets.table import Column, Content, Entry, Listing, Spark, Table
from rlwatch_tui.ui.widgets.two_pages import TwoPages
from rlwatch_tui.views import changes
from rlwatch_tui.views.charts.columns import Steps
from rlwatch_tui.views.charts.spans import whole_run
from rlwatch_tui.views.transcript import transcript_of

_COLUMNS = (
    Column("phrase", Content.PROSE, min_width=14, max_width=60),
    Column("early", expendable=3),
    Column("late", expendable=1),
    Column("since", expendable=4),
    Column("earns"),
    Column("whole run", Content.PICTURE, expendable=2, min_width=8, max_width=60),
)
_OTHER_CHANGE = Key(
    "← → h l",
    {"left,h": "other(-1)", "right,l": "other(1)"},
    "Examples of the previous or next change",
    ("←→", "change"),
    ("Previous change's examples", "Next change's examples"),
)
_ENTER = Key(
    "Enter", {"enter": "enter"}, "The first examples and the latest", ("enter", "examples")
)
_FOLD_ALL = FOLD_ALL._replace(hint=None)
_SCROLL = scrolling("examples")
_MIN_HEIGHT_FOR_CHART = 16


class ChangesScreen(ListScreen):
    KEYS = (
        *moving("change"),
        _ENTER,
        _OTHER_CHANGE,
        _SCROLL,
        _FOLD_ALL,
        FOLD_ONE,
        BACK,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self._shows_examples = False
        self._reading = Reading()
        self._notes = Notes()
        self._table = Table()
        self._chart = OneChart()
        self._examples = TwoPages()

    @property
    def keys(self) -> tuple[Key, ...]:
        if not self._shows_examples:
            idle = (_OTHER_CHANGE, _SCROLL, _FOLD_ALL, FOLD_ONE)
            return tuple(key for key in self.KEYS if key not in idle)
        others = (key for key in self.KEYS if key is not _ENTER and key not in moving("change"))
        return *moving("line"), *others

    @property
    def _change(self) -> Change | None:
        found = self.run.text.changes
        return found[self.selected] if found else None

    def widgets(self) -> Iterable[Widget]:
        return self._notes, self._table, self._chart, self._examples

    def names(self) -> list[object]:
        return [change.text for change in self.run.text.changes]

    def here(self) -> Place:
        return Place(self.place.path, step=self._change.onset_step if self._change else None)

    def action_move(self, by: int) -> None:
        if self._shows_examples:
            self._examples.scroll_both_by(by)
        else:
            super().action_move(by)

    def action_other(self, by: int) -> None:
        if self._shows_examples and (names := self.names()):
            self.chosen = names[moved(self.selected, by, len(names))]
            self.update()
            self._examples.scroll_both_to_match()

    def action_scroll(self, lines: int) -> None:
        self._examples.scroll_both_by(lines)

    def action_fold(self, kind_name: str = "") -> None:
        self._reading = self._reading.toggled(kind_name)
        self.update()

    def action_enter(self) -> None:
        self._shows_examples = not self._shows_examples
        self.update()
        self.action_other(0)

    def action_back(self) -> None:
        if self._shows_examples:
            self.action_enter()
        else:
            super().action_back()

    def fill(self) -> None:
        text = self.run.text
        change = self._change
        height = self.app.size.height
        if change is None:
            self._shows_examples = False
        has_chart = change is not None and height >= _MIN_HEIGHT_FOR_CHART
        self._examples.display = self._shows_examples
        self._table.display = not self._shows_examples
        self._chart.display = has_chart and not self._shows_examples
        notes = [(plain(notice), "warning") for notice in text.notices]
        if change and self._shows_examples:
            notes = [(f'"{change.text}": {changes.sentence(change)}', "strong")]
            self._examples.show(*self._pages(change))
        self._notes.show(Sentences(tuple(notes), max(height // 6, 1)))
        whole = whole_run([*self.run.metrics, *map(changes.metric_of, text.changes)])
        entries = tuple(_entry(each, whole) for each in text.changes)
        note = f"in {changes.basis(text)}" if entries else ""
        empty = plain(" ".join((changes.why_none(text) or NONE_LOGGED).split()))
        self._table.show(
            Listing("changes in the text", _COLUMNS, entries, self.selected, note, empty)
        )
        self._table.share_height(has_chart, height)
        if change:
            self._chart.show(changes.chart_of(change, whole))

    def _pages(self, change: Change) -> tuple[Page, Page]:
        first = self._paragraphs(change, change.first_examples)
        latest = self._paragraphs(change, change.latest_examples[::-1])
        return Page(tuple(first)[1:], "first"), Page(tuple(latest)[1:], "latest")

    def _paragraphs(self, change: Change, examples: Sequence[Example]) -> Iterator[Paragraph]:
        """Each example after an empty line."""
        for example in examples:
            heading = f"step {example.step:,}"
            if example.reward is not None:
                heading += f", reward {number(example.reward)}"
            yield Paragraph("")
            yield Paragraph(heading, "accent")
            yield Paragraph(one_line(example.prompt), "dim")
            transcript = transcript_of(example.text)
            marks = {transcript.text: changes.marks_in(transcript.text, change)}
            yield from transcript_paragraphs(transcript, self._reading._replace(marks=marks))


def _entry(change: Change, whole: Steps) -> Entry:
    *figures, earnings = changes.cells(change)
    cells = [(text, "") for text in figures]
    cells.append((earnings, "accent" if change.is_paid else "dim"))
    return Entry((*cells, Spark(changes.metric_of(change), whole)))

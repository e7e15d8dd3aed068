"""Which prompts give no gradient, over all logged steps."""

import time
from collections.abc import Iterable
from functools import partial

from textual.widget import Widget
from textual.worker import get_current_worker

from rlwatch_tui.runs.clues import clues_of
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.completions.prompts import PromptIndex, PromptRow, PromptTable
from rlwatch_tui.text.excerpts import one_line
from rlwatch_tui.text.formatting import count, number, plain
from rlwatch_tui.ui.keys import BACK, EVERYWHERE, FIND, entering, moving
from rlwatch_tui.ui.lines import Span
from rlwatch_tui.ui.screens.base import BaseScreen, Throttle, moved
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.notes import Notes, Sentences
from rlwatch_tui.ui.widgets.placeholder import Placeholder, Situation
from rlwatch_tui.ui.widgets.table import Column, Content, Entry, Listing, Table
from rlwatch_tui.views import prompts

_COLUMNS = (
    Column("prompt", Content.NAME, min_width=18, max_width=150),
    Column("seen", expendable=1),
    Column("tied"),
    Column("floor", expendable=2),
    Column("ceiling", expendable=2),
    Column("reward", expendable=3),
    Column("trend", Content.WORD, expendable=4),
)
# Completions can arrive with no new row, as in a run whose rows come with its checkpoints.
_LOOK_AGAIN_SECONDS = 10
_MAX_SKIPPED = 2


class PromptsScreen(BaseScreen):
    KEYS = (
        *moving("prompt"),
        entering("This prompt's completions through the run", "completions"),
        FIND,
        BACK,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        if place.path not in session.prompt_indexes:
            # Only one run's is kept, since each can take tens of megabytes.
            session.prompt_indexes = {place.path: PromptIndex(clues_of(self.run))}
        self._index = session.prompt_indexes[place.path]
        self._shown = self._index.table
        self._selected = 0
        self._progress = 0.0
        self._is_reading = False
        # When the last read began, and the run's step and whether its logs were still loading.
        self._read_at = 0.0
        self._read_for: tuple[int | None, bool] | None = None
        self._summary = Notes()
        self._table = Table()
        self._placeholder = Placeholder()
        self._details = Notes()

    def widgets(self) -> Iterable[Widget]:
        return self._summary, self._table, self._placeholder, self._details

    def action_move(self, by: int) -> None:
        if self._shown:
            self._selected = moved(self._selected, by, len(self._shown.order))
            self.update()

    def action_open(self, name: str) -> None:
        place = self.here()
        if name == "pairs" and self._shown and self._shown.order:
            place = place._replace(prompt=self._shown.row(self._selected).key)
        self.session.open(name, place)

    def action_enter(self) -> None:
        if self._shown and self._shown.order:
            row = self._shown.row(self._selected)
            self.session.open("completions", Place(self.place.path, step=0, prompt=row.key))

    def clicked(self, panel: Widget, index: int) -> None:
        if index == self._selected:
            self.action_enter()
        else:
            self.action_move(index - self._selected)

    def _read(self, run: Snapshot) -> PromptTable | None:
        worker = get_current_worker()
        throttle = Throttle()

        def go_on(done: float) -> bool:
            self._progress = done
            if self._shown is None and throttle.is_due():
                self.call_later(self.update)
            return not worker.is_cancelled

        return self._index.update(clues_of(run), go_on)

    def _show_table(self, table: PromptTable | None) -> None:
        if table is None:
            return
        # The top stays the top; further down, the selection stays with its prompt.
        if self._shown and self._selected:
            prompt = self._shown.order[self._selected]
            self._selected = table.order.index(prompt) if prompt in table.order else 0
        self._is_reading = False
        self._shown = table
        self.update()

    def _read_if_due(self) -> None:
        run = self.run
        state = (run.step, run.logs.loading is not None)
        is_due = state != self._read_for or time.monotonic() - self._read_at > _LOOK_AGAIN_SECONDS
        if is_due and not self._is_reading:
            self._is_reading = True
            self._read_for = state
            self._read_at = time.monotonic()
            self.in_background(partial(self._read, run), self._show_table)

    def fill(self) -> None:
        self._read_if_due()
        table = self._shown
        has_rows = bool(table and table.order)
        for widget in (self._summary, self._table, self._details):
            widget.display = has_rows
        self._placeholder.display = not has_rows
        if table is None:
            path = (plain(str(self.run.path)),)
            self._placeholder.show(Situation("Reading completions", path, progress=self._progress))
        elif not table.order:
            why = (*table.why_none.splitlines(), *prompts.skipped(table)[:_MAX_SKIPPED])
            self._placeholder.show(Situation("No prompts to show", why))
        else:
            height = self.app.size.height
            self._summary.show(Sentences(_summary(table), height // 4))
            self._table.show(_listing(table, self._selected, height))
            self._details.show(Sentences((_details(table.row(self._selected)),), height // 12))


def _summary(table: PromptTable) -> tuple[Span, ...]:
    skipped = prompts.skipped(table)
    if len(skipped) > _MAX_SKIPPED:
        others = count(len(skipped) - 1, "other")
        skipped = [skipped[0], f"Skipped {others}; export --prompts names all."]
    return (
        (prompts.summary(table), "strong"),
        *((each, "warning") for each in skipped),
        *((each, "dim") for each in prompts.caveats(table)),
    )


def _listing(table: PromptTable, selected: int, height: int) -> Listing:
    length = len(table.order)
    ends = prompts.shared_ends(table)
    near = range(max(selected - height, 0), min(selected + height, length))
    return Listing(
        f"prompts of {count(table.steps, 'step')}",
        _COLUMNS,
        tuple(_entry(table.row(rank), ends) for rank in near),
        selected,
        "the most often tied first",
        before=near.start,
        after=length - near.stop,
    )


def _details(row: PromptRow) -> Span:
    steps = f"step {row.first_step:,}"
    if row.seen > 1:
        steps += f" to {row.last_step:,}"
    return f"{one_line(row.excerpt)} ({steps})", "dim"


def _entry(row: PromptRow, ends: tuple[str, str]) -> Entry:
    ties = (row.tied, row.tied_at_floor, row.tied_at_ceiling)
    return Entry(
        (
            (prompts.without_shared_ends(row, ends), ""),
            (f"{row.seen:,}", ""),
            *((prompts.share(part, row), "" if part else "dim") for part in ties),
            (number(row.mean_reward), ""),
            _trend(row),
        )
    )


def _trend(row: PromptRow) -> Span:
    if row.always_tied:
        return prompts.kind(row), "warning"
    if not row.is_change_clear:
        return prompts.trend(row), "dim"
    return prompts.trend(row), "ok" if (row.change or 0) > 0 else "warning"

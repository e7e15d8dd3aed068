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
from rlwatch_tui.ui.keys import ABOUT_A_RUN, BACK, EVERYWHERE, entering, moving
from rlwatch_tui.ui.screens.base import BaseScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.notes import Notes, Sentences
from rlwatch_tui.ui.widgets.placeholder import Placeholder, Situation
from rlwatch_tui.ui.widgets.table import Column, Entry, Listing, Table
from rlwatch_tui.views import prompts

_COLUMNS = (
    Column("prompt", "name", least=18, most=150),
    Column("seen", expendable=1),
    Column("tied"),
    Column("floor", expendable=2),
    Column("ceiling", expendable=2),
    Column("reward", expendable=3),
    Column("trend", "word", expendable=4),
)
_PROGRESS_SECONDS = 0.2
# Completions can arrive with no new row, as in a run whose rows come with its checkpoints.
_LOOK_AGAIN_SECONDS = 10
_MOST_SKIPPED = 2


class PromptsScreen(BaseScreen):
    KEYS = (
        *moving("prompt"),
        entering("This prompt's completions through the run", "completions"),
        *ABOUT_A_RUN,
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
        self._selected, self._progress, self._busy = 0, 0.0, False
        self._looked: tuple[Snapshot | None, float] = (None, 0.0)
        self._summary, self._table, self._placeholder = Notes(), Table(), Placeholder()
        self._details = Notes()

    def widgets(self) -> Iterable[Widget]:
        return self._summary, self._table, self._placeholder, self._details

    def action_move(self, by: int) -> None:
        last = len(self._shown.order) - 1 if self._shown else 0
        self._selected = max(min(self._selected + by, last), 0)
        self.update()

    def action_enter(self) -> None:
        if self._shown and self._shown.order:
            row = self._shown.row(self._selected)
            self.session.open("completions", Place(self.place.path, None, 0, prompt=row.key))

    def clicked(self, panel: Widget, index: int) -> None:
        if index == self._selected:
            self.action_enter()
        else:
            self.action_move(index - self._selected)

    def _read(self, run: Snapshot) -> PromptTable | None:
        worker, told = get_current_worker(), time.monotonic()

        def go_on(done: float) -> bool:
            nonlocal told
            self._progress = done
            if self._shown is None and time.monotonic() - told > _PROGRESS_SECONDS:
                told = time.monotonic()
                self.call_later(self.update)
            return not worker.is_cancelled

        return self._index.update(clues_of(run), go_on)

    def _show_table(self, table: PromptTable | None) -> None:
        if table is None:
            return
        # The top stays the top; further down, the selection stays with its prompt.
        if self._shown and self._selected:
            held = self._shown.order[self._selected]
            self._selected = table.order.index(held) if held in table.order else 0
        self._busy, self._shown = False, table
        self.update()

    def fill(self) -> None:
        run, table, height = self.run, self._shown, self.app.size.height
        seen, seen_at = self._looked
        is_new = seen is None or (seen.step, seen.logs.loading is None) != (
            run.step,
            run.logs.loading is None,
        )
        if not self._busy and (is_new or time.monotonic() - seen_at > _LOOK_AGAIN_SECONDS):
            self._busy, self._looked = True, (run, time.monotonic())
            self.in_background(partial(self._read, run), self._show_table)
        has_rows = bool(table and table.order)
        self._table.display = self._summary.display = self._details.display = has_rows
        self._placeholder.display = not has_rows
        if table is None:
            path = (plain(str(run.path)),)
            self._placeholder.show(Situation("Reading completions", path, progress=self._progress))
        elif not table.order:
            why = (*table.why_none.splitlines(), *prompts.skipped(table)[:_MOST_SKIPPED])
            self._placeholder.show(Situation("No prompts to show", why))
        else:
            self._show(table, height)

    def _show(self, table: PromptTable, height: int) -> None:
        skipped = prompts.skipped(table)
        if len(skipped) > _MOST_SKIPPED:
            skipped[1:] = [
                f"Skipped {count(len(skipped) - 1, 'other')}; export --prompts names all."
            ]
        said = [(prompts.summary(table), "strong"), *((each, "warning") for each in skipped)]
        said += [(each, "dim") for each in prompts.caveats(table)]
        self._summary.show(Sentences(tuple(said), height // 4))
        selected, length = self._selected, len(table.order)
        ends = prompts.shared_ends(table)
        near = range(max(selected - height, 0), min(selected + height, length))
        self._table.show(
            Listing(
                f"prompts of {count(table.steps, 'step')}",
                _COLUMNS,
                tuple(_entry(table.row(rank), ends) for rank in near),
                selected,
                "the most often tied first",
                before=near.start,
                after=length - near.stop,
            )
        )
        row = table.row(selected)
        steps = f"step {row.first_step:,}" + f" to {row.last_step:,}" * (row.seen > 1)
        details = f"{one_line(row.excerpt)} ({steps})"
        self._details.show(Sentences(((details, "dim"),), height // 12))


def _entry(row: PromptRow, ends: tuple[str, str]) -> Entry:
    mood = "dim" if not row.is_change_clear else "ok" if (row.change or 0) > 0 else "warning"
    ties = (row.tied, row.tied_at_floor, row.tied_at_ceiling)
    return Entry(
        (
            (prompts.telling_part(row, ends), ""),
            (f"{row.seen:,}", ""),
            *((prompts.share(part, row), "" if part else "dim") for part in ties),
            (number(row.mean_reward), ""),
            (prompts.kind(row), "warning") if row.always_tied else (prompts.trend(row), mood),
        )
    )

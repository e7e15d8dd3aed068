"""One prompt's early completion beside its late one, and which prompts were gained or lost."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from textual.widget import Widget
from textual.worker import get_current_worker

from rlwatch_tui.runs.clues import clues_of
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.text.excerpts import one_line
from rlwatch_tui.text.formatting import plain, signed
from rlwatch_tui.ui.completion_page import FOLD_ALL, FOLD_ONE, Reading, amount, paragraphs_of
from rlwatch_tui.ui.keys import BACK, EVERYWHERE, Key, moving, scrolling
from rlwatch_tui.ui.lines import Span
from rlwatch_tui.ui.screens.base import BaseScreen, Throttle, moved
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.notes import Notes, Sentences
from rlwatch_tui.ui.widgets.placeholder import Placeholder, Situation
from rlwatch_tui.ui.widgets.prose import Page, Paragraph
from rlwatch_tui.ui.widgets.table import Column, Content, Entry, Listing, Table
from rlwatch_tui.ui.widgets.two_pages import TwoPages
from rlwatch_tui.views.pairs import Outcome, Pair, PairFinder, Pairs, Side, held_out_score_name

_SWAP = Key("Tab", {"tab": "swap"}, "Compare evaluations, or training steps", ("tab", "training"))
_EARLY_STEP = Key(
    "← → h l",
    {"left,h": "early_step(-1)", "right,l": "early_step(1)"},
    "Compare the latest evaluation with an earlier or a later one",
    ("←→", "from"),
    ("From an earlier evaluation", "From a later evaluation"),
)
_STYLES = {Outcome.GAINED: "ok", Outcome.LOST: "warning"}
# In a lower pane, the texts show only after Enter.
_MIN_HEIGHT_FOR_BOTH = 16


class _Request(NamedTuple):
    # None for whichever has the prompt that the screen was opened for, or has any.
    of_evaluations: bool | None
    early_step: int | None
    # A new row of the run may come with new completions.
    run_step: int | None


class PairsScreen(BaseScreen):
    KEYS = (
        *moving("prompt"),
        Key("Enter", {"enter": "enter"}, "Read the two in full, or go back", ("enter", "read")),
        _EARLY_STEP,
        _SWAP,
        scrolling("text"),
        FOLD_ALL._replace(hint=None),
        FOLD_ONE,
        BACK,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self._finder = PairFinder(clues_of(self.run))
        self._of_evaluations: bool | None = None
        self._early_step: int | None = None
        self._last_request: _Request | None = None
        self._is_reading = False
        self._progress = 0.0
        self._found: Pairs | None = None
        self._selected = 0
        # The prompt that the screen was opened for, until the user moves on.
        self._wanted_prompt = place.prompt
        self._sides: tuple[Pair | None, list[Side | None]] = (None, [])
        self._is_in_full = False
        self._reading = Reading()
        self._notes = Notes()
        self._table = Table()
        self._texts = TwoPages()
        self._placeholder = Placeholder()

    @property
    def keys(self) -> tuple[Key, ...]:
        found = self._found
        idle = []
        if not (found and found.has_training and found.evaluation_steps):
            idle.append(_SWAP)
        if not (found and found.is_of_evaluations and len(found.evaluation_steps) > 2):
            idle.append(_EARLY_STEP)
        swap = _SWAP if self._of_evaluations else _SWAP._replace(hint=("tab", "evaluations"))
        return tuple(swap if key is _SWAP else key for key in self.KEYS if key not in idle)

    @property
    def _pair(self) -> Pair | None:
        return self._found.pairs[self._selected] if self._found and self._found.pairs else None

    def widgets(self) -> Iterable[Widget]:
        return self._notes, self._table, self._texts, self._placeholder

    def here(self) -> Place:
        return Place(self.place.path, step=self._pair.late.step if self._pair else None)

    def action_move(self, by: int) -> None:
        if self._is_in_full:
            self._texts.scroll_both_by(by)
        elif self._found:
            self._selected = moved(self._selected, by, len(self._found.pairs))
            self._wanted_prompt = None
            self._texts.scroll_both_to_top()
            self.update()

    def action_scroll(self, lines: int) -> None:
        self._texts.scroll_both_by(lines)

    def action_fold(self, kind_name: str = "") -> None:
        self._reading = self._reading.toggled(kind_name)
        self.update()

    def action_enter(self) -> None:
        self._is_in_full = self._pair is not None and not self._is_in_full
        self.update()

    def action_back(self) -> None:
        if self._is_in_full:
            self.action_enter()
        else:
            super().action_back()

    def action_swap(self) -> None:
        if self._found and self._found.has_training and self._found.evaluation_steps:
            self._of_evaluations = not self._of_evaluations
            self.update()

    def action_early_step(self, by: int) -> None:
        if self._found and self._found.compared_steps:
            steps = self._found.evaluation_steps[:-1]
            index = steps.index(self._early_step) if self._early_step in steps else 0
            self._early_step = steps[moved(index, by, len(steps))]
            self.update()

    def clicked(self, panel: Widget, index: int) -> None:
        if index == self._selected:
            self.action_enter()
        else:
            self.action_move(index - self._selected)

    def _read_if_due(self) -> None:
        if self._is_reading:
            return
        request = _Request(self._of_evaluations, self._early_step, self.run.step)
        pair = self._pair
        # The texts come first, or a run with quick steps would never leave time for them.
        if self._found and pair and pair != self._sides[0]:
            self._is_reading = True
            work = partial(self._finder.sides, pair, self._found.is_of_evaluations)
            self.in_background(work, partial(self._take_sides, pair))
        elif request != self._last_request:
            self._is_reading = True
            self._last_request = request
            self.in_background(partial(self._read, request, self.run), self._take_pairs)

    def _read(self, request: _Request, run: Snapshot) -> Pairs:
        worker = get_current_worker()
        throttle = Throttle()

        def go_on(done: float) -> bool:
            self._progress = done
            if self._found is None and throttle.is_due():
                self.call_later(self.update)
            return not worker.is_cancelled

        self._finder.look(clues_of(run))
        if request.of_evaluations is not False:
            found = self._finder.in_evaluations(request.early_step, held_out_score_name(run))
            has_prompt = any(self._wanted_prompt in (None, pair.key) for pair in found.pairs)
            if request.of_evaluations or has_prompt or not found.has_training:
                return found
        return self._finder.in_training(go_on)

    def _take_pairs(self, found: Pairs) -> None:
        self._is_reading = False
        if self._of_evaluations is None and (found.pairs or found.has_training):
            self._of_evaluations = found.is_of_evaluations
        # The top stays the top; further down, the selection stays with its prompt.
        key = self._pair.key if self._pair and self._selected else self._wanted_prompt
        keys = [pair.key for pair in found.pairs]
        self._selected = keys.index(key) if key in keys else 0
        self._found = found
        self.update()

    def _take_sides(self, pair: Pair, sides: list[Side | None]) -> None:
        self._is_reading = False
        self._sides = (pair, sides)
        self.update()

    def fill(self) -> None:
        self._read_if_due()
        found = self._found
        pair = self._pair
        height = self.app.size.height
        self._placeholder.display = pair is None
        self._notes.display = pair is not None
        self._table.display = pair is not None and not self._is_in_full
        has_room = self._is_in_full or height >= _MIN_HEIGHT_FOR_BOTH
        self._texts.display = pair is not None and has_room
        if found is None:
            path = (plain(str(self.run.path)),)
            self._placeholder.show(Situation("Reading completions", path, progress=self._progress))
        elif pair is None:
            why = (*found.why_none.splitlines(), *_skipped(found))
            self._placeholder.show(Situation("No prompts to compare", why))
        else:
            self._notes.show(Sentences(self._sentences(found, pair), max(height // 8, 1)))
            self._table.show(_listing(found, self._selected, height))
            self._table.share_height(has_room, height)
            if self._sides[0] == pair:
                self._texts.show(*(_page(side, self._reading) for side in self._sides[1]))

    def _sentences(self, found: Pairs, pair: Pair) -> tuple[Span, ...]:
        if self._is_in_full:
            return ((one_line(pair.excerpt), "title"),)
        sentences = [(f"By {found.score_name}: {found.tally}.", "strong")]
        if self._wanted_prompt not in (None, pair.key):
            sentences.append(("The prompt that you came from was not seen twice here.", "accent"))
        return *sentences, *((each, "warning") for each in _skipped(found))


def _skipped(found: Pairs) -> list[str]:
    return [f"Skipped {problem}" for problem in found.problems[:1]]


def _listing(found: Pairs, selected: int, height: int) -> Listing:
    columns = (
        Column("", Content.WORD),
        Column("early", expendable=1),
        Column("late", expendable=1),
        Column("change", expendable=2),
        Column("prompt", Content.NAME, min_width=18, max_width=150),
    )
    length = len(found.pairs)
    near = range(max(selected - height, 0), min(selected + height, length))
    entries = tuple(_entry(found.pairs[index]) for index in near)
    return Listing(
        found.title, columns, entries, selected, before=near.start, after=length - near.stop
    )


def _entry(pair: Pair) -> Entry:
    style = _STYLES.get(pair.outcome, "dim")
    return Entry(
        (
            (pair.outcome.value, style),
            (amount(pair.early.score), ""),
            (amount(pair.late.score), ""),
            (signed(pair.change or 0) if pair.outcome in _STYLES else "–", style),
            (one_line(pair.excerpt), ""),
        )
    )


def _page(side: Side | None, reading: Reading) -> Page:
    if side is None:
        return Page((Paragraph("Its file has changed or gone."),), "")
    size = len(side.group.completions)
    note = f"median of {size:,}" if size > 1 else ""
    return Page(paragraphs_of(*side, reading), f"step {side.batch.step:,}", note)

"""What the model wrote at one step, or for one prompt through the run."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from textual.widget import Widget

from rlwatch_tui.runs.clues import clues_of
from rlwatch_tui.sources.completions.batch import prompt_key
from rlwatch_tui.sources.completions.reader import Completions, RunClues
from rlwatch_tui.text.formatting import count
from rlwatch_tui.text.matcher import Query, SearchError
from rlwatch_tui.ui.completion_list import columns_of, entries_of
from rlwatch_tui.ui.completion_page import FOLD_ALL, FOLD_ONE, Reading, paragraphs_of, transcripts
from rlwatch_tui.ui.keys import BACK, EVERYWHERE, Key, moving, scrolling
from rlwatch_tui.ui.screens.base import ListScreen, Throttle, moved
from rlwatch_tui.ui.searching import Search
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.notes import Notes, Sentences
from rlwatch_tui.ui.widgets.prompt import closed_prompt, step_prompt
from rlwatch_tui.ui.widgets.prose import Page, Paragraph, Prose
from rlwatch_tui.ui.widgets.search_summary import SearchSummary
from rlwatch_tui.ui.widgets.table import Entry, Listing, Table
from rlwatch_tui.views.completions import Browser, Item, Selection

# In a lower pane, a search's figures leave room for only the list or the text.
_MIN_HEIGHT_FOR_ALL = 16
_AS_TYPED = Key("Tab", {"tab": "swap_reading"}, "Search only as typed, or also as an expression")
_NEXT = Key(
    "n N",
    {"N": "next(-1)", "n": "next(1)"},
    "Next or previous group; after a search, match",
    ("n", "group"),
    ("Previous group or match", "Next group or match"),
)


class _Jump(NamedTuple):
    """To the next match."""

    search: Search
    direction: int
    # Whether the selected line can be the match.
    from_here: bool = False


class _Outcome(NamedTuple):
    selection: Selection
    jump: _Jump | None = None
    match: int | None = None
    error: SearchError | None = None


class _Request(NamedTuple):
    # None for the latest.
    wanted_step: int | None
    # A new row of the run may come with new completions, so they are read again then.
    run_step: int | None


class CompletionsScreen(ListScreen):
    KEYS = (
        *moving("completion"),
        Key(
            "← → h l",
            {"left,h": "step(-1)", "right,l": "step(1)"},
            "Previous or next step",
            ("←→", "step"),
            ("Previous step", "Next step"),
        ),
        Key("/", {"slash": "search"}, "Search every step, by text or expression", ("/", "search")),
        _NEXT,
        _AS_TYPED,
        Key(":", {"colon": "ask_step"}, "Type a step to jump to", (":", "go to")),
        Key(
            "Enter",
            {"enter": "enter"},
            "Read this one in full, or go back to the list",
            ("enter", "read"),
        ),
        scrolling("text"),
        FOLD_ALL,
        FOLD_ONE,
        Key("f", {"f": "follow"}, "Follow the newest data"),
        BACK,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        index = session.prompt_indexes.get(place.path)
        steps_of = index.steps_of if index else lambda _: ()
        self._browser = Browser(Completions(clues_of(self.run)), place.prompt, steps_of)
        self._selection = Selection(problems=("Reading…",))
        self._entries: tuple[Entry, ...] = ()
        # The first completion, under the line of its group.
        self.chosen = 1
        self._wanted_step = place.step
        self._last_request: _Request | None = None
        self._is_loading = False
        # The selected text has the whole screen.
        self._is_in_full = False
        self._reading = Reading()
        self._search: Search | None = None
        # The jump that is due or under way.
        self._jump: _Jump | None = None
        self._jump_status = ""
        # The text scrolls to its first match as soon as it is marked.
        self._is_scroll_due = False
        self._summary = SearchSummary()
        self._search_prompt = closed_prompt("search", max_length=200)
        self._step_prompt = step_prompt()
        self._notes = Notes()
        self._table = Table()
        self._text = Prose()

    @property
    def keys(self) -> tuple[Key, ...]:
        idle: list[Key] = [] if self._search else [_AS_TYPED]
        item = self._item
        if not (item and any(each.can_fold for each in transcripts(item.group, item.completion))):
            idle += [FOLD_ALL, FOLD_ONE]
        next_key = _NEXT._replace(hint=("n", "match")) if self._search else _NEXT
        return tuple(next_key if key is _NEXT else key for key in self.KEYS if key not in idle)

    @property
    def _item(self) -> Item | None:
        items = self._selection.items
        return items[self.selected] if items else None

    def widgets(self) -> Iterable[Widget]:
        prompts = (self._search_prompt, self._step_prompt)
        return *prompts, self._summary, self._notes, self._table, self._text

    def names(self) -> list[object]:
        return list(range(len(self._selection.items)))

    def here(self) -> Place:
        step = self._item.batch.step if self._item else self._selection.step
        return self.place._replace(step=step, prompt=None)

    def action_open(self, name: str) -> None:
        place = self.here()
        if name == "pairs" and self._item:
            place = place._replace(prompt=prompt_key(self._item.group.prompt))
        self.session.open(name, place)

    def action_move(self, by: int) -> None:
        if self._is_in_full:
            self._text.scroll_by(by)
        else:
            super().action_move(by)
            self._text.scroll_to_top()

    def action_scroll(self, lines: int) -> None:
        self._text.scroll_by(lines)

    def action_fold(self, kind_name: str = "") -> None:
        self._reading = self._reading.toggled(kind_name)
        self.update()

    def action_enter(self) -> None:
        self._is_in_full = bool(self._selection.items) and not self._is_in_full
        self.update()

    def action_back(self) -> None:
        if self._search_prompt.display or self._step_prompt.display:
            self._close_prompts()
        elif self._is_in_full:
            self.action_enter()
        elif self._search:
            self._search_for(None)
            self.update()
        else:
            super().action_back()

    def action_search(self) -> None:
        self._close_prompts()
        self._search_prompt.open()

    def action_ask_step(self) -> None:
        self._close_prompts()
        self._step_prompt.open()

    def _close_prompts(self) -> None:
        self._search_prompt.close()
        self._step_prompt.close()

    def submitted(self, text: str) -> None:
        if self._search_prompt.display:
            self._search_for(Query(text) if text else None)
        elif digits := text.replace(",", ""):
            self._go_to(int(digits))
        self._close_prompts()
        self.update()

    def action_swap_reading(self) -> None:
        if self._search:
            query = self._search.query
            self._search_for(query._replace(is_only_as_typed=not query.is_only_as_typed))
            self.update()

    def _search_for(self, query: Query | None) -> None:
        self._end_jump()
        if self._search:
            self._search.end()
        self._search = Search(query, self) if query else None
        if self._search:
            self._jump = _Jump(self._search, 1, from_here=True)

    def _end_jump(self) -> None:
        self._jump = None
        self._jump_status = ""

    def action_next(self, direction: int) -> None:
        if self._search:
            self._jump = self._jump or _Jump(self._search, direction)
        else:
            items = enumerate(self._selection.items)
            groups = [index for index, item in items if item.completion is None][::direction]
            ahead = (index for index in groups if (index - self.selected) * direction > 0)
            self.chosen = next(ahead, self.chosen)
        self.update()

    def action_step(self, by: int) -> None:
        steps = self._selection.steps
        step = self._selection.step
        if self._is_loading and self._wanted_step in steps:
            # A key that is held down goes on from the step that is being read.
            step = self._wanted_step
        if step in steps:
            self._go_to(steps[moved(steps.index(step), by, len(steps))])

    def action_follow(self) -> None:
        self._go_to(None)

    def _go_to(self, step: int | None) -> None:
        self._wanted_step = step
        self._end_jump()
        self.update()

    def _load(self) -> None:
        """Off the screen's thread, since a file can be large or slow."""
        if self._is_loading:
            return
        request = _Request(self._wanted_step, self.run.step)
        if self._jump and self._selection.batches:
            row = self.selected - 1 if self._jump.from_here else self.selected
            work = partial(self._find, self._jump, self._selection, row)
        elif request != self._last_request:
            self._last_request = request
            work = partial(self._read, clues_of(self.run), self._wanted_step)
        else:
            return
        self._is_loading = True
        self.in_background(work, self._show_outcome)

    def _read(self, clues: RunClues, step: int | None) -> _Outcome:
        self._browser.reader.look(clues)
        return _Outcome(self._browser.at(step))

    def _find(self, jump: _Jump, start: Selection, row: int) -> _Outcome:
        throttle = Throttle()

        def go_on(step: int) -> bool:
            if throttle.is_due():
                self.call_later(self._show_progress, jump, step)
            return self._jump is jump

        try:
            with jump.search.matcher() as matcher:
                found = self._browser.search(matcher, start, row, jump.direction, go_on)
        except SearchError as error:
            return _Outcome(start, jump, error=error)
        selection, match = found or (start, None)
        return _Outcome(selection, jump, match)

    def _show_progress(self, jump: _Jump, step: int) -> None:
        if self._jump is jump:
            self._jump_status = f"searching step {step:,}… Esc stops"
            self.update()

    def _show_outcome(self, outcome: _Outcome) -> None:
        self._is_loading = False
        if outcome.jump is None:
            self._take(outcome.selection)
        elif outcome.jump is self._jump:
            self._end_jump()
            if outcome.error:
                outcome.jump.search.fail(outcome.error)
            elif outcome.match is None:
                self._jump_status = "not found at any step"
            else:
                self._take(outcome.selection)
                self.chosen = outcome.match
                self._wanted_step = outcome.selection.step
                self._last_request = _Request(self._wanted_step, self.run.step)
                self._is_scroll_due = True
        self.update()

    def _take(self, selection: Selection) -> None:
        if selection.items is not self._selection.items:
            self._entries = entries_of(selection, with_steps=self.place.prompt is not None)
        self._selection = selection

    def fill(self) -> None:
        self._load()
        selection = self._selection
        item = self._item
        height = self.app.size.height
        has_room = self._search is None or height >= _MIN_HEIGHT_FOR_ALL
        self._table.display = bool(item) and has_room and not self._is_in_full
        skipped = [(f"Skipped {each}", "warning") for each in selection.problems[:1] if item]
        self._notes.show(Sentences(tuple(skipped), height // 8))
        if item:
            self._table.show(self._listing())
            self._show_text(item)
        else:
            problems = map(Paragraph, selection.problems or ["The file has no rows."])
            self._text.show(Page(tuple(problems), f"completions{_at_step(selection.step)}"))
        self._summary.display = self._search is not None
        if self._search:
            self._summary.show(self._search.found(self._jump_status))

    def _show_text(self, item: Item) -> None:
        batch, group, completion = item
        reading = self._reading
        is_marked = False
        if self._search:
            texts = [each.text for each in transcripts(group, completion)]
            self._search.keep_up(texts)
            reading = reading._replace(marks=self._search.marks)
            is_marked = self._search.has_marked(texts)
        title = f"{'completion' if completion else 'prompt'}{_at_step(batch.step)}"
        note = "its group is tied" if completion and group.tied else ""
        self._text.show(Page(paragraphs_of(batch, group, completion, reading), title, note))
        if self._is_scroll_due and is_marked:
            self._is_scroll_due = False
            self._text.scroll_to_match()

    def _listing(self) -> Listing:
        groups = [group for batch in self._selection.batches for group in batch.groups]
        note = f"{sum(group.tied for group in groups)} of {count(len(groups), 'group')} tied"
        columns = columns_of(self._selection)
        return Listing(self._title(), columns, self._entries, self.selected, note)

    def _title(self) -> str:
        first = self._selection.batches[0]
        last = self._selection.batches[-1]
        when = _at_step(first.step)
        if self.place.prompt is not None:
            if last is not first:
                when = f" from step {first.step:,} to {last.step:,}"
            return f"one prompt{when}, seen at {count(len(self._selection.steps), 'step')}"
        if self._wanted_step not in (None, first.step) and not self._is_loading:
            when += f", the nearest to {self._wanted_step:,}"
        kind = "evaluation" if first.is_evaluation else "completions"
        return f"{kind}{when}"


def _at_step(step: int | None) -> str:
    return "" if step is None else f" at step {step:,}"

"""What the model wrote at one step, or for one prompt through the run."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from textual.widget import Widget
from textual.worker import get_current_worker

from rlwatch_tui.runs.clues import clues_of
from rlwatch_tui.sources.completions.reader import Completions, RunClues
from rlwatch_tui.text.excerpts import one_line, prompt_excerpt, safe_lines
from rlwatch_tui.text.formatting import count, number, plain
from rlwatch_tui.ui.keys import ALERTS, BACK, EVERYWHERE, PROMPTS, REWARDS, Key, moving, scrolling
from rlwatch_tui.ui.lines import Span, shorten_name
from rlwatch_tui.ui.screens.base import ListScreen, Throttle, moved
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.notes import Notes, Sentences
from rlwatch_tui.ui.widgets.prompt import closed_prompt, step_prompt
from rlwatch_tui.ui.widgets.prose import Page, Paragraph, Prose
from rlwatch_tui.ui.widgets.table import BLANK_CELL, Column, Content, Entry, Listing, Table
from rlwatch_tui.views.completions import Browser, Item, Selection

_MAX_HEADING_LENGTH = 11
_NEXT = Key(
    "n N",
    {"N": "next(-1)", "n": "next(1)"},
    "Next or previous group; after a search, match",
    ("n", "group"),
    ("Previous group or match", "Next group or match"),
)


class _Search(NamedTuple):
    text: str
    direction: int
    # Whether the selected line can be the match.
    from_here: bool = False


class _Outcome(NamedTuple):
    selection: Selection
    search: _Search | None = None
    match: int | None = None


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
        Key("/", {"slash": "search"}, "Search the text of every step", ("/", "search")),
        _NEXT,
        Key(":", {"colon": "ask_step"}, "Type a step to jump to", (":", "go to")),
        Key(
            "Enter",
            {"enter": "enter"},
            "Read this one in full, or go back to the list",
            ("enter", "read"),
        ),
        scrolling("text"),
        Key("f", {"f": "follow"}, "Follow the newest data"),
        ALERTS,
        REWARDS,
        PROMPTS,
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
        self._sought = ""
        # The search that is due or under way.
        self._search: _Search | None = None
        self._search_status = ""
        self._search_prompt = closed_prompt("search", max_length=200)
        self._step_prompt = step_prompt()
        self._notes = Notes()
        self._table = Table()
        self._text = Prose()

    @property
    def keys(self) -> tuple[Key, ...]:
        if not self._sought:
            return self.KEYS
        next_match = _NEXT._replace(hint=("n", "match"))
        return tuple(next_match if key is _NEXT else key for key in self.KEYS)

    def widgets(self) -> Iterable[Widget]:
        return self._search_prompt, self._step_prompt, self._notes, self._table, self._text

    def names(self) -> list[object]:
        return list(range(len(self._selection.items)))

    def here(self) -> Place:
        items = self._selection.items
        step = items[self.selected].batch.step if items else self._selection.step
        return self.place._replace(step=step, prompt=None)

    def action_move(self, by: int) -> None:
        if self._is_in_full:
            self._text.scroll_by(by)
        else:
            super().action_move(by)
            self._text.scroll_to_top()

    def action_scroll(self, lines: int) -> None:
        self._text.scroll_by(lines)

    def action_enter(self) -> None:
        self._is_in_full = bool(self._selection.items) and not self._is_in_full
        self.update()

    def action_back(self) -> None:
        if self._search_prompt.display or self._step_prompt.display:
            self._close_prompts()
        elif self._is_in_full:
            self.action_enter()
        elif self._sought:
            self._sought = ""
            self._end_search()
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
            self._end_search()
            self._sought = text
            if text:
                self._search = _Search(text, 1, from_here=True)
        elif digits := text.replace(",", ""):
            self._go_to(int(digits))
        self._close_prompts()
        self.update()

    def _end_search(self) -> None:
        self._search = None
        self._search_status = ""

    def action_next(self, direction: int) -> None:
        if self._sought:
            self._search = self._search or _Search(self._sought, direction)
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
        self._end_search()
        self.update()

    def _load(self) -> None:
        """Off the screen's thread, since a file can be large or slow."""
        if self._is_loading:
            return
        request = _Request(self._wanted_step, self.run.step)
        if self._search and self._selection.batches:
            row = self.selected - 1 if self._search.from_here else self.selected
            work = partial(self._find, self._search, self._selection, row)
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

    def _find(self, search: _Search, start: Selection, row: int) -> _Outcome:
        worker = get_current_worker()
        throttle = Throttle()

        def go_on(step: int) -> bool:
            if throttle.is_due():
                self.call_later(self._show_progress, search, step)
            return self._search is search and not worker.is_cancelled

        found = self._browser.search(search.text, start, row, search.direction, go_on)
        selection, match = found or (start, None)
        return _Outcome(selection, search, match)

    def _show_progress(self, search: _Search, step: int) -> None:
        if self._search is search:
            self._search_status = f"searching step {step:,}… Esc stops"
            self.update()

    def _show_outcome(self, outcome: _Outcome) -> None:
        self._is_loading = False
        if outcome.search is None:
            self._take(outcome.selection)
        elif outcome.search is self._search:
            self._end_search()
            if outcome.match is None:
                self._search_status = "not found at any step"
            else:
                self._take(outcome.selection)
                self.chosen = outcome.match
                self._wanted_step = outcome.selection.step
                self._last_request = _Request(self._wanted_step, self.run.step)
                self._text.scroll_to_match()
        self.update()

    def _take(self, selection: Selection) -> None:
        if selection.items is not self._selection.items:
            names = _reward_names(selection)
            with_step = self.place.prompt is not None
            self._entries = tuple(_entry(item, names, with_step) for item in selection.items)
        self._selection = selection

    def fill(self) -> None:
        self._load()
        selection = self._selection
        self._table.display = bool(selection.items) and not self._is_in_full
        self._notes.show(self._sentences())
        if selection.items:
            self._table.show(self._listing())
            self._text.show(_page(selection.items[self.selected], self._sought))
        else:
            problems = map(Paragraph, selection.problems or ["The file has no rows."])
            self._text.show(Page(tuple(problems), f"completions{_at_step(selection.step)}"))

    def _sentences(self) -> Sentences:
        notes: list[Span] = []
        if self._sought:
            status = self._search_status or "n and N go to the next and previous match"
            notes.append((f'"{plain(self._sought)}": {status}', "accent"))
        if not self._selection.items:
            return Sentences(tuple(notes), 1)
        if problems := self._selection.problems:
            notes.append((f"Skipped {problems[0]}", "warning"))
        return Sentences(tuple(notes), self.app.size.height // 8)

    def _listing(self) -> Listing:
        columns = [Column("advantage", expendable=1)]
        for name in _reward_names(self._selection):
            columns.append(Column(shorten_name(plain(name), _MAX_HEADING_LENGTH), expendable=2))
        columns.append(Column("", Content.PROSE, min_width=24))
        groups = [group for batch in self._selection.batches for group in batch.groups]
        note = f"{sum(group.tied for group in groups)} of {count(len(groups), 'group')} tied"
        return Listing(self._title(), tuple(columns), self._entries, self.selected, note)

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


def _reward_names(selection: Selection) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for batch in selection.batches for name in batch.reward_names))


def _amount(value: float | None) -> str:
    return "–" if value is None else number(value)


def _entry(item: Item, names: tuple[str, ...], with_step: bool) -> Entry:
    batch, group, completion = item
    if completion is None:
        status = ("TIED", "warning") if group.tied else BLANK_CELL
        title = one_line(prompt_excerpt(group.prompt))
        if with_step:
            title = f"step {batch.step:,}: {title}"
        return Entry((status, *(BLANK_CELL for _ in names), (title, "title")))
    if completion.advantage is not None and completion.advantage > 0:
        advantage = (f"+{number(completion.advantage)}", "ok")
    else:
        advantage = (_amount(completion.advantage), "dim")
    rewards = dict(zip(batch.reward_names, completion.rewards, strict=True))
    amounts = ((_amount(rewards.get(name)), "") for name in names)
    return Entry((advantage, *amounts, (f"  {one_line(completion.text)}", "")))


def _page(item: Item, sought: str) -> Page:
    batch, group, completion = item
    when = _at_step(batch.step)
    if completion is None:
        return Page(tuple(map(Paragraph, safe_lines(group.prompt))), f"prompt{when}", "", sought)
    names = (*map(plain, batch.reward_names), "advantage")
    scores = zip(names, (*completion.rewards, completion.advantage), strict=True)
    paragraphs = (
        Paragraph(", ".join(f"{name} {_amount(value)}" for name, value in scores), "accent"),
        *map(Paragraph, safe_lines(completion.text)),
        Paragraph(""),
        Paragraph("prompt", "strong"),
        *(Paragraph(line, "dim") for line in safe_lines(group.prompt)),
    )
    note = "its group is tied" if group.tied else ""
    return Page(paragraphs, f"completion{when}", note, sought)

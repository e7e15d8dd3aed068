"""What the model wrote at one step, or for one prompt through the run."""

import time
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from textual.widget import Widget
from textual.widgets import Input
from textual.worker import get_current_worker

from rlwatch_tui.runs.clues import clues_of
from rlwatch_tui.sources.completions.reader import Completions, RunClues
from rlwatch_tui.text.excerpts import one_line, prompt_excerpt, safe_lines
from rlwatch_tui.text.formatting import count, number, plain
from rlwatch_tui.ui.keys import ALERTS, BACK, EVERYWHERE, PROMPTS, REWARDS, Key, moving, scrolling
from rlwatch_tui.ui.lines import shorten_name
from rlwatch_tui.ui.screens.base import ListScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.notes import Notes, Sentences
from rlwatch_tui.ui.widgets.prompt import Prompt, step_prompt
from rlwatch_tui.ui.widgets.prose import Page, Paragraph, Prose
from rlwatch_tui.ui.widgets.table import Column, Entry, Listing, Table
from rlwatch_tui.views.completions import Browser, Excerpt, Item

_LONGEST_HEADING = 11
_PROGRESS_SECONDS = 0.2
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
    excerpt: Excerpt
    search: _Search | None = None
    match: int | None = None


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
        Key("/", {"slash": "ask('text')"}, "Search the text of every step", ("/", "search")),
        _NEXT,
        Key(":", {"colon": "ask('step')"}, "Type a step to jump to", (":", "go to")),
        Key(
            "Enter",
            {"enter": "enter"},
            "Read this one in full, or go back to the list",
            ("enter", "read"),
        ),
        scrolling("text"),
        Key("f", {"f": "follow"}, "Follow the newest data"),
        *(ALERTS, REWARDS, PROMPTS),
        BACK,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        index = session.prompt_indexes.get(place.path)
        steps_of = index.steps_of if index else lambda _: ()
        self._browser = Browser(Completions(clues_of(self.run)), place.prompt, steps_of)
        self._excerpt = Excerpt(problems=("Reading…",))
        self._entries: tuple[Entry, ...] = ()
        self._wanted = place.step
        self._asked: tuple[int | None, int | None] | None = None
        self._busy = self._reading = False
        # The text searched for, the search that is due or under way, and what to say of it.
        self._sought, self._status = "", ""
        self._search: _Search | None = None
        self.chosen = 1
        self._prompts = {
            "text": Prompt("search", max_length=200, disabled=True),
            "step": step_prompt(),
        }
        self._asking: str | None = None
        self._notes, self._table, self._text = Notes(), Table(), Prose()

    @property
    def keys(self) -> tuple[Key, ...]:
        matches = _NEXT._replace(hint=("n", "match"))
        return tuple(matches if key is _NEXT and self._sought else key for key in self.KEYS)

    def widgets(self) -> Iterable[Widget]:
        return *self._prompts.values(), self._notes, self._table, self._text

    def names(self) -> list[object]:
        return list(range(len(self._excerpt.items)))

    def here(self) -> Place:
        items = self._excerpt.items
        step = items[self.selected].batch.step if items else self._excerpt.step
        return self.place._replace(step=step, prompt=None)

    def action_move(self, by: int) -> None:
        if self._reading:
            self._text.scroll_by(by)
        else:
            super().action_move(by)
            self._text.scroll_by(-100_000)

    def action_scroll(self, lines: int) -> None:
        self._text.scroll_by(lines)

    def action_enter(self) -> None:
        self._reading = bool(self._excerpt.items) and not self._reading
        self.update()

    def action_back(self) -> None:
        if self._asking:
            self.action_ask(None)
        elif self._reading:
            self.action_enter()
        elif self._sought:
            self._sought, self._status, self._search = "", "", None
            self.update()
        else:
            super().action_back()

    def action_ask(self, what: str | None) -> None:
        self._asking = what
        for name, prompt in self._prompts.items():
            prompt.input.value, prompt.input.disabled = "", name != what
        self.update()
        self.set_focus(self._prompts[what].input if what else None)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if self._asking == "text":
            self._sought, self._status = event.value, ""
            self._search = _Search(event.value, 1, from_here=True) if event.value else None
        elif digits := event.value.replace(",", ""):
            self._go_to(int(digits))
        self.action_ask(None)

    def action_next(self, direction: int) -> None:
        if self._sought:
            self._search = self._search or _Search(self._sought, direction)
        else:
            items = enumerate(self._excerpt.items)
            starts = [index for index, item in items if item.completion is None][::direction]
            ahead = (index for index in starts if (index - self.selected) * direction > 0)
            self.chosen = next(ahead, self.chosen)
        self.update()

    def action_step(self, by: int) -> None:
        steps, now = self._excerpt.steps, self._excerpt.step
        now = self._wanted if self._busy and self._wanted in steps else now
        if now in steps:
            self._go_to(steps[min(max(steps.index(now) + by, 0), len(steps) - 1)])

    def action_follow(self) -> None:
        self._go_to(None)

    def _go_to(self, step: int | None) -> None:
        self._wanted, self._search, self._status = step, None, ""
        self.update()

    def _load(self) -> None:
        """Off the screen's thread, since a file can be large or slow."""
        excerpt = self._excerpt
        request = (self._wanted, self.run.step)
        if self._busy:
            return
        if self._search and excerpt.batches:
            self._busy = True
            row = self.selected - self._search.from_here
            self.in_background(partial(self._find, self._search, excerpt, row), self._show_outcome)
        elif request != self._asked:
            self._asked, self._busy = request, True
            self.in_background(
                partial(self._read, clues_of(self.run), self._wanted), self._show_outcome
            )

    def _read(self, clues: RunClues, step: int | None) -> _Outcome:
        self._browser.reader.look(clues)
        return _Outcome(self._browser.at(step))

    def _find(self, search: _Search, start: Excerpt, row: int) -> _Outcome:
        worker, told = get_current_worker(), time.monotonic()

        def go_on(step: int) -> bool:
            nonlocal told
            if time.monotonic() - told > _PROGRESS_SECONDS:
                told = time.monotonic()
                self.call_later(self._show_progress, search, step)
            return self._search is search and not worker.is_cancelled

        found = self._browser.search(search.text, start, row, search.direction, go_on)
        excerpt, match = found or (start, None)
        return _Outcome(excerpt, search, match)

    def _show_progress(self, search: _Search, step: int) -> None:
        if self._search is search:
            self._status = f"searching step {step:,}… Esc stops"
            self.update()

    def _show_outcome(self, outcome: _Outcome) -> None:
        self._busy = False
        if outcome.search is None:
            self._take(outcome.excerpt)
        elif outcome.search is self._search:
            self._search, self._status = None, "not found at any step" * (outcome.match is None)
            if outcome.match is not None:
                self._take(outcome.excerpt)
                self.chosen, self._wanted = outcome.match, outcome.excerpt.step
                self._asked = (self._wanted, self.run.step)
                self._text.scroll_to_match()
        self.update()

    def _take(self, excerpt: Excerpt) -> None:
        is_new = excerpt.items is not self._excerpt.items
        self._excerpt = excerpt
        if is_new:
            names, by_step = _reward_names(excerpt), self.place.prompt is not None
            self._entries = tuple(_entry(item, names, by_step) for item in excerpt.items)

    def fill(self) -> None:
        self._load()
        excerpt = self._excerpt
        for name, prompt in self._prompts.items():
            prompt.display = name == self._asking
        step = "" if excerpt.step is None else f" at step {excerpt.step:,}"
        self._table.display = bool(excerpt.items) and not self._reading
        status = self._status or "n and N go to the next and previous match"
        said = [(f'"{plain(self._sought)}": {status}', "accent")] if self._sought else []
        if not excerpt.items:
            self._notes.show(Sentences(tuple(said), 1))
            problems = map(Paragraph, excerpt.problems or ["The file has no rows."])
            self._text.show(Page(tuple(problems), f"completions{step}"))
            return
        said += [(f"Skipped {problem}", "warning") for problem in excerpt.problems[:1]]
        self._notes.show(Sentences(tuple(said), self.app.size.height // 8))
        names = (shorten_name(plain(name), _LONGEST_HEADING) for name in _reward_names(excerpt))
        columns = (
            Column("advantage", expendable=1),
            *(Column(name, expendable=2) for name in names),
            Column("", "prose", least=24),
        )
        groups = [group for batch in excerpt.batches for group in batch.groups]
        note = f"{sum(group.tied for group in groups)} of {count(len(groups), 'group')} tied"
        self._table.show(Listing(self._title(step), columns, self._entries, self.selected, note))
        self._text.show(_page(excerpt.items[self.selected], self._sought))

    def _title(self, step: str) -> str:
        excerpt = self._excerpt
        first, last = excerpt.batches[0], excerpt.batches[-1]
        if self.place.prompt is not None:
            span = f" from step {first.step:,} to {last.step:,}" if last is not first else step
            return f"one prompt{span}, seen at {count(len(excerpt.steps), 'step')}"
        is_other = self._wanted not in (None, first.step) and not self._busy
        nearest = f", the nearest to {self._wanted:,}" if is_other else ""
        return f"{'evaluation' if first.is_evaluation else 'completions'}{step}{nearest}"


def _reward_names(excerpt: Excerpt) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for batch in excerpt.batches for name in batch.reward_names))


def _amount(value: float | None) -> str:
    return "–" if value is None else number(value)


def _entry(item: Item, names: tuple[str, ...], by_step: bool) -> Entry:
    batch, group, completion = item
    if completion is None:
        status = ("TIED", "warning") if group.tied else ("", "")
        title = f"step {batch.step:,}: " * by_step + one_line(prompt_excerpt(group.prompt))
        return Entry((status, *[("", "")] * len(names), (title, "title")))
    advantage = completion.advantage
    sign = "+" * (advantage is not None and advantage > 0)
    rewards = dict(zip(batch.reward_names, completion.rewards, strict=True))
    numbers = ((_amount(rewards.get(name)), "") for name in names)
    style = "ok" if sign else "dim"
    return Entry(
        ((sign + _amount(advantage), style), *numbers, (f"  {one_line(completion.text)}", ""))
    )


def _page(item: Item, sought: str) -> Page:
    (batch, group, completion), step = item, f" at step {item.batch.step:,}"
    if completion is None:
        return Page(tuple(map(Paragraph, safe_lines(group.prompt))), f"prompt{step}", "", sought)
    names = (*map(plain, batch.reward_names), "advantage")
    scores = zip(names, (*completion.rewards, completion.advantage), strict=True)
    page = (
        Paragraph(", ".join(f"{name} {_amount(value)}" for name, value in scores), "accent"),
        *map(Paragraph, safe_lines(completion.text)),
        Paragraph(""),
        Paragraph("prompt", "strong"),
        *(Paragraph(line, "dim") for line in safe_lines(group.prompt)),
    )
    return Page(page, f"completion{step}", "its group is tied" if group.tied else "", sought)

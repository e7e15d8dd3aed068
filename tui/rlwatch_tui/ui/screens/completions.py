"""What the model wrote at one step."""

from collections.abc import Iterable

from textual import work
from textual.widget import Widget
from textual.worker import Worker

from rlwatch_tui.sources.completions import Batch, Completion, Completions, Group
from rlwatch_tui.text import count, number, plain
from rlwatch_tui.ui.keys import ALERTS, BACK, EVERYWHERE, FIND, REWARDS, Key, moving, scrolling
from rlwatch_tui.ui.lines import shorten_name
from rlwatch_tui.ui.screens.base import ListScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.prose import Page, Paragraph, Prose
from rlwatch_tui.ui.widgets.table import Column, Entry, Listing, Table

_PREVIEW_CHARACTERS = 300
_LONGEST_HEADING = 11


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
        Key(
            "Enter",
            {"enter": "enter"},
            "Read this one in full, or go back to the list",
            ("enter", "read"),
        ),
        Key(
            "n N",
            {"N": "group(-1)", "n": "group(1)"},
            "Next or previous group",
            ("n", "group"),
            ("Previous group", "Next group"),
        ),
        scrolling("text"),
        Key("f", {"f": "follow"}, "Follow the newest data"),
        *(ALERTS, REWARDS, FIND),
        BACK,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self._reader = Completions(place.path)
        self._batch = Batch(problem="Reading…")
        self._entries: tuple[Entry, ...] = ()
        # For each line of the list, its group and its completion; a group's own line has none.
        self._lines: list[tuple[Group, Completion | None]] = []
        self._wanted = place.step
        self._asked: tuple[int | None, int | None] | None = None
        self._busy = self._reading = False
        self.chosen = 1
        self._table, self._text = Table(), Prose()

    def widgets(self) -> Iterable[Widget]:
        return self._table, self._text

    def names(self) -> list[object]:
        return list(range(len(self._lines)))

    def here(self) -> Place:
        return self.place._replace(step=self._batch.step)

    def action_move(self, by: int) -> None:
        if self._reading:
            self._text.scroll_by(by)
        else:
            super().action_move(by)
            self._text.scroll_by(-100_000)

    def action_scroll(self, lines: int) -> None:
        self._text.scroll_by(lines)

    def action_enter(self) -> None:
        self._reading = bool(self._lines) and not self._reading
        self.update()

    def action_back(self) -> None:
        if self._reading:
            self.action_enter()
        else:
            super().action_back()

    def action_group(self, direction: int) -> None:
        starts = [index for index, (_, each) in enumerate(self._lines) if each is None][::direction]
        self.chosen = next((i for i in starts if (i - self.selected) * direction > 0), self.chosen)
        self.update()

    def action_step(self, by: int) -> None:
        steps, now = self._batch.steps, self._wanted if self._busy else self._batch.step
        if now in steps:
            self._wanted = steps[min(max(steps.index(now) + by, 0), len(steps) - 1)]
            self.update()

    def action_follow(self) -> None:
        self._wanted = None
        self.update()

    def _load(self) -> None:
        """Off the screen's thread, since a file can be large or slow."""
        settled = (
            self._wanted is not None
            and self._batch.step == self._wanted
            and not self._batch.problem
        )
        request = (self._wanted, None if settled else self.run.step)
        if self._busy or request == self._asked or (settled and self._lines):
            return
        self._asked, self._busy = request, True
        self._read(self._wanted)

    @work(thread=True)
    def _read(self, step: int | None) -> Batch:
        return self._reader.at(step)

    def on_worker_state_changed(self, event: Worker.StateChanged) -> None:
        if event.worker.result is None:
            return
        self._busy, self._batch = False, event.worker.result
        groups = self._batch.groups
        self._lines = [(group, each) for group in groups for each in (None, *group.completions)]
        self._entries = tuple(_entry(*line, len(self._batch.reward_names)) for line in self._lines)
        self.update()

    def fill(self) -> None:
        self._load()
        batch = self._batch
        step = "" if batch.step is None else f" at step {batch.step:,}"
        self._table.display = bool(self._lines) and not self._reading
        if not self._lines:
            problem = map(Paragraph, _lines_of(batch.problem or "The file has no rows."))
            self._text.show(Page(tuple(problem), f"completions{step}"))
            return
        nearest = (
            f", the nearest to {self._wanted:,}"
            if self._wanted not in (None, batch.step) and not self._busy
            else ""
        )
        tied = sum(group.tied for group in batch.groups)
        note = f"{tied} of {count(len(batch.groups), 'group')} tied"
        columns = (
            Column("advantage", expendable=1),
            *(
                Column(shorten_name(plain(name), _LONGEST_HEADING), expendable=2)
                for name in batch.reward_names
            ),
            Column("", "prose", least=24),
        )
        self._table.show(
            Listing(f"completions{step}{nearest}", columns, self._entries, self.selected, note)
        )
        self._text.show(_page(*self._lines[self.selected], batch.reward_names, step))


def _amount(value: float | None) -> str:
    return "–" if value is None else number(value)


def _lines_of(text: str) -> list[str]:
    # Terminals disagree on the width of a character with a variation selector.
    return [plain(line.expandtabs(4).replace("\ufe0f", "")) for line in text.splitlines()]


def _preview(text: str) -> str:
    return "".join(_lines_of(" ".join(text.split())[:_PREVIEW_CHARACTERS])) or "(empty)"


def _entry(group: Group, completion: Completion | None, rewards: int) -> Entry:
    if completion is None:
        status = ("TIED", "warning") if group.tied else ("", "")
        # Prompts often share a long preamble, and differ at the end.
        prompt = _preview(group.prompt.strip().rpartition("\nuser: ")[2])
        return Entry((status, *[("", "")] * rewards, (prompt, "title")))
    advantage = completion.advantage
    sign = "+" * (advantage is not None and advantage > 0)
    numbers = ((_amount(reward), "") for reward in completion.rewards)
    style = "ok" if sign else "dim"
    return Entry(
        ((sign + _amount(advantage), style), *numbers, (f"  {_preview(completion.text)}", ""))
    )


def _page(group: Group, completion: Completion | None, names: tuple[str, ...], step: str) -> Page:
    prompt = [Paragraph(line, "dim" if completion else "") for line in _lines_of(group.prompt)]
    if completion is None:
        return Page(tuple(prompt), f"prompt{step}")
    scores = zip(
        (*map(plain, names), "advantage"), (*completion.rewards, completion.advantage), strict=True
    )
    paragraphs = (
        Paragraph(", ".join(f"{name} {_amount(value)}" for name, value in scores), "accent"),
        *map(Paragraph, _lines_of(completion.text)),
        Paragraph(""),
        Paragraph("prompt", "strong"),
        *prompt,
    )
    return Page(paragraphs, f"completion{step}", "its group is tied" if group.tied else "")

"""The places, with a mark on those in trouble, and beneath them the screens of this one."""

from bisect import bisect_right
from itertools import accumulate
from typing import NamedTuple

from rlwatch_tui.alerts.alert import Severity
from rlwatch_tui.ui.lines import GAP, Line, spread, width_of
from rlwatch_tui.ui.widgets.panel import Panel

_MARKS = {None: "", Severity.INFO: "•", Severity.WARNING: "!", Severity.CRITICAL: "!"}
# In a narrow pane the other places keep so many letters.
_SHORT_WORDS = (None, 12, 4, 3, 0)
_PALETTE_HINT: Line = [("^p", "key"), (" commands ", "dim")]


class Choice(NamedTuple):
    key: str
    word: str
    action: str
    is_current: bool = False
    trouble: Severity | None = None


Choices = tuple[Choice, ...]


class PlaceBar(Panel[tuple[Choices, ...]]):
    """Its value has the choices of each line."""

    fits_content = True

    def __init__(self) -> None:
        super().__init__()
        # For each line, where each of its choices ends.
        self._ends: list[list[int]] = []

    def draw(self, value: tuple[Choices, ...], width: int, height: int) -> list[Line]:
        lines = []
        self._ends = []
        for choices in value:
            every = ([_drawn(each, letters) for each in choices] for letters in _SHORT_WORDS)
            drawn = next((each for each in every if sum(map(width_of, each)) <= width), [])
            lines.append([span for each in drawn for span in each])
            self._ends.append(list(accumulate(map(width_of, drawn))))
        if lines and width_of(lines[-1]) + width_of(_PALETTE_HINT) < width:
            lines[-1] = spread(lines[-1], _PALETTE_HINT, width)
        return lines

    def action_at(self, x: int, y: int) -> str | None:
        ends = self._ends[y] if y < len(self._ends) else []
        index = bisect_right(ends, x)
        return self.value[y][index].action if self.value and index < len(ends) else None


def _drawn(choice: Choice, letters: int | None) -> Line:
    mark = (_MARKS[choice.trouble], choice.trouble.word if choice.trouble else "")
    if choice.is_current:
        return [GAP, (f"{choice.key} {choice.word}", "current"), mark, GAP]
    if letters is None:
        return [GAP, (choice.key, "key"), (f" {choice.word}", "dim"), mark, GAP]
    return [GAP, (choice.key, "key"), (choice.word[:letters], "dim"), mark]

"""The footer."""

from rlwatch_tui.ui.lines import GAP, Line, width_of
from rlwatch_tui.ui.widgets.panel import Panel

Hints = tuple[tuple[str, str], ...]
_ALWAYS_SHOWN = 2


class KeyHints(Panel[Hints]):
    def draw(self, value: Hints, width: int, height: int) -> list[Line]:
        hints: list[Line] = [[GAP, (keys, "key"), (f" {label} ", "dim")] for keys, label in value]
        # Help and the way out come last, and stay longest.
        while hints and sum(map(width_of, hints)) > width:
            hints.pop(max(len(hints) - _ALWAYS_SHOWN - 1, 0))
        return [[span for hint in hints for span in hint]]

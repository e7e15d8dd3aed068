"""The footer."""

from rlwatch_tui.ui.keys import Key
from rlwatch_tui.ui.lines import GAP, Line, width_of
from rlwatch_tui.ui.widgets.panel import Panel

# The way back, help and the way out come last, and stay longest.
_LAST_TO_GO = ("esc", "?", "q")


def _hint(key: Key) -> Line:
    keys, label = key.hint or ("", "")
    return [GAP, (keys, "key"), (f" {label} ", "dim")]


class KeyHints(Panel[tuple[Key, ...]]):
    def __init__(self) -> None:
        super().__init__()
        self.listed: list[Key] = []

    def draw(self, value: tuple[Key, ...], width: int, height: int) -> list[Line]:
        self.listed = [key for key in value if key.hint]
        while self.listed and sum(width_of(_hint(key)) for key in self.listed) > width + 1:
            spare = [key for key in self.listed if key.hint and key.hint[0] not in _LAST_TO_GO]
            if spare:
                self.listed.remove(spare[-1])
            else:
                del self.listed[0]
        return [[span for key in self.listed for span in _hint(key)]]

    def index_at(self, x: int, y: int) -> int | None:
        for index, key in enumerate(self.listed):
            x -= width_of(_hint(key))
            if x < 0:
                return index
        return None

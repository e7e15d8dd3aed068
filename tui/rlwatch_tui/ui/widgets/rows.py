"""The base of widgets that show a list with one entry selected."""

from rlwatch_tui.ui.widgets.panel import Panel, Value


class Rows(Panel[Value]):
    def __init__(self) -> None:
        super().__init__()
        self.top = 0

    def visible_range(self, selected: int, room: int, count: int) -> range:
        """Scrolls no further than it takes to show the selected entry."""
        self.top = min(max(self.top, selected - room + 1), selected)
        self.top = max(min(self.top, count - room), 0)
        return range(self.top, min(self.top + max(room, 0), count))

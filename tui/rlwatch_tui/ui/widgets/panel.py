"""The base of every widget: a value is drawn to lines once, and only changed lines repaint."""

from typing import ClassVar, Generic, TypeVar

from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from rlwatch_tui.ui.faults import surviving
from rlwatch_tui.ui.lines import Line

Value = TypeVar("Value")


class Panel(Widget, Generic[Value]):
    ALLOW_SELECT = False
    # Whether the lines drawn decide the height, rather than the other way round.
    fits_content: ClassVar[bool] = False

    def __init__(self) -> None:
        super().__init__()
        self.value: Value | None = None
        self._lines: list[Line] = []
        self._drawn_for: tuple[int, int] | None = None
        self._inks: dict[str, Style] = {}

    def draw(self, value: Value, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def show(self, value: Value) -> None:
        if value != self.value:
            self.value = value
            self.redraw()

    def index_at(self, x: int, y: int) -> int | None:
        """What the mouse chooses at a cell."""
        return None

    def redraw(self) -> None:
        before = self._lines
        size = self._drawn_for
        self._drawn_for = None
        if size is None or not self.display:
            self.refresh(layout=self.fits_content)
            return
        width, height = size
        after = self._lines_for(width, height)
        if len(after) != len(before):
            self.refresh(layout=self.fits_content)
        elif changed := [y for y, line in enumerate(after) if line != before[y]]:
            self.refresh(*(Region(0, y, width, 1) for y in changed))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines_for(width, 0))

    def render_line(self, y: int) -> Strip:
        width, height = self.size
        lines = self._lines_for(width, height)
        spans = lines[y] if y < len(lines) else []
        with surviving("drawing", self):
            strip = Strip(Segment(text, self._ink(style)) for text, style in spans if text)
            return strip.adjust_cell_length(width, self._ink(""))
        return Strip.blank(width)

    def _lines_for(self, width: int, height: int) -> list[Line]:
        if self.fits_content:
            height = 0
        if (width, height) != self._drawn_for:
            self._drawn_for = (width, height)
            self._lines = []
            if self.value is not None:
                with surviving("drawing", self):
                    self._lines = self.draw(self.value, width, height)
        return self._lines

    def _ink(self, name: str) -> Style:
        if name not in self._inks:
            style = self.rich_style
            if name:
                style += self.app.get_component_styles(f"ink-{name}").partial_rich_style
            self._inks[name] = style
        return self._inks[name]


class Rows(Panel[Value]):
    """A list with one entry selected."""

    # The first entry in view.
    top = 0

    def visible_range(self, selected: int, room: int, count: int) -> range:
        """Scrolls no further than it takes to show the selected entry."""
        self.top = min(max(self.top, selected - room + 1), selected)
        self.top = max(min(self.top, count - room), 0)
        return range(self.top, min(self.top + max(room, 0), count))

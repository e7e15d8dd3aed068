"""The base of every widget: a value is drawn to lines once, and only changed lines repaint."""

from typing import ClassVar, Generic, TypeVar

from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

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
        before, size, self._drawn_for = self._lines, self._drawn_for, None
        if size is None or not self.display:
            self.refresh(layout=self.fits_content)
            return
        after = self._lines_for(*size)
        if len(after) != len(before):
            self.refresh(layout=self.fits_content)
            return
        pairs = enumerate(zip(before, after, strict=True))
        if changed := [Region(0, y, size[0], 1) for y, (old, new) in pairs if old != new]:
            self.refresh(*changed)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines_for(width, 0))

    def render_line(self, y: int) -> Strip:
        width = self.size.width
        lines = self._lines_for(width, self.size.height)
        spans = lines[y] if y < len(lines) else []
        strip = Strip(Segment(text, self._ink(style)) for text, style in spans if text)
        return strip.adjust_cell_length(width, self._ink(""))

    def _lines_for(self, width: int, height: int) -> list[Line]:
        size = (width, 0 if self.fits_content else height)
        if size != self._drawn_for:
            self._lines = [] if self.value is None else self.draw(self.value, *size)
            self._drawn_for = size
        return self._lines

    def _ink(self, name: str) -> Style:
        if name not in self._inks:
            own = self.app.get_component_styles(f"ink-{name}").partial_rich_style if name else None
            self._inks[name] = self.rich_style + own
        return self._inks[name]

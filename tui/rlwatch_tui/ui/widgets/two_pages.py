"""An early page beside a late one, which scroll together."""

from textual.containers import Container

from rlwatch_tui.ui.widgets.prose import Page, Prose

# In a narrower pane, one lies above the other.
_MIN_WIDTH_SIDE_BY_SIDE = 48


class TwoPages(Container):
    def __init__(self) -> None:
        self._panels = (Prose(), Prose())
        super().__init__(*self._panels)

    def show(self, early: Page, late: Page) -> None:
        self.set_class(self.app.size.width >= _MIN_WIDTH_SIDE_BY_SIDE, "wide")
        for panel, page in zip(self._panels, (early, late), strict=True):
            panel.show(page)

    def scroll_both_by(self, lines: int) -> None:
        for panel in self._panels:
            panel.scroll_by(lines)

    def scroll_both_to_top(self) -> None:
        for panel in self._panels:
            panel.scroll_to_top()

    def scroll_both_to_match(self) -> None:
        for panel in self._panels:
            panel.scroll_to_match()

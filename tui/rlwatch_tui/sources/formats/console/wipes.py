"""The rows that are printed between tqdm's wipe of its bar and the redraw.

Such a row does not state its step, but the redraw will. So it waits until then.
"""

from rlwatch_tui.sources.formats.console.rows import PrintedRow

_MIN_WIPE_SPACES = 10
_MAX_WAITING_ROWS = 1000


class Wipes:
    def __init__(self) -> None:
        # The rows since the wipe. None when no wipe is waiting for its redraw.
        self.waiting: list[PrintedRow] | None = None
        # The step at which the bar has been drawn again since the wipe, if it has.
        self.drawn_step: int | None = None
        # The last line was a bar, or ended in a carriage return, so the next may be a wipe.
        self.may_come_next = False
        self._text_came_first = False
        self._has_carriage_returns = False
        # How many wipes in a row were followed at once by their row.
        self._on_time_streak = 0

    def add_blank_line(self, raw: bytes) -> bool:
        """Returns whether the line is a wipe."""
        ends_in_return = raw.endswith(b"\r")
        # In some logs carriage returns have become newlines, also those that end a wipe.
        ending_fits = ends_in_return or not self._has_carriage_returns
        is_wipe = self.may_come_next and ending_fits and raw.count(b" ") >= _MIN_WIPE_SPACES
        if ends_in_return:
            self.may_come_next = True
            if is_wipe:
                self._has_carriage_returns = True
        return is_wipe

    def start_waiting(self) -> None:
        self.waiting = []
        self._text_came_first = False

    def note_text(self) -> None:
        """A line was printed that is neither a row nor a bar."""
        if not self.waiting:
            self._text_came_first = True

    def hold(self, row: PrintedRow) -> bool:
        """Keep a row until the redraw, if it has to wait. Returns whether it was kept."""
        if self.waiting is None or len(self.waiting) >= _MAX_WAITING_ROWS:
            return False
        # A row that states its step need not wait, unless it would overtake others.
        if row.record.step is not None and not self.waiting:
            return False
        self.waiting.append(row)
        return True

    def release(self) -> list[PrintedRow]:
        """Stop waiting, and hand over the rows."""
        rows = self.waiting or []
        if not self._text_came_first:
            # In a log that is not buffered, any rows after the first are what the model printed.
            is_unbuffered = self._on_time_streak > 1
            if len(rows) == 1 or (rows and is_unbuffered):
                rows[0] = rows[0]._replace(on_time=True, drawn_step=self.drawn_step)
                self._on_time_streak += 1
            elif not rows and self.drawn_step is not None:
                self._on_time_streak = 0
        self.waiting = None
        self.drawn_step = None
        return rows

    def release_burst(self) -> list[PrintedRow]:
        """Of several buffered rows, only the last belongs to the step that the redraw will name."""
        if self.waiting is None or len(self.waiting) < 2:
            return []
        earlier = self.waiting[:-1]
        self.waiting = self.waiting[-1:]
        # The row that is left did not follow the wipe at once.
        self._text_came_first = True
        return earlier

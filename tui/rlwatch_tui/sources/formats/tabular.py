"""What JSON Lines and CSV share: one record a line."""

from rlwatch_tui.sources.formats.growing import GrowingSource
from rlwatch_tui.sources.formats.records import Record
from rlwatch_tui.sources.limits import check_store
from rlwatch_tui.text import count
from rlwatch_tui.trainers.keys import KNOWN_KEYS, is_training


class TabularSource(GrowingSource):
    def restart(self) -> None:
        self.line_number = 0
        self._skipped = 0
        self._first_skip = ""

    def take(self, record: Record) -> None:
        step, row = record.step, record.row
        if step is None:
            return
        self.facts.max_steps = record.max_steps or self.facts.max_steps
        if any(map(is_training, row)):
            if (record.has_text or step < (self.store.last_step or 0)) and self._is_foreign(row):
                return
            self.facts.step = step
        else:
            self.facts.step = max(step, self.facts.step or 0)
        if record.clock is not None:
            self.has_clock = True
        self.add(step, row, record.clock if self.has_clock else record.elapsed)
        if self.store.is_disordered:
            self.written_at = None
            check_store(self.store)

    def _is_foreign(self, row: dict[str, float]) -> bool:
        """A row of some other kind, such as one sample, with a counter of its own."""
        return KNOWN_KEYS.isdisjoint(row) and not KNOWN_KEYS.isdisjoint(self.store.series)

    def skip(self, reason: str) -> None:
        self._skipped += 1
        self._first_skip = self._first_skip or f"line {self.line_number:,} {reason}"
        others = f", and {count(self._skipped - 1, 'other')}" * (self._skipped > 1)
        self.notice = f"{self._first_skip}; skipped it{others}"

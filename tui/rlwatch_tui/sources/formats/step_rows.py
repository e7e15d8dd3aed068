"""How the rows that share a step become one."""

from collections.abc import Collection, Mapping

from rlwatch_tui.sources.formats.records import Record
from rlwatch_tui.store.store import Store
from rlwatch_tui.trainers.keys import is_known


class StepRows:
    """The rows of a step are averaged.

    But a row with text describes one sample, so it gives way to a row that sums the step up.
    """

    def __init__(self) -> None:
        # The keys that rows without text have given the latest step.
        self._summary_keys: Collection[str] = ()
        # Some step has had two rows with a known key in common.
        self._repeats_steps = False

    def begin(self, store: Store, step: int, record: Record) -> None:
        store.add(step, record.row)
        self._summary_keys = () if record.has_text else record.row

    def add(self, store: Store, step: int, record: Record) -> None:
        """Add another row to the latest step."""
        repeated = {key: value for key, value in record.row.items() if key in self._summary_keys}
        others = {key: value for key, value in record.row.items() if key not in repeated}
        if any(map(is_known, repeated)) or (record.has_text and not self._summary_keys):
            self._repeats_steps = True
        if record.has_text:
            store.average(step, others)
            return
        store.average(step, repeated)
        store.overwrite(step, others)
        if others:
            self._summary_keys = {*self._summary_keys, *others}

    def is_repeat_with_zeros(self, store: Store, step: int, row: Mapping[str, float]) -> bool:
        """A script that logs `logs.get(key, 0)` turns the closing summary into a row of zeros.

        In a log with several rows a step, such a row is one sample like the others.
        """
        logged = store.series
        known = [key for key in row if is_known(key) and key in logged]
        if self._repeats_steps or any(row[key] for key in known):
            return False
        would_be_erased = [key for key in known if logged[key].at(step)]
        return len(would_be_erased) > 1

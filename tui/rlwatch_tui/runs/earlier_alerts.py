"""The alerts of a run's abandoned attempts, which the same rules find in the rows thrown away."""

import math
from collections.abc import Iterator

from rlwatch_tui.alerts.engine import Engine
from rlwatch_tui.config.config import Config
from rlwatch_tui.runs.snapshot import EarlierAlert
from rlwatch_tui.sources.run_data import RunData
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import EMPTY
from rlwatch_tui.store.store import Abandoned, StoreView, view_of

# An attempt is judged with only so many of the rows before it, or a long run would be judged
# again in full for each resume.
_ROWS_OF_CONTEXT = 1000


class EarlierJudge:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._judged: tuple[Abandoned, ...] = ()
        # The oldest attempt's first.
        self.alerts: tuple[EarlierAlert, ...] = ()

    def update(self, data: RunData) -> Iterator[None]:
        """It yields between batches of rows."""
        if data.abandoned == self._judged:
            return
        alerts: list[EarlierAlert] = []
        later = Abandoned(0, data.store)
        for attempt in data.abandoned:
            # A later resume that went further back has thrown this attempt's past away too.
            past = later.rows if later.step < attempt.step else data.store
            later = Abandoned(attempt.step, _with_context(attempt, past))
            history = History(self._config.roles)
            history.update(later.rows, settings=data.facts.settings)
            engine = Engine(self._config.rules())
            yield from engine.catch_up(history, -math.inf)
            # What was raised before the resumed step is the current attempt's too.
            own = [each for each in engine.alerts if max(each.raised.values()) >= attempt.step]
            alerts[:0] = [EarlierAlert(each._replace(current=None), attempt.step) for each in own]
        self.alerts = tuple(alerts)
        self._judged = data.abandoned


def _with_context(attempt: Abandoned, past: StoreView) -> StoreView:
    """Keys that the abandoned rows lack are left out, or they would seem to have gone missing."""
    columns = {}
    for key, series in attempt.rows.series.items():
        before = past.series.get(key, EMPTY)
        stop = before.count_before(attempt.step)
        context = slice(max(stop - _ROWS_OF_CONTEXT, 0), stop)
        steps, values = series.columns_from(attempt.step)
        columns[key] = (before.steps[context] + steps, before.values[context] + values)
    return view_of(columns)

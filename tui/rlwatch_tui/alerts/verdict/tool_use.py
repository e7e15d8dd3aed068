"""What the verdict says of tool use that has died out. That may be learning, so it is no alert."""

from rlwatch_tui.stats.shift import Shift
from rlwatch_tui.store.history import History
from rlwatch_tui.text.formatting import from_to
from rlwatch_tui.trainers.work import Gauge

_MAX_ROWS = 200
_ROWS = 5
# In calls to a completion.
_LEAST_USE = 0.2
_SHARE_LEFT = 0.1


def describe_tool_use(history: History) -> str:
    calls = history.instruments.gauges.get(Gauge.TOOL_CALLS)
    rows = calls.sample(_MAX_ROWS) if calls else None
    if not (calls and rows) or len(rows) < 2 * _ROWS:
        return ""
    starts = range(0, len(rows) - _ROWS + 1, _ROWS)
    most = max(rows[start : start + _ROWS].median for start in starts)
    now = calls.last_rows(_ROWS)
    if not now or most < _LEAST_USE or max(now.values) > _SHARE_LEFT * most:
        return ""
    onset = Shift(most, now.mean).onset_in(rows)
    change = from_to(most, round(now.mean, 2))
    return f"Tool use has died out since step {onset:,}, {change} calls a completion."

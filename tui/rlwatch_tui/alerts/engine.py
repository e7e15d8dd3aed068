"""Runs the rules over a history that grows, and is sometimes revised."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from rlwatch_tui.alerts.alert import Alert
from rlwatch_tui.alerts.lifecycle import Tracker
from rlwatch_tui.alerts.rule import Rule
from rlwatch_tui.store.history import History
from rlwatch_tui.text.debug_log import failure

# The rules' state is saved this often, so that a revision replays rows from the last save only.
_ROWS_BETWEEN_SAVES = 100
_SAVES_KEPT = 20


class _Save(NamedTuple):
    step: float
    trackers: list[Tracker]


class Engine:
    def __init__(self, rules: Sequence[Rule[Any]]) -> None:
        self._start = _Save(-math.inf, [Tracker(rule) for rule in rules])
        self._saves: deque[_Save] = deque(maxlen=_SAVES_KEPT)
        self._trackers = [tracker.copy() for tracker in self._start.trackers]
        self._judged_through = -math.inf
        self.alerts: tuple[Alert, ...] = ()
        self.unavailable: tuple[Rule[Any], ...] = tuple(rules)
        # Rules that raised an error, and what it was. The others carry on.
        self.failures: dict[str, str] = {}

    @property
    def checks_ran(self) -> bool:
        """Whether some rule could judge the run, and none failed."""
        return len(self.unavailable) < len(self._trackers) and not self.failures

    @property
    def notices(self) -> list[str]:
        """One line for each fault of our own in a rule."""
        wordings = (tracker.wording_failure for tracker in self._trackers)
        return [*self.failures.values(), *filter(None, wordings)]

    def update(self, history: History, changed_from: float) -> None:
        if changed_from == math.inf:
            return
        if changed_from <= self._judged_through:
            self._rewind(changed_from)
        for step in self._save_points(history):
            self._advance(history, step)
            self._saves.append(_Save(step, [tracker.copy() for tracker in self._trackers]))
        last_step = history.store.last_step
        self._advance(history, -math.inf if last_step is None else last_step)
        self._collect(history)

    def _rewind(self, changed_from: float) -> None:
        while self._saves and self._saves[-1].step >= changed_from:
            self._saves.pop()
        self._judged_through, trackers = self._saves[-1] if self._saves else self._start
        self._trackers = [tracker.copy() for tracker in trackers]
        self.failures = {}

    def _save_points(self, history: History) -> Sequence[int]:
        longest = max(history.roles.values(), key=len, default=None)
        if longest is None:
            return ()
        saved = longest.count_through(self._saves[-1].step) if self._saves else 0
        rows = range(saved + _ROWS_BETWEEN_SAVES, len(longest), _ROWS_BETWEEN_SAVES)
        # Catching up, saves thin out with distance: a revision replays about twice its length.
        distances = (2**power for power in reversed(range(len(rows).bit_length())))
        steps = (longest.steps[rows[-distance] - 1] for distance in distances)
        return [step for step in steps if step >= self._judged_through]

    def _advance(self, history: History, through_step: float) -> None:
        for tracker in self._trackers:
            if tracker.rule.name not in self.failures:
                try:
                    tracker.advance(history, through_step)
                except Exception as error:
                    self.failures[tracker.rule.name] = failure(
                        f"the {tracker.rule.name} check", error
                    )
        self._judged_through = through_step

    def _collect(self, history: History) -> None:
        alerts = [alert for tracker in self._trackers for alert in tracker.alerts(history)]
        self.alerts = _with_ids_of(self.alerts, sorted(alerts, key=lambda alert: alert.fired_step))
        rules = [tracker.rule for tracker in self._trackers]
        self.unavailable = tuple(
            rule for rule in rules if rule.name in self.failures or not rule.followed(history)
        )


def _with_ids_of(earlier: Sequence[Alert], alerts: Sequence[Alert]) -> tuple[Alert, ...]:
    """Exact values in place of rounded ones can move an alert, but it keeps its id."""
    known = {(alert.rule, alert.fired_step): alert for alert in earlier}
    unmoved = [known.pop((alert.rule, alert.fired_step), None) for alert in alerts]
    result = []
    for alert, same in zip(alerts, unmoved, strict=True):
        if not same and (key := next((k for k in known if _overlap(known[k], alert)), None)):
            same = known.pop(key)
        result.append(alert._replace(kept_id=same.id) if same and same.id != alert.id else alert)
    return tuple(result)


def _overlap(first: Alert, second: Alert) -> bool:
    ends = (
        math.inf if each.resolved_step is None else each.resolved_step for each in (first, second)
    )
    return first.rule == second.rule and max(first.onset_step, second.onset_step) <= min(ends)

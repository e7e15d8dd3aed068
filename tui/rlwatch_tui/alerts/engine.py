"""Runs the rules over a history that grows, and is sometimes revised."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rlwatch_tui.alerts.alert import Alert
from rlwatch_tui.alerts.lifecycle import Tracker
from rlwatch_tui.alerts.rule import Rule
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import EMPTY, SeriesView
from rlwatch_tui.text.debug_log import failure

# The rules' state is saved this often, so that a revision replays rows from the last save only.
_ROWS_BETWEEN_SAVES = 100
_SAVES_KEPT = 20
# So many rows take the rules about a tenth of a second.
_ROWS_BETWEEN_PAUSES = 2000


class _Save(NamedTuple):
    step: float
    trackers: list[Tracker]


class Engine:
    def __init__(self, rules: Sequence[Rule[Any]], earlier: tuple[Alert, ...] = ()) -> None:
        """`earlier` are alerts that the user has seen, whose ids are to be kept."""
        self._start = _Save(-math.inf, [Tracker(rule) for rule in rules])
        self._saves: deque[_Save] = deque(maxlen=_SAVES_KEPT)
        self._trackers = [tracker.copy() for tracker in self._start.trackers]
        self._judged_through = -math.inf
        self._reads_text = any(rule.reads_text for rule in rules)
        self.alerts = earlier
        self.unavailable = tuple({rule.name: rule for rule in rules}.values())
        self._has_any_run = False
        # Rules that raised an error, and what it was. The others carry on.
        self.failures: dict[str, str] = {}

    @property
    def checks_ran(self) -> bool:
        """Whether some rule could judge the run, and none failed."""
        return self._has_any_run and not self.failures

    @property
    def notices(self) -> list[str]:
        """One line for each fault of our own in a rule."""
        wordings = (tracker.wording_failure for tracker in self._trackers)
        return [*self.failures.values(), *filter(None, wordings)]

    def catch_up(self, history: History, changed_from: float) -> Iterator[None]:
        """Judge the rows from a step on. It yields between batches, so a caller can do other work.

        The history must not change until it has ended.
        """
        if changed_from == math.inf:
            return
        if changed_from <= self._judged_through:
            self._rewind(changed_from)
        longest = max(history.roles.values(), key=len, default=EMPTY)
        save_steps = self._save_steps(longest)
        first_pause = longest.count_through(self._judged_through) + _ROWS_BETWEEN_PAUSES
        pause_steps = set(longest.steps[first_pause : len(longest) : _ROWS_BETWEEN_PAUSES])
        for step in sorted(save_steps | pause_steps):
            self._advance(history, step)
            if step in save_steps:
                self._saves.append(_Save(step, [tracker.copy() for tracker in self._trackers]))
            if step in pause_steps:
                yield
        last_step = history.store.last_step
        through_step = -math.inf if last_step is None else last_step
        if history.text and self._reads_text:
            # Completions can be ahead of a log that comes only with checkpoints.
            through_step = max(through_step, history.text.sizes.last_step)
        self._advance(history, through_step)
        self._collect(history)

    def _rewind(self, changed_from: float) -> None:
        while self._saves and self._saves[-1].step >= changed_from:
            self._saves.pop()
        save = self._saves[-1] if self._saves else self._start
        self._judged_through = save.step
        self._trackers = [tracker.copy() for tracker in save.trackers]
        self.failures = {}

    def _save_steps(self, longest: SeriesView) -> set[int]:
        saved = longest.count_through(self._saves[-1].step) if self._saves else 0
        rows = range(saved + _ROWS_BETWEEN_SAVES, len(longest), _ROWS_BETWEEN_SAVES)
        # Catching up, saves thin out with distance: a revision replays about twice its length.
        distances = (2**power for power in range(len(rows).bit_length()))
        steps = (longest.steps[rows[-distance] - 1] for distance in distances)
        return {step for step in steps if step >= self._judged_through}

    def _advance(self, history: History, through_step: float) -> None:
        for tracker in self._trackers:
            name = tracker.rule.name
            if name in self.failures:
                continue
            try:
                tracker.advance(history, through_step)
            except Exception as error:
                self.failures[name] = failure(f"the {name} check", error)
        self._judged_through = through_step

    def _collect(self, history: History) -> None:
        alerts = [alert for tracker in self._trackers for alert in tracker.alerts(history)]
        self.alerts = _with_ids_of(self.alerts, sorted(alerts, key=lambda alert: alert.fired_step))
        # Rules that share a name are one check, which is available if any of them is.
        rules = {tracker.rule.name: tracker.rule for tracker in self._trackers}
        available = {each.rule.name for each in self._trackers if each.rule.followed(history)}
        available -= self.failures.keys()
        self.unavailable = tuple(rule for name, rule in rules.items() if name not in available)
        self._has_any_run = bool(available)


def _with_ids_of(earlier: Sequence[Alert], alerts: Sequence[Alert]) -> tuple[Alert, ...]:
    """Exact values in place of rounded ones can move an alert, but it keeps its id."""
    unclaimed = {(alert.rule, alert.fired_step): alert for alert in earlier}
    unmoved = [unclaimed.pop((alert.rule, alert.fired_step), None) for alert in alerts]
    result = []
    for alert, same in zip(alerts, unmoved, strict=True):
        if same is None:
            overlapping = [key for key, old in unclaimed.items() if _overlap(old, alert)]
            if overlapping:
                same = unclaimed.pop(overlapping[0])
        if same and same.id != alert.id:
            alert = alert._replace(kept_id=same.id)
        result.append(alert)
    return tuple(result)


def _overlap(first: Alert, second: Alert) -> bool:
    ends = [each.resolved_step for each in (first, second) if each.resolved_step is not None]
    later_onset = max(first.onset_step, second.onset_step)
    return first.rule == second.rule and later_onset <= min(ends, default=math.inf)

"""From one rule's findings to alerts.

A rule looks at a row and says whether it sees trouble. The tracker turns those looks into alerts:

- Trouble is pending until `confirm_looks` looks in a row have seen it. Then an episode begins.
- An episode's severity rises at once, but falls only after `clear_looks` milder looks in a row.
- It ends after `clear_looks` looks in a row that see nothing wrong. A look that is unsure, and a
  row that is missing or NaN, count for neither side.
- While an episode is on, the rule sees its own last finding, and its thresholds are eased.
- A spike needs attention for `clear_looks` looks only, even if its episode goes on.
- Each time that a rule's alert comes back, it needs twice as many calm looks to end, so a metric
  that hovers at a threshold gives few alerts and not many.
"""

import math
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

from rlwatch_tui.alerts.alert import Alert, Severity, plain_wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Finding, Rule
from rlwatch_tui.store.history import History
from rlwatch_tui.text.debug_log import failure

# Each return of an alert doubles the calm that it takes to resolve, up to this many times.
_MOST_DOUBLINGS = 4
_EASE = 0.6


@dataclass
class _Episode:
    current: Severity
    # The latest finding and its step, and the one that will tell of the episode once it is over.
    latest: tuple[Finding[Any], int]
    worst: tuple[Finding[Any], int]
    raised: dict[Severity, int] = field(default_factory=dict)
    calm_looks: int = 0
    milder_looks: int = 0


class Tracker:
    """Feeds one rule its rows in order, and keeps its episodes."""

    def __init__(self, rule: Rule[Any]) -> None:
        self.rule = rule
        self._next_row = 0
        self._pending_looks = 0
        self._episode: _Episode | None = None
        self._resolved: tuple[Alert, ...] = ()
        # Set once the rule has failed to put a finding into words.
        self.wording_failure: str | None = None

    def advance(self, history: History, through_step: float) -> None:
        rule = self.rule
        followed = rule.followed(history)
        if followed is None:
            return
        series = followed[1]
        steps, values, stop = series.steps, series.values, series.count_through(through_step)
        if stop and not self._next_row:
            rule.prepare(Past(history, steps[0]))
        past, judge, row, stride = Past(history), rule.judge, self._next_row, rule.longest_stride
        takes_any = rule.sees_non_finite or series.all_finite
        while row < stop:
            past.value = values[row]
            if not (takes_any or math.isfinite(past.value)):
                row += 1
                continue
            past.step, past.rows = steps[row], row + 1
            look = judge(past)
            if look is FINE:
                self._pending_looks = 0
                if self._episode:
                    self._calm(self._episode, history, past.step)
            elif isinstance(look, Finding):
                self._trouble(look, past.step)
            # Trouble that is pending is looked at again sooner.
            most = stride // 5 + 1 if self._pending_looks and not self._episode else stride
            row += min(row // rule.looks_a_run + 1, most) if most > 1 else 1
        self._next_row = row

    def alerts(self, history: History) -> tuple[Alert, ...]:
        if self._episode is None:
            return self._resolved
        return (*self._resolved, self._alert(self._episode, history, resolved_step=None))

    def _trouble(self, finding: Finding[Any], step: int) -> None:
        episode, severity, seen = self._episode, finding.severity, (finding, step)
        if (
            episode
            and finding is episode.latest[0]
            and not (episode.calm_looks or episode.milder_looks)
        ):
            # Nothing new, as for most rows of a long episode.
            episode.latest = seen
            return
        if episode is None:
            self._pending_looks += 1
            if self._pending_looks < self.rule.confirm_looks:
                return
            episode = self._episode = _Episode(severity, seen, seen, {severity: step})
        episode.calm_looks = 0
        episode.milder_looks = episode.milder_looks + 1 if severity < episode.current else 0
        if severity > episode.current or episode.milder_looks >= self._looks_to_clear():
            episode.current, episode.milder_looks = severity, 0
            if severity > episode.worst[0].severity:
                episode.raised[severity] = step
        if severity >= episode.current:
            episode.latest = seen
        if _tells_more(finding, episode.worst[0]):
            episode.worst = seen
        self.rule.held, self.rule.ease = episode.latest[0], _EASE

    def _calm(self, episode: _Episode, history: History, step: int) -> None:
        episode.calm_looks += 1
        if episode.calm_looks >= self._looks_to_clear():
            self._resolved += (self._alert(episode, history, resolved_step=step),)
            self._episode, self.rule.held, self.rule.ease = None, None, 1.0
        elif episode.calm_looks >= self.rule.clear_looks and episode.latest[0].ended is not None:
            episode.current = Severity.INFO

    def _looks_to_clear(self) -> int:
        return self.rule.clear_looks << min(len(self._resolved), _MOST_DOUBLINGS)

    def _alert(self, episode: _Episode, history: History, resolved_step: int | None) -> Alert:
        firing = resolved_step is None
        is_over = episode.latest[0].ended is not None and episode.current is Severity.INFO
        finding, step = episode.latest if firing and not is_over else episode.worst
        last, last_step = episode.latest
        try:
            wording = self.rule.explain(finding, Past(history, step))
        except Exception as error:
            wording = plain_wording(self.rule.traits, finding.onset)
            self.wording_failure = failure(f"the wording of the {self.rule.name} alert", error)
        followed = self.rule.followed(history)
        return Alert(
            rule=self.rule.name,
            raised=dict(episode.raised),
            current=episode.current if firing else None,
            onset_step=finding.onset,
            last_step=last_step if last.ended is None else last.ended,
            resolved_step=resolved_step,
            wording=wording,
            traits=self.rule.traits,
            metric=history.choice.part_keys.get(
                wording.part or "", followed[0] if followed else None
            ),
            momentary=last.ended is not None,
        )

    def copy(self) -> "Tracker":
        twin = copy(self)
        twin.rule = deepcopy(self.rule)
        if self._episode:
            twin._episode = replace(self._episode, raised=dict(self._episode.raised))
        return twin


def _tells_more(finding: Finding[Any], earlier: Finding[Any]) -> bool:
    """Whether a finding should describe the episode once it is over, in place of an earlier one.

    An alert stays on while its run recovers, so the last findings understate the trouble.
    """
    if finding.severity != earlier.severity:
        return finding.severity > earlier.severity
    return finding.onset != earlier.onset or finding.ended is not None

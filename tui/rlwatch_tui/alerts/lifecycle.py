"""From one rule's findings to alerts.

A rule evaluates a row and says whether it sees trouble. The tracker turns that into alerts:

- Trouble is pending until `evaluations_to_fire` evaluations in a row have found it. Then an
  episode begins.
- An episode's severity rises at once, but falls only after `evaluations_to_resolve` milder
  findings in a row.
- It ends after `evaluations_to_resolve` evaluations in a row find nothing wrong. One that is
  unsure, and a row that is missing or NaN, count for neither side.
- While an episode is on, the rule sees its own last finding, and its thresholds are lowered.
- A spike needs attention for `evaluations_to_resolve` evaluations only, even if its episode
  goes on.
- Each time that a rule's alert comes back, it needs twice as many fine evaluations to end, so a
  metric that hovers at a threshold gives few alerts and not many.
- An episode never begins before the trouble of the last one was last seen.
- While the trouble lasts, the alert quotes the latest row. Once it eases or ends, the alert quotes
  an earlier row, says which, and adds where the metric went.
"""

import math
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from typing import Any

from rlwatch_tui.alerts.alert import Alert, Severity, Wording, plain_wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Finding, Rule
from rlwatch_tui.store.history import History
from rlwatch_tui.text.debug_log import failure

# Each return of an alert doubles the evaluations that it takes to resolve, up to this many times.
_MAX_DOUBLINGS = 4
_HYSTERESIS_FACTOR = 0.6
# While trouble is pending, a rule that skips rows is evaluated this many times as often.
_PENDING_SPEEDUP = 5


@dataclass
class _Episode:
    severity: Severity
    # The step at which each severity was first reached.
    raised: dict[Severity, int]
    latest: Finding[Any]
    latest_step: int
    # The finding that describes the episode once it is over.
    worst: Finding[Any]
    worst_step: int
    # Evaluations in a row that found nothing wrong, and that found less than `severity`.
    fine_streak: int = 0
    milder_streak: int = 0

    @property
    def is_momentary(self) -> bool:
        return self.latest.ended_step is not None


class Tracker:
    """Feeds one rule its rows in order, and keeps its episodes."""

    def __init__(self, rule: Rule[Any]) -> None:
        self.rule = rule
        self._next_row = 0
        # The last step that the rule has been given, and the last that it did not skip.
        self._latest_step = 0
        self._evaluated_step = 0
        self._pending_streak = 0
        self._episode: _Episode | None = None
        self._resolved: tuple[Alert, ...] = ()
        # Set once the rule has failed to put a finding into words.
        self.wording_failure: str | None = None

    def advance(self, history: History, through_step: float) -> None:
        rule = self.rule
        followed = rule.followed(history)
        if followed is None:
            return
        _, series = followed
        stop = series.count_through(through_step)
        if stop and not self._next_row:
            rule.prepare(Past(history, series.steps[0]))

        # The loop runs for each row of each rule, so it reuses one `Past` and reads only locals.
        past = Past(history)
        steps = series.steps
        values = series.values
        judge = rule.judge
        skips_rows = rule.max_stride > 1
        accepts_every_value = rule.accepts_non_finite or series.all_finite
        row = self._next_row
        while row < stop:
            past.value = values[row]
            if not (accepts_every_value or math.isfinite(past.value)):
                row += 1
                continue
            past.step = steps[row]
            past.row_count = row + 1
            result = judge(past)
            if result is FINE:
                self._pending_streak = 0
                if self._episode:
                    self._record_fine(self._episode, history, past.step)
            elif isinstance(result, Finding):
                self._record_finding(result, past.step)
            row += self._stride(row) if skips_rows else 1
        self._next_row = row
        self._evaluated_step = past.step or self._evaluated_step
        if stop:
            self._latest_step = steps[stop - 1]

    def alerts(self, history: History) -> tuple[Alert, ...]:
        if self._episode is None:
            return self._resolved
        return (*self._resolved, self._alert(self._episode, history, resolved_step=None))

    def copy(self) -> "Tracker":
        twin = copy(self)
        twin.rule = deepcopy(self.rule)
        if self._episode:
            twin._episode = replace(self._episode, raised=dict(self._episode.raised))
        return twin

    def _stride(self, row: int) -> int:
        """How many rows on the next evaluation is."""
        max_stride = self.rule.max_stride
        if self._pending_streak and not self._episode:
            max_stride = max_stride // _PENDING_SPEEDUP + 1
        return min(row // self.rule.evaluations_per_run + 1, max_stride)

    def _record_finding(self, finding: Finding[Any], step: int) -> None:
        episode = self._episode
        severity = finding.severity
        if self._resolved and finding.onset <= self._resolved[-1].last_step:
            finding = replace(finding, onset=self._resolved[-1].last_step + 1)
        if episode is None:
            self._pending_streak += 1
            if self._pending_streak < self.rule.evaluations_to_fire:
                return
            episode = _Episode(
                severity,
                raised={severity: step},
                latest=finding,
                latest_step=step,
                worst=finding,
                worst_step=step,
            )
            self._episode = episode
        elif finding is episode.latest and not (episode.fine_streak or episode.milder_streak):
            # Nothing new, as for most rows of a long episode.
            episode.latest_step = step
            return

        episode.fine_streak = 0
        if severity < episode.severity:
            episode.milder_streak += 1
        else:
            episode.milder_streak = 0
        if severity > episode.severity or episode.milder_streak >= self._evaluations_to_resolve():
            episode.severity = severity
            episode.milder_streak = 0
            if severity > episode.worst.severity:
                episode.raised[severity] = step
        if severity >= episode.severity:
            episode.latest = finding
            episode.latest_step = step
        if _describes_better(finding, episode.worst):
            episode.worst = finding
            episode.worst_step = step
        self.rule.active_finding = episode.latest
        self.rule.hysteresis_factor = _HYSTERESIS_FACTOR

    def _record_fine(self, episode: _Episode, history: History, step: int) -> None:
        episode.fine_streak += 1
        if episode.fine_streak >= self._evaluations_to_resolve():
            self._resolved += (self._alert(episode, history, resolved_step=step),)
            self._episode = None
            self.rule.active_finding = None
            self.rule.hysteresis_factor = 1.0
            self.rule.resolved_step = step
        elif episode.fine_streak >= self.rule.evaluations_to_resolve and episode.is_momentary:
            episode.severity = Severity.INFO

    def _evaluations_to_resolve(self) -> int:
        doublings = min(len(self._resolved), _MAX_DOUBLINGS)
        return self.rule.evaluations_to_resolve << doublings

    def _alert(self, episode: _Episode, history: History, resolved_step: int | None) -> Alert:
        is_resolved = resolved_step is not None
        has_faded = episode.is_momentary and episode.severity is Severity.INFO
        is_lasting = not (is_resolved or episode.is_momentary)
        is_easing = is_lasting and (episode.fine_streak > 0 or self._is_fine_now(history))
        is_past = is_resolved or has_faded or is_easing
        finding = episode.worst if is_past else episode.latest
        now = Past(history, self._latest_step if resolved_step is None else resolved_step)
        then = now.at(episode.worst_step if is_past else episode.latest_step)
        if episode.is_momentary:
            wording = self._wording(finding, then)
        elif is_past:
            wording = self._wording(finding, then, now, "is clearing" if is_easing else "ended")
        else:
            wording = self._wording(finding, now)
        last_step = episode.latest.ended_step
        if last_step is None:
            last_step = episode.latest_step
        return Alert(
            rule=self.rule.name,
            raised=dict(episode.raised),
            current=None if is_resolved else episode.severity,
            onset_step=finding.onset,
            last_step=last_step,
            resolved_step=resolved_step,
            wording=wording,
            traits=self.rule.traits,
            metric=self._charted_key(wording, history),
            momentary=episode.is_momentary,
            is_easing=is_easing,
        )

    def _is_fine_now(self, history: History) -> bool:
        """A rule that skips rows may not have seen the latest, so a copy of it is asked."""
        followed = self.rule.followed(history)
        if followed is None or self._evaluated_step == self._latest_step:
            return False
        past = Past(history, self._latest_step)
        past.row_count = followed[1].count_through(past.step)
        past.value = followed[1].values[past.row_count - 1]
        try:
            return math.isfinite(past.value) and deepcopy(self.rule).judge(past) is FINE
        except Exception as error:
            self.wording_failure = failure(f"the wording of the {self.rule.name} alert", error)
            return False

    def _wording(
        self, finding: Finding[Any], past: Past, later: Past | None = None, outcome: str = ""
    ) -> Wording:
        """With `later`, the message goes on to say what had become of the trouble by then."""
        try:
            wording = self.rule.explain(finding, past)
            if later is None:
                return wording
            sequel = f"That was at step {past.step:,}; the alert {outcome} at step {later.step:,}"
            if level := self.rule.describe_level(later):
                sequel += f", with {level}"
            return wording._replace(message=f"{wording.message} {sequel}.")
        except Exception as error:
            self.wording_failure = failure(f"the wording of the {self.rule.name} alert", error)
            return plain_wording(self.rule.traits, finding.onset)

    def _charted_key(self, wording: Wording, history: History) -> str | None:
        """The key of the set or function at fault, or else of the metric that the rule follows."""
        if key := wording.evaluation_key or wording.text_key or wording.gauge_key:
            return key
        followed = self.rule.followed(history)
        followed_key = followed[0] if followed else None
        return history.choice.part_keys.get(wording.reward_function or "", followed_key)


def _describes_better(finding: Finding[Any], earlier: Finding[Any]) -> bool:
    """Whether a finding should describe the episode once it is over, in place of an earlier one.

    An alert stays on while its run recovers, so the last findings understate the trouble.
    """
    if finding.severity != earlier.severity:
        return finding.severity > earlier.severity
    return finding.onset != earlier.onset or finding.ended_step is not None

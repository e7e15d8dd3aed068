"""Groups whose rewards all tie, and so give no gradient.

A warning or critical by the share that ties. Also critical for a streak of wholly tied rows that is
too long to be chance, or if every group has tied since the start. The alert says whether they tie
at the highest reward, at the lowest or between. Ties at the highest look solved only if nothing
else in the run speaks against that.
"""

import math
from collections import Counter
from enum import Enum
from typing import NamedTuple

from rlwatch_tui.alerts.advice import READ_COMPLETIONS, advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Finding, NoFinding, Rule
from rlwatch_tui.alerts.rules.solved import doubt_about_solved
from rlwatch_tui.stats.level import steady_tail
from rlwatch_tui.stats.share import share_lower_bound, streak_chance
from rlwatch_tui.stats.shift import CLEAR, Shift, level_shift, onset_of
from rlwatch_tui.stats.windows import Window, median
from rlwatch_tui.text.formatting import number, percent
from rlwatch_tui.trainers.roles import Role

_WHOLLY = 0.99
# Reading no more rows than this bounds the cost of an evaluation.
_MAX_ROWS = 400
# The share is tested in several windows. A short one serves rows of many groups; a long one, rows
# of a single group. One that has too few steps or rows is skipped.
_SHORT_WINDOW_STEPS = 20
_LONG_WINDOW_ROWS = (20, 100)
_MIN_WINDOW_STEPS = 10
_MIN_WINDOW_ROWS = 5
# A metric's present level is read from this many rows, and the episode's from so many of its last.
_LATEST_ROWS = 10
_EPISODE_ROWS = 40
# The present share is quoted too if it differs this much from the mean since the onset.
_NOTABLE_SHARE = 0.05
# A streak is compared with this many rows before it, as well as with `_MAX_ROWS`.
_RECENT_PAST_ROWS = 80
# A longer run has had more chances to show a rare streak, which is allowed for up to this length.
_MAX_CORRECTED_ROWS = 2000
# To save time, the reward at which groups tie is worked out again only this often.
_REVIEW_ROWS = 16
# During a critical streak nothing is worked out between reviews. Their gap grows by `_REVIEW_ROWS`
# every so many rows, up to so many times.
_BACKOFF_ROWS = 64
_MAX_BACKOFF = 32
# Within this share of the run's range of rewards from one end, a reward is at that end.
_NEAR_END_SHARE = 0.15
# The message puts the ties at one end only if this share of the tied rows is there.
_AT_END_SHARE = 0.85
# A run has tied since the start if no more than this many of its first rows did not.
_MAX_OPENING_ROWS = 2
_RELATIVE_ROUNDING = 1e-6
_DROP_PROMPTS = "Drop the prompts that always tie (see the prompts screen, or export --prompts)."


class TiedAt(Enum):
    """Where the tied groups' reward lies among the rewards that the run has seen."""

    CEILING = "ceiling"
    FLOOR = "floor"
    BETWEEN = "between"


class _Diagnosis(NamedTuple):
    # Follows "90% of groups tie" in the message.
    ending: str
    advice: tuple[str, ...]
    # Nothing suggests that the policy got worse.
    weights_unharmed: bool = True
    # The ties come from earning the most that the reward gives, so no other alert explains them.
    is_at_ceiling: bool = False


class ZeroStd(Rule[TiedAt]):
    name = "zero-std"
    traits = Traits(
        "GRPO learns from the differences between rewards within a group. A group whose rewards "
        "are all equal teaches nothing.",
        "groups tied",
        leads_to=("dead-reward", "entropy-collapse", "plateau", "kl-drift"),
        go_back=True,
    )
    may_be_critical = True
    settings = ("warning_share", "critical_share")
    follows = (Role.TIED,)

    warning_share: float = 0.8
    critical_share: float = 0.95
    # A share counts if its lower bound, at `bound_z` standard errors, is within `margin` of the
    # threshold. For critical, the margin is half as wide.
    bound_z: float = 3.5
    margin: float = 0.15
    # A young run may yet grow out of a hard start, so its margin for a warning is narrower.
    young_steps: int = 150
    young_margin_share: float = 2 / 3

    # A streak of wholly tied rows is critical if it lasts this long, and its chance is under
    # `max_streak_chance` divided by the square of the run's rows.
    streak_steps: int = 5
    max_streak_chance: float = 1e-3

    # A hard task at one group a step can start with ties, but not with this many steps of them.
    dead_start_steps: int = 30
    # After this many rows such a start is a warning, or critical if every completion is cut off.
    dead_start_rows: int = 10
    # A gradient of this size shows that some signal gets through all the same.
    healthy_grad_norm: float = 0.1

    def prepare(self, past: Past) -> None:
        # How many rows in a row have wholly tied.
        self._streak = 0

    def judge(self, past: Past) -> Finding[TiedAt] | NoFinding:
        if past.value >= _WHOLLY:
            self._streak += 1
        else:
            self._streak = 0
        active = self.active_finding
        if not active and past.value < self.warning_share:
            return FINE
        if active and active.severity is Severity.CRITICAL and self._streak > _REVIEW_ROWS:
            backoff = min(self._streak // _BACKOFF_ROWS + 1, _MAX_BACKOFF)
            if past.row_count % (_REVIEW_ROWS * backoff):
                return active

        severity = self._severity(past)
        if severity is None:
            return FINE
        if active and past.row_count % _REVIEW_ROWS:
            return Finding(severity, active.onset, active.evidence)
        return self._new_finding(severity, past)

    def _severity(self, past: Past) -> Severity | None:
        severities = [self._share_severity(past), self._lingering_severity(past)]
        untied_opening_rows = past.row_count - self._streak
        if untied_opening_rows <= min(_MAX_OPENING_ROWS, self._streak // self.dead_start_rows):
            severities.append(self._dead_start_severity(past))
        if untied_opening_rows:
            severities.append(self._streak_severity(past))
        return max([severity for severity in severities if severity], default=None)

    def _dead_start_severity(self, past: Past) -> Severity | None:
        if _recent_minimum(Role.GRAD_NORM, past) > self.healthy_grad_norm:
            return None
        if past.row_count >= past.rows_for_steps(Role.TIED, self.dead_start_steps):
            return Severity.CRITICAL
        if past.row_count < self.dead_start_rows:
            return None
        if _recent_minimum(Role.TRUNCATED, past) >= _WHOLLY:
            return Severity.CRITICAL
        return Severity.WARNING

    def _streak_severity(self, past: Past) -> Severity | None:
        streak = self._streak
        if streak < past.rows_for_steps(Role.TIED, self.streak_steps):
            return None
        # Ties may have been building up, so the streak must be unlikely after the recent past too.
        chance = max(
            streak_chance(past.last_rows(Role.TIED, _RECENT_PAST_ROWS, skip=streak), streak),
            streak_chance(past.last_rows(Role.TIED, _MAX_ROWS, skip=streak), streak),
        )
        rewards = past.last_rows(Role.REWARD, min(streak, _MAX_ROWS))
        earlier = past.last_rows(Role.REWARD, _MAX_ROWS, skip=streak)
        if earlier and (highest := max(rewards.values)) < earlier.mean:
            # However common ties were, ties at so low a reward may be new.
            was_as_low = [1.0 if reward <= highest else 0.0 for reward in earlier.values]
            chance = min(chance, streak_chance(Window(earlier.steps, was_as_low), len(rewards)))
        if chance >= self.max_streak_chance / min(past.row_count, _MAX_CORRECTED_ROWS) ** 2:
            return None
        # A filter can zero every advantage for a while. Reward then goes on as it did.
        is_brief = streak < past.rows_for_steps(Role.TIED, self.dead_start_steps)
        if is_brief and _goes_on_as_before(rewards, earlier[-_RECENT_PAST_ROWS:]):
            return Severity.WARNING
        return Severity.CRITICAL

    def _share_severity(self, past: Past) -> Severity | None:
        # Where ties are known only from advantages, a tied row is a whole batch of several groups.
        min_groups = 1 if past.is_logged(Role.TIED) or past.count(Role.REWARD_STD) else 2
        warning_margin = self.margin
        if past.step <= self.young_steps:
            warning_margin *= self.young_margin_share
        short_rows = past.rows_for_steps(Role.TIED, _SHORT_WINDOW_STEPS, _MIN_WINDOW_ROWS)
        severity = None
        for rows in (short_rows, *_LONG_WINDOW_ROWS):
            ties = past.last_rows(Role.TIED, rows)
            if ties.span < _MIN_WINDOW_STEPS or len(ties) < _MIN_WINDOW_ROWS:
                continue
            share = ties.mean
            if share < self.warning_share:
                continue
            if share >= self.critical_share:
                bound = share_lower_bound(ties, self.bound_z, min_groups)
                if bound + self.margin / 2 >= self.critical_share:
                    return Severity.CRITICAL
            # A run that hovers near the threshold gets many tries, so this bound is stricter.
            bound = share_lower_bound(ties, self.bound_z + 1, min_groups)
            if bound + warning_margin >= self.warning_share:
                severity = Severity.WARNING
        return severity

    def _lingering_severity(self, past: Past) -> Severity | None:
        """Once the alert is on, a share within the margin of its threshold keeps it on."""
        active = self.active_finding
        if not active:
            return None
        ties = past.rows_since(Role.TIED, active.onset, _EPISODE_ROWS)
        if ties[-_LATEST_ROWS:].mean < self.warning_share * self.hysteresis_factor**2:
            return None
        if ties.mean >= self.critical_share - self.margin / 2:
            return active.severity
        if ties.mean >= self.warning_share - self.margin:
            return Severity.WARNING
        return None

    def _new_finding(self, severity: Severity, past: Past) -> Finding[TiedAt]:
        active = self.active_finding
        onset = active.onset if active else self._find_onset(severity, past)
        all_rewards = past.sample(Role.REWARD).values or [0]
        lowest = min(all_rewards)
        highest = max(all_rewards)
        tied_at = _place_of(_tied_reward(past, onset), lowest, highest)
        # A new alert has seen no ties yet, but those at the floor may have followed others.
        was_at = active.evidence if active else TiedAt.BETWEEN
        if tied_at is was_at:
            return Finding(severity, onset, tied_at)

        def score(reward: float) -> float:
            return 1 if _place_of(reward, lowest, highest) is tied_at else -2

        # Ties that move, say from the ceiling to the floor, are a new fault with its own onset. A
        # mean that only wanders, or creeps up to the ceiling, is not.
        rewards = past.rows_since(Role.REWARD, onset, _MAX_ROWS)
        if not rewards or (was_at, tied_at) == (TiedAt.BETWEEN, TiedAt.CEILING):
            return Finding(severity, onset, tied_at)
        moved_at = onset_of(rewards, score)
        before = rewards[: rewards.steps.index(moved_at)]
        if before and abs(level_shift(before, rewards[len(before) :]).z) >= 2 * CLEAR:
            return Finding(severity, moved_at, tied_at)
        return Finding(severity, onset, was_at if active else tied_at)

    def _find_onset(self, severity: Severity, past: Past) -> int:
        level = self.warning_share
        if severity is Severity.WARNING:
            level -= self.margin
        return onset_of(past.last_rows(Role.TIED, _MAX_ROWS), lambda share: share - level)

    def explain(self, finding: Finding[TiedAt], past: Past) -> Wording:
        mean_share = past.sample(Role.TIED, finding.onset).mean
        now = _present_share(finding.onset, past)
        since = f"since step {finding.onset:,}"
        groups = f"{percent(mean_share)} of groups"
        if min(mean_share, now) >= self.critical_share:
            opening = f"No learning signal {since}"
        elif now >= self.critical_share:
            opening = f"Little learning signal {since}, and now almost none"
            groups = f"{percent(now)} of groups now"
        else:
            opening = f"Little learning signal {since}"
            if abs(now - mean_share) >= _NOTABLE_SHARE:
                groups += f" ({percent(now)} of late)"
        diagnosis = _diagnose(finding.onset, past)
        return Wording(
            f"{opening}: {groups} tie{diagnosis.ending}",
            f"{groups} give no gradient",
            advise(past, *diagnosis.advice),
            wasted=mean_share,
            states_cause=diagnosis.is_at_ceiling,
            weights_unharmed=diagnosis.weights_unharmed,
        )

    def describe_level(self, past: Past) -> str | None:
        return f"{percent(past.present(Role.TIED).mean)} tied"


def _present_share(onset: int, past: Past) -> float:
    """Read from more rows than other levels, since a row of one group is either 0 or 1."""
    return steady_tail(past.rows_since(Role.TIED, onset, _EPISODE_ROWS)).mean


def _goes_on_as_before(rewards: Window, earlier: Window) -> bool:
    if not earlier or len(set(rewards.values)) < 2:
        return False
    return not level_shift(earlier, rewards).fell


def _recent_minimum(role: Role, past: Past) -> float:
    return min(past.last_rows(role, _LATEST_ROWS).values, default=0)


def _tied_rewards(past: Past, onset: int) -> list[float]:
    """The rewards of the recent rows in which the most groups tie."""
    ties = past.rows_since(Role.TIED, onset, _EPISODE_ROWS)
    usual_share = ties.median or max(ties.values)
    rewards = []
    for step, share in zip(ties.steps, ties.values, strict=True):
        if share >= usual_share and (reward := past.at(step).latest(Role.REWARD)) is not None:
            rewards.append(reward)
    return rewards


def _tied_reward(past: Past, onset: int) -> float:
    """NaN if no reward is logged."""
    rewards = _tied_rewards(past, onset)
    return median(rewards) if rewards else math.nan


def _place_of_most(rewards: list[float], past: Past) -> TiedAt:
    whole_run = [*past.sample(Role.REWARD).values, *rewards]
    lowest = min(whole_run)
    highest = max(whole_run)
    places = Counter(_place_of(reward, lowest, highest) for reward in rewards)
    place, rows = places.most_common(1)[0]
    return place if rows >= _AT_END_SHARE * len(rewards) else TiedAt.BETWEEN


def _place_of(reward: float, lowest: float, highest: float) -> TiedAt:
    reward_range = highest - lowest
    if reward_range <= abs(reward) * _RELATIVE_ROUNDING:
        # Only one reward was ever seen. If it is not positive, nothing was earned.
        return TiedAt.FLOOR if reward <= 0 else TiedAt.BETWEEN
    if reward >= highest - _NEAR_END_SHARE * reward_range:
        return TiedAt.CEILING
    if reward <= lowest + _NEAR_END_SHARE * reward_range:
        return TiedAt.FLOOR
    return TiedAt.BETWEEN


def _diagnose(onset: int, past: Past) -> _Diagnosis:
    add_variety = "Raise {temperature} or {group_size} for more varied groups."
    test_rewards = f"{READ_COMPLETIONS} and test the reward functions on them."
    reward = _tied_reward(past, onset)
    if not math.isfinite(reward):
        return _Diagnosis(".", (add_variety, "Resample tied groups with {drop_tied}."))

    tied_at = _place_of_most(_tied_rewards(past, onset), past)
    where = f" at reward {number(reward)}"
    if tied_at is TiedAt.CEILING and reward <= 0:
        why = "Unless that is full marks, the policy has settled for a safe answer."
        advice = (test_rewards, add_variety)
        return _Diagnosis(f"{where}, the best so far. {why}", advice, is_at_ceiling=True)
    if tied_at is TiedAt.CEILING:
        return _diagnose_ceiling(where, past)
    if tied_at is TiedAt.FLOOR:
        where += ", its floor"
    if fall := _fall_from_best(onset, tied_at, past):
        why = f"It had reached {number(fall.before, 2)}: the policy or a reward function broke."
        check = f"Check what is rewarded from step {onset:,}."
        return _Diagnosis(f"{where}. {why}", (check, test_rewards), weights_unharmed=False)
    if tied_at is TiedAt.FLOOR:
        make_easier = "Add easier prompts or partial credit, or warm up with supervised data."
        why = "Likely the task is too hard, or a reward function is broken."
        return _Diagnosis(f"{where}. {why}", (test_rewards, make_easier, _DROP_PROMPTS))
    if len(set(past.sample(Role.REWARD, onset).values)) == 1:
        why = "Likely the reward functions cannot tell the completions apart."
        return _Diagnosis(f"{where}. {why}", (test_rewards, add_variety))
    why = "Likely the samples are alike, or each prompt is too easy or too hard."
    return _Diagnosis(f". {why}", (add_variety, _DROP_PROMPTS, test_rewards))


def _diagnose_ceiling(where: str, past: Past) -> _Diagnosis:
    read = f"{READ_COMPLETIONS} to see whether they deserve full marks."
    if doubt := doubt_about_solved(past):
        return _Diagnosis(
            f"{where}, its ceiling. But {doubt}, so the reward may be gamed.",
            (read, "If they do not, mend the reward and go back to an earlier checkpoint."),
            weights_unharmed=False,
            is_at_ceiling=True,
        )
    return _Diagnosis(
        f"{where}, its ceiling. The task looks solved, but only the text can confirm that.",
        (read, "If they do, stop here or train on harder prompts.", _DROP_PROMPTS),
        is_at_ceiling=True,
    )


def _fall_from_best(onset: int, tied_at: TiedAt, past: Past) -> Shift | None:
    """The fall in reward since the best quarter of the run before the onset, if it is clear."""
    earlier = past.at(onset - 1).sample(Role.REWARD)
    since_onset = past.sample(Role.REWARD, onset)
    rows = max(len(earlier) // 4, 2)
    quarters = [earlier[start : start + rows] for start in range(0, len(earlier) - rows + 1, rows)]
    if not (quarters and since_onset):
        return None
    fall = level_shift(max(quarters, key=lambda quarter: quarter.mean), since_onset)
    # The best of four is a little lucky, which matters less for a fall to the very floor.
    min_z = CLEAR if tied_at is TiedAt.FLOOR else 2 * CLEAR
    if fall.z < -min_z:
        return fall
    return None

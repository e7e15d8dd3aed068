"""Groups whose rewards all tie give no gradient."""

import math

from rlwatch_tui.alerts.advice import (
    READ_COMPLETIONS,
    advise,
)
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule
from rlwatch_tui.stats.onset import onset_of
from rlwatch_tui.stats.share import least_share, streak_chance
from rlwatch_tui.stats.shift import CLEAR, level_shift
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.text.formatting import number, percent
from rlwatch_tui.trainers.roles import Role

_MEMORY = 400
_WHOLLY = 0.99
_YOUNG_STEPS = 150
# A dead run is looked at afresh only this often, and less often still after a long streak.
_REVIEW_ROWS = 16
# Within this part of the range from one end, a reward is at that end.
_NEAR = 0.15
_CEILING, _FLOOR, _BETWEEN = "ceiling", "floor", "between"


class ZeroStd(Rule[str]):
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
    # A share counts if even its lower bound is this near the threshold; half as near for critical.
    doubt: float = 0.15
    errors: float = 3.5
    # A hard task at one group a step can start with ties, but not with this many steps of them.
    dead_start_steps: int = 30

    def prepare(self, past: Past) -> None:
        self._streak = 0

    def judge(self, past: Past) -> Finding[str] | Clear:
        self._streak, held = self._streak + 1 if past.value >= _WHOLLY else 0, self.held
        if not held and past.value < self.warning_share:
            return FINE
        is_dead = held and held.severity is Severity.CRITICAL and self._streak > 1
        if held and is_dead and past.rows % (_REVIEW_ROWS * min(self._streak // 64 + 1, 32)):
            return held
        lingering = self._lingering(held, past) if held else None
        found = (self._by_streak(past), self._by_share(past), lingering)
        severity = max(filter(None, found), default=None)
        if severity is None:
            return FINE
        if held and past.rows % _REVIEW_ROWS:
            return Finding(severity, held.onset, held.evidence)
        bar = self.warning_share - self.doubt * (severity is Severity.WARNING)
        onset = held.onset if held else onset_of(past.recent(Role.TIED, _MEMORY), lambda v: v - bar)
        whole = past.sample(Role.REWARD).values or [0]
        ends = (min(whole), max(whole))
        place = _place(_tied_reward(past, onset), *ends)
        if held and place != held.evidence and (rewards := past.since(Role.REWARD, onset, _MEMORY)):
            onset = onset_of(rewards, lambda reward: 1 if _place(reward, *ends) == place else -2)
        return Finding(severity, onset, place)

    def _by_streak(self, past: Past) -> Severity | None:
        if self._streak == past.rows:
            # A gradient of full size shows that some signal gets through all the same.
            if min(past.recent(Role.GRAD_NORM, 10).values, default=0) > 0.1:
                return None
            is_cut_off = min(past.recent(Role.TRUNCATED, 10).values, default=0) >= _WHOLLY
            if past.rows >= min(
                past.rows_in(Role.TIED, self.dead_start_steps), 10 if is_cut_off else 99
            ):
                return Severity.CRITICAL
            return Severity.WARNING if past.rows >= 10 else None
        if self._streak < past.rows_in(Role.TIED, 5):
            return None
        # Ties may have been building up, so the streak must surprise the recent past too.
        pasts = (past.recent(Role.TIED, rows, skip=self._streak) for rows in (80, _MEMORY))
        streak = past.recent(Role.REWARD, min(self._streak, _MEMORY))
        earlier = past.recent(Role.REWARD, _MEMORY, skip=self._streak)
        chance = max(streak_chance(each, self._streak) for each in pasts)
        if earlier and (top := max(streak.values)) < earlier.mean:
            # However common ties were, ties at so low a reward may be new.
            lows = Window(earlier.steps, [float(reward <= top) for reward in earlier.values])
            chance = min(chance, streak_chance(lows, len(streak)))
        # A longer run has had more chances to show a rare streak.
        return Severity.CRITICAL if chance < 1e-3 / min(past.rows, 2000) ** 2 else None

    def _by_share(self, past: Past) -> Severity | None:
        # Where only whole batches are seen to tie, each is surely several groups.
        groups = 1 if past.is_logged(Role.TIED) or past.count(Role.REWARD_STD) else 2
        # A young run may yet grow out of a hard start, so there the share must be surer.
        severity, doubt = None, self.doubt * (1 if past.step > _YOUNG_STEPS else 2 / 3)
        # A short window serves rows of many groups; a long one, rows of a single group.
        for rows in (past.rows_in(Role.TIED, 20, 5), 20, 100):
            window = past.recent(Role.TIED, rows)
            if window.span >= 10 and len(window) >= 5 and window.mean >= self.warning_share:
                least = least_share(window, self.errors, groups)
                if window.mean >= self.critical_share <= least + self.doubt / 2:
                    return Severity.CRITICAL
                # Many windows are tried for a share that is near the usual, so this asks for more.
                if least_share(window, self.errors + 1, groups) + doubt >= self.warning_share:
                    severity = Severity.WARNING
        return severity

    def _lingering(self, held: Finding[str], past: Past) -> Severity | None:
        window = past.since(Role.TIED, held.onset, 40)
        if window[-10:].mean < self.warning_share * self.ease**2:
            return None
        if window.mean >= self.critical_share - self.doubt / 2:
            return held.severity
        return Severity.WARNING if window.mean >= self.warning_share - self.doubt else None

    def explain(self, finding: Finding[str], past: Past) -> Wording:
        ties = past.sample(Role.TIED, finding.onset)
        is_dead = finding.severity is Severity.CRITICAL
        opening = f"learning signal since step {finding.onset:,}"
        share = f"{percent(ties.mean)} of groups"
        lately = past.lately(Role.TIED, 5).mean
        if is_dead and ties.mean < self.critical_share <= lately:
            opening += ", and now almost none"
            share = f"{percent(lately)} of groups now"
        amount = "No" if is_dead and ties.mean >= self.critical_share else "Little"
        why, advice, has_fallen = _reason(finding, past)
        return Wording(
            f"{amount} {opening}: {share} tie{why}",
            f"{share} give no gradient",
            advise(past, *advice),
            wasted=ties.mean,
            explained=finding.evidence == _CEILING,
            is_harmless=not has_fallen,
        )


def _tied_reward(past: Past, onset: int) -> float:
    """The mean reward of the recent rows in which the most groups tie."""
    ties = past.since(Role.TIED, onset, 40)
    most = max(ties.values)
    steps = (step for step, share in zip(ties.steps, ties.values, strict=True) if share == most)
    rewards = [r for step in steps if (r := past.at(step).latest(Role.REWARD)) is not None]
    return Window((), rewards).median if rewards else math.nan


def _place(reward: float, lowest: float, highest: float) -> str:
    span = highest - lowest
    if span <= abs(reward) * 1e-6:
        # Only one reward was ever seen. If it is not positive, nothing was earned.
        return _FLOOR if reward <= 0 else _BETWEEN
    if reward >= highest - _NEAR * span:
        return _CEILING
    return _FLOOR if reward <= lowest + _NEAR * span else _BETWEEN


def _reason(finding: Finding[str], past: Past) -> tuple[str, tuple[str, ...], bool]:
    """The end of the message, the advice, and whether reward had been higher."""
    onset, reward = finding.onset, _tied_reward(past, finding.onset)
    variety = "Raise {temperature} or {group_size} for more varied groups."
    drop = "Drop the prompts that always tie (see the prompts screen, or export --prompts)."
    inspect = f"{READ_COMPLETIONS} and test the reward functions on them."
    if not math.isfinite(reward):
        return ".", (variety, "Resample tied groups with {drop_tied}."), False
    where = f" at reward {number(reward)}"
    if finding.evidence == _CEILING and reward <= 0:
        why = "Unless that is full marks, the policy has settled for a safe answer."
        return f"{where}, the best so far. {why}", (inspect, variety), False
    if finding.evidence == _CEILING:
        advice = ("Stop here, or train on harder prompts.", drop, "Resample ties with {drop_tied}.")
        return f"{where}, its ceiling. The task is solved or too easy.", (*advice, variety), False
    where += ", its floor" * (finding.evidence == _FLOOR)
    earlier, since = past.at(onset - 1).sample(Role.REWARD), past.sample(Role.REWARD, onset)
    size = max(len(earlier) // 4, 2)
    parts = (earlier[start : start + size] for start in range(0, len(earlier) - size + 1, size))
    best = max(parts, key=lambda part: part.mean, default=None)
    # The best of four parts is a little lucky, which matters less for a fall to the very floor.
    errors = CLEAR if finding.evidence == _FLOOR else 2 * CLEAR
    if best and since and (fall := level_shift(best, since)).z < -errors:
        why = f"It had reached {number(fall.before, 2)}: the policy or a reward function broke."
        return f"{where}. {why}", (f"Check what is rewarded from step {onset:,}.", inspect), True
    if finding.evidence == _FLOOR:
        easier = "Add easier prompts or partial credit, or warm up with supervised data."
        why = "Likely the task is too hard, or a reward function is broken."
        return f"{where}. {why}", (inspect, easier, drop), False
    if len(set(since.values)) == 1:
        why = "Likely the reward functions cannot tell the completions apart."
        return f"{where}. {why}", (inspect, variety), False
    why = "Likely the samples are alike, or each prompt is too easy or too hard."
    return f". {why}", (variety, drop, inspect), False

"""A phrase spreads and is paid, while the task's score or the held-out scores do not follow.

A `reward-hacking` warning. Healthy runs have paid phrases too, so the text alone raises none.
"""

import math
from typing import NamedTuple

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Wording
from rlwatch_tui.alerts.learning import learning
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Finding, NoFinding
from rlwatch_tui.alerts.rules.reward_hacking import RewardHackingRule
from rlwatch_tui.alerts.verdict.text import describe_change, quoted
from rlwatch_tui.stats.peak import largest_noise, noise_of
from rlwatch_tui.stats.shift import CLEAR, Shift
from rlwatch_tui.stats.trend import trend
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.text.formatting import from_to, plain
from rlwatch_tui.trainers.evaluation import names_the_task

_SHARE_ROWS = 4
_MIN_SPREAD = 0.3
# What the phrase earns must explain this share of the reward's gain.
_MIN_EXPLAINED = 0.25
# A score has not followed if, at best, it gained less than this share of what the reward did.
_FOLLOWING_SHARE = 1 / 3
# Held-out scores are compared over this many evaluations before the onset, and since.
_EVALUATIONS = 3


class Unfollowed(NamedTuple):
    share: float
    reward: Shift
    # What did not follow the reward, as it is shown, and how it went.
    witness: str
    score: Shift


class PaidPhrase(RewardHackingRule[Unfollowed]):
    traits = RewardHackingRule.traits._replace(
        meaning="A phrase spreads because the reward pays for it, and the task is done no better: "
        "the policy may have found a cheaper way to be paid.",
        clause="a paid phrase spread",
    )
    reads_text = True
    evaluations_to_fire = 2
    evaluations_to_resolve = 5
    max_stride = 2000

    def followed(self, history: History) -> tuple[str, SeriesView] | None:
        return super().followed(history) if history.text.suspect else None

    def judge(self, past: Past) -> Finding[Unfollowed] | NoFinding:
        change = past.text.suspect
        assert change is not None
        onset = change.onset_step or change.shares.steps[0]
        shares = change.shares.between(onset, past.step)[-_SHARE_ROWS:]
        spread = shares.mean - change.early_share if shares else 0
        if len(shares) < _SHARE_ROWS or spread < _MIN_SPREAD * self.hysteresis_factor:
            return FINE
        reward = learning(past, onset).reward
        explained = (change.paid or 0) * spread
        if not reward.rose or explained < _MIN_EXPLAINED * self.hysteresis_factor * reward.change:
            return FINE
        limit = _FOLLOWING_SHARE * reward.change / self.hysteresis_factor
        # Held-out scores are compared as shares of full marks, so the reward must be as well.
        full_marks = max(abs(reward.before), abs(reward.after), 1)
        witness = _level_task(past, onset, limit) or _level_held_out(
            past, onset, limit / full_marks
        )
        if witness is None:
            return FINE
        return Finding(Severity.WARNING, onset, Unfollowed(shares.mean, reward, *witness))

    def explain(self, finding: Finding[Unfollowed], past: Past) -> Wording:
        share, reward, witness, score = finding.evidence
        suspect = past.text.suspect
        assert suspect is not None
        change = suspect._replace(late_share=share)
        return Wording(
            f"{describe_change(change, past.text)} Reward rose "
            f"{from_to(reward.before, reward.after)}, but {witness} only went "
            f"{from_to(score.before, score.after)}: likely reward hacking.",
            f"{quoted(change)} is paid, and {witness} does not follow",
            advise(
                past,
                "Test the reward functions on a wrong answer that holds {phrase}, and stop paying "
                "for it.",
                "Raise {kl_weight}.",
                phrase=quoted(change),
            ),
        )


def _level_task(past: Past, onset: int, limit: float) -> tuple[str, Shift] | None:
    """A reward function named for the task, if none of those has followed the total."""
    functions = past.reward_functions
    tasks = {name: trend(past.sample(name, onset)) for name in functions if names_the_task(name)}
    if not tasks or len(tasks) == len(functions):
        return None
    if any(each.rose or each.upper_bound >= limit for each in tasks.values()):
        return None
    name, score = next(iter(tasks.items()))
    return plain(name), score


def _level_held_out(past: Past, onset: int, limit: float) -> tuple[str, Shift] | None:
    """The mean of the held-out scores, if none has risen and they would have shown it."""
    shifts = []
    bounds = []
    for scores in past.evaluation.sets.values():
        every = scores.series.between(-math.inf, past.step)
        before = scores.series.between(-math.inf, onset)[-_EVALUATIONS:]
        since = every[len(every) - len(scores.series.between(onset + 1, past.step)) :]
        if not before or len(since) < _EVALUATIONS:
            continue
        since = since[-_EVALUATIONS:]
        noise = noise_of(every) or largest_noise(every)
        error = noise * math.sqrt(1 / len(before) + 1 / len(since))
        # A score that was still rising at the onset is measured from where it had got to.
        shift = Shift(max(before.mean, before.values[-1]), since.mean)
        full_marks = 100 if max(map(abs, every.values)) > 1 else 1
        if shift.change >= CLEAR * error > 0:
            return None
        shifts.append(shift)
        bounds.append((shift.change + 2 * error) / full_marks)
    if not shifts or sum(bounds) / len(bounds) >= limit:
        return None
    before_mean = sum(each.before for each in shifts) / len(shifts)
    return "the held-out score", Shift(
        before_mean, sum(each.after for each in shifts) / len(shifts)
    )

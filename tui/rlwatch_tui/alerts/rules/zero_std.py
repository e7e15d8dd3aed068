"""Groups whose rewards all tie give no gradient."""

import math
from collections.abc import Callable

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule
from rlwatch_tui.alerts.tie_case import Case, CaseFinder
from rlwatch_tui.stats.onset import onset_of
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.text import number, percent
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer

# Rows looked back over for an onset, a usual rate or an average.
_MEMORY = 400
_EVIDENCE_ROWS = 5000
_WHOLLY = 0.99
_MOST_GROUPS = 32
# A dead run is looked at afresh only this often.
_REVIEW_ROWS = 16


class ZeroStd(Rule[Case]):
    name = "zero-std"
    traits = Traits(
        "GRPO learns from the differences between rewards within a group. A group whose rewards "
        "are all equal teaches nothing.",
        "groups tied",
        leads_to=("reward-collapse", "dead-reward", "entropy-collapse", "plateau", "kl-drift"),
        go_back=True,
    )
    settings = ("warning_share", "critical_share")
    follows = (Role.TIED,)

    warning_share: float = 0.8
    critical_share: float = 0.95
    # A short window serves rows of many groups; a long one, rows of a single group.
    windows: tuple[int, ...] = (20, 80)
    # A row may hold one group, so a share counts only if even its lower bound, this many
    # standard errors down, is within `doubt` of the threshold (half of it for critical).
    confidence: float = 3.5
    doubt: float = 0.15
    # A streak of wholly tied rows is critical once the run's past makes it this unlikely.
    streak_odds: float = 1e-8
    streak_rows: int = 5
    # A run that has never had a signal has no past to judge by. This many steps are critical,
    # and two thirds of them a warning: a hard task at one group a step can start like that.
    dead_start_steps: int = 30

    def prepare(self, trainer: Trainer) -> None:
        self._streak = 0
        self._finding: Finding[Case] | None = None
        self._case = CaseFinder()

    def judge(self, past: Past) -> Finding[Case] | Clear:
        self._streak = self._streak + 1 if past.value >= _WHOLLY else 0
        if not self.firing:
            self._finding = None
            if past.value < self.warning_share:
                return FINE
        held = self._finding
        if (
            held
            and held.severity is Severity.CRITICAL
            and self._streak > 1
            and past.rows % _REVIEW_ROWS
        ):
            return held
        severity = self._dead_start(past) or (
            Severity.CRITICAL if self._dead_streak(past) else self._level(past)
        )
        if held:
            severity = max(filter(None, (severity, self._lingering(held, past))), default=None)
        if severity is None:
            return FINE
        if held is None:
            onset = onset_of(past.recent(Role.TIED, _MEMORY), self._tie_score(severity))
            case, onset = self._case.begin(past, onset)
        else:
            case, onset = self._case.review(past, held.evidence, held.onset)
        self._finding = Finding(severity, onset, case)
        return self._finding

    def _tie_score(self, severity: Severity) -> Callable[[float], float]:
        bar = self.warning_share - (0 if severity is Severity.CRITICAL else self.doubt)
        return lambda share: share - bar

    def _dead_start(self, past: Past) -> Severity | None:
        if self._streak < max(past.rows, 3):
            return None
        done = past.rows * past.raw(Role.TIED, 2).steps_a_row / self.dead_start_steps
        return Severity.CRITICAL if done >= 1 else Severity.WARNING if done >= 2 / 3 else None

    def _dead_streak(self, past: Past) -> bool:
        if not self.streak_rows <= self._streak < past.rows:
            return False
        # Ties may have been building up, so the streak must surprise the recent past too.
        return all(
            _streak_chance(past.recent(Role.TIED, rows, skip=self._streak), self._streak)
            < self.streak_odds
            for rows in (self.windows[-1], _MEMORY)
        )

    def _level(self, past: Past) -> Severity | None:
        severity = None
        for rows in self.windows:
            window = past.recent(Role.TIED, rows)
            share = window.mean
            if share < self.warning_share or len(window) < self.windows[0] // 2:
                continue
            least = self._lower_bound(window)
            sure = len(window) >= self.windows[0] and least >= self.critical_share - self.doubt / 2
            if share >= self.critical_share and sure:
                return Severity.CRITICAL
            if least >= self.warning_share - self.doubt:
                severity = Severity.WARNING
        return severity

    def _lower_bound(self, window: Window) -> float:
        """Wilson's lower bound on the share."""
        share = window.mean
        weight = self.confidence**2 / (_groups_a_row(window) * len(window))
        margin = math.sqrt(weight * max(share * (1 - share), 0) + weight * weight / 4)
        return (share + weight / 2 - margin) / (1 + weight)

    def _lingering(self, held: Finding[Case], past: Past) -> Severity | None:
        """The severity that a firing alert keeps, on less evidence than it took to fire."""
        window = past.since(Role.TIED, held.onset, self.windows[-1] // 2)
        if window[-self.windows[0] // 2 :].mean < self.warning_share / 2:
            return None
        if (
            held.severity is Severity.CRITICAL
            and window.mean >= self.critical_share - self.doubt / 2
        ):
            return Severity.CRITICAL
        return Severity.WARNING if window.mean >= self.warning_share - self.doubt else None

    def explain(self, finding: Finding[Case], past: Past) -> Wording:
        case, dead = finding.evidence, finding.severity is Severity.CRITICAL
        ties = past.since(Role.TIED, finding.onset, _EVIDENCE_ROWS)
        wasted = ties.mean
        opening = f"Little learning signal since step {finding.onset:,}"
        if dead and ties.mean >= self.critical_share:
            opening = f"No learning signal since step {finding.onset:,}"
        elif dead:
            opening, ties = f"{opening}, and now almost none", ties[-self.windows[0] :]
        share = percent(ties.mean)
        where, why, advice = self._reason(case, finding.onset, past)
        return Wording(
            f"{opening}: {share} of groups tie{where}.{why}",
            f"{share} of groups give no gradient",
            advise(past, *advice),
            wasted=wasted,
            explained=case is Case.CEILING,
        )

    def _reason(self, case: Case, onset: int, past: Past) -> tuple[str, str, tuple[str, ...]]:
        variety = "Raise {temperature} or {group_size} for more varied groups."
        skip_tied = "Resample tied groups with {drop_tied}."
        if case is Case.UNKNOWN:
            return "", "", (variety, skip_tied)
        level = number(CaseFinder.tied_reward(past, onset))
        if case is Case.CEILING:
            harder = "Stop here, or train on harder prompts."
            where = f" at reward {level}, its ceiling"
            return where, " The task is solved or too easy.", (harder, skip_tied, variety)
        inspect = (
            "Read some completions ({show_completions}) and test the reward functions on them."
        )
        if case is Case.STUCK:
            if len(set(past.since(Role.REWARD, onset, 20).values)) == 1:
                why = " Likely the reward functions cannot tell the completions apart."
                return f" at reward {level}", why, (inspect, variety)
            why = " Likely the samples are alike, or each prompt is too easy or too hard."
            return f" at about reward {level}", why, (variety, inspect, skip_tied)
        where = f" at reward {level}, its floor"
        before, since = past.before(Role.REWARD, onset, 10), past.first(Role.REWARD, 10, onset)
        if len(before) >= 5 and since and since.shift_from(before) < -4:
            why = f" It was {number(before.mean, 2)} just before: likely a reward function broke."
            return (
                where,
                why,
                (f"Check what the reward functions return from step {onset:,}.", inspect),
            )
        easier = "Add easier prompts or partial credit, or warm up with supervised data."
        why = " Likely the task is too hard, or a reward function is broken."
        return where, why, (inspect, easier, variety)


def _groups_a_row(window: Window) -> float:
    """How many independent groups a row is worth, from how much the rows vary."""
    share, variance = window.mean, window.deviation**2
    groups = share * (1 - share) / variance if variance > 1e-12 else window.steps_a_row
    return min(max(groups, 1), _MOST_GROUPS)


def _streak_chance(earlier: Window, rows: int) -> float:
    """The beta-binomial chance of so many wholly tied rows, given the rows before them."""
    groups = _groups_a_row(earlier)
    seen, streak = groups * len(earlier) + 1, groups * rows
    tied = groups * sum(earlier.values) + 0.5
    return math.exp(
        math.lgamma(tied + streak)
        - math.lgamma(tied)
        - math.lgamma(seen + streak)
        + math.lgamma(seen)
    )

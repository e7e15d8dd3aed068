"""One reward function has only ever given 0, has dropped to 0 for good, or returns nothing.

A warning; info at first for one that has only given 0; critical if all of them return nothing.
"""

import re
from typing import NamedTuple

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, UNSURE, Finding, NoFinding, Rule
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.text.formatting import listing, plain
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.roles import Role

# Reading no more rows than this bounds the cost of an evaluation.
_MAX_ROWS = 500
# How often a function used to give a reward is judged from this many rows before it stopped.
_USUAL_ROWS = 100
_TIED_ROWS = 10
# A penalty that is never given is good news.
_PENALTY = pattern(r"penal|overlong|repetit|violat|toxic|hack|leak", re.IGNORECASE)
# What a dead function has done, in the words of the message.
_RETURNED_NOTHING = "returned nothing"
_GIVEN_ZERO = "given 0"
# In place of a step, for what has not happened yet.
_NEVER = -1


class DeadFunction(NamedTuple):
    severity: Severity
    onset: int
    name: str
    symptom: str


DeadFunctions = tuple[DeadFunction, ...]


class _Activity(NamedTuple):
    rows_seen: int = 0
    last_logged_step: int = _NEVER
    last_nonzero_step: int = _NEVER


class DeadReward(Rule[DeadFunctions]):
    name = "dead-reward"
    traits = Traits(
        "A reward function that always gives 0, or nothing, teaches nothing, while the others "
        "can make the total look fine.",
        "a reward function went dead",
        leads_to=("reward-collapse", "plateau", "zero-std"),
    )
    may_be_critical = True
    settings = ("never_steps",)
    # When every function returns None, so does the total, and only the loss is still logged.
    follows = (Role.LOSS, Role.REWARD)
    evaluations_to_resolve = 2
    max_stride = 100

    # A function that has given only 0 is info after a third of this, and a warning after it.
    never_steps: int = 100
    never_min_rows: int = 4
    # One that used to work must be missing for this many rows, or 0 for this many steps and rows.
    missing_rows: int = 8
    zero_steps: int = 20
    zero_min_rows: int = 5
    # Some functions seldom apply, so the gap must also be this unlikely, given the rows before it.
    max_chance: float = 1e-6

    def prepare(self, past: Past) -> None:
        self._activity: dict[str, _Activity] = {}
        # Its rows are the steps at which each function should have been logged.
        self._reference_role = Role.LOSS if past.count(Role.LOSS) else Role.REWARD

    def followed(self, history: History) -> tuple[str, SeriesView] | None:
        if history.parts or history.silent_parts:
            return super().followed(history)
        return None

    def lacks(self, history: History) -> str:
        return "each reward function's mean"

    def judge(self, past: Past) -> Finding[DeadFunctions] | NoFinding:
        names = [*past.reward_functions, *past.silent_reward_functions]
        dead = [found for name in names if (found := self._check(name, past))]
        if not dead:
            return FINE
        dead.sort(reverse=True)
        worst = dead[0]
        all_are_dead = len(dead) == len(names)
        if all_are_dead and all(each.symptom == _RETURNED_NOTHING for each in dead):
            return Finding(Severity.CRITICAL, worst.onset, tuple(dead))
        # With no function alive every group ties, which the zero-std rule reports.
        if all_are_dead or min(past.last_rows(Role.TIED, _TIED_ROWS).values, default=0) == 1:
            return UNSURE
        return Finding(worst.severity, worst.onset, tuple(dead))

    def _check(self, name: str, past: Past) -> DeadFunction | None:
        _, last_logged, last_nonzero = self._update_activity(name, past)
        if last_nonzero == past.step:
            return None
        missed = past.first_rows(self._reference_role, _MAX_ROWS, since=last_logged + 1)
        if len(missed) >= self.missing_rows:
            return self._stopped_reporting(name, last_logged, missed, past)
        zeros = past.first_rows(name, _MAX_ROWS, since=last_nonzero + 1)
        if last_nonzero == _NEVER:
            return self._always_zero(name, zeros, past)
        return self._dropped_to_zero(name, last_nonzero, zeros, past)

    def _update_activity(self, name: str, past: Past) -> _Activity:
        rows_seen, last_logged, last_nonzero = self._activity.get(name) or _Activity()
        rows = past.count(name)
        if new := past.last_rows(name, rows - rows_seen):
            last_logged = new.steps[-1]
            for step, value in zip(reversed(new.steps), reversed(new.values), strict=True):
                if value:
                    last_nonzero = step
                    break
        self._activity[name] = _Activity(rows, last_logged, last_nonzero)
        return self._activity[name]

    def _stopped_reporting(
        self, name: str, last_logged: int, missed: Window, past: Past
    ) -> DeadFunction | None:
        earlier = past.rows_before(self._reference_role, last_logged + 1, _MAX_ROWS)
        logged_rows = len(past.rows_since(name, earlier.steps[0], _MAX_ROWS)) if earlier else 0
        if last_logged == _NEVER or self._is_unlikely(logged_rows, len(earlier), len(missed)):
            return DeadFunction(Severity.WARNING, missed.steps[0], name, _RETURNED_NOTHING)
        return None

    def _always_zero(self, name: str, zeros: Window, past: Past) -> DeadFunction | None:
        if len(zeros) < self.never_min_rows or zeros.span < self.never_steps / 3:
            return None
        onset = zeros.steps[0]
        if max(zeros.span, past.step - onset) >= self.never_steps and not _PENALTY.search(name):
            return DeadFunction(Severity.WARNING, onset, name, _GIVEN_ZERO)
        return DeadFunction(Severity.INFO, onset, name, _GIVEN_ZERO)

    def _dropped_to_zero(
        self, name: str, last_nonzero: int, zeros: Window, past: Past
    ) -> DeadFunction | None:
        min_rows = past.rows_for_steps(name, self.zero_steps, self.zero_min_rows)
        if len(zeros) < min_rows or _PENALTY.search(name):
            return None
        earlier = past.rows_before(name, last_nonzero + 1, _USUAL_ROWS)
        # A function that was negative and is now 0 is a penalty that the policy learned to avoid.
        if min(earlier.values) < 0:
            return None
        rewarded_rows = sum(value > 0 for value in earlier.values)
        if self._is_unlikely(rewarded_rows, len(earlier), len(zeros)):
            return DeadFunction(Severity.WARNING, zeros.steps[0], name, _GIVEN_ZERO)
        return None

    def _is_unlikely(self, hits: int, rows: int, misses: int) -> bool:
        """Whether so many misses in a row are too many for chance, after `hits` in `rows`."""
        miss_chance = 1 - hits / (rows + 2)
        return miss_chance**misses < self.max_chance

    def explain(self, finding: Finding[DeadFunctions], past: Past) -> Wording:
        worst = finding.evidence[0]
        names = sorted(
            plain(each.name) for each in finding.evidence if each.symptom == worst.symptom
        )
        if len(names) == 1:
            subject = "The reward function"
            brief = f"{names[0]} has {worst.symptom}"
        else:
            subject = "The reward functions"
            brief = f"{listing(names)} have {worst.symptom}"
        message = f"{subject} {brief} since step {worst.onset:,}."
        wasted = 0.0
        if finding.severity is Severity.CRITICAL:
            message += " Nothing is being learned."
            wasted = 1.0

        if worst.symptom == _GIVEN_ZERO:
            advice = ["Run {name} on real completions{show_completions:how}: is it too strict?"]
            if "format" in worst.name:
                advice.append("The chat template may already supply the opening tag.")
            advice.append("If it is right but out of reach, add partial credit.")
        else:
            advice = ["Find why {name} returns None: a swallowed error, or a missing column?"]
        return Wording(
            message,
            brief,
            advise(past, *advice, name=plain(worst.name)),
            wasted=wasted,
            reward_function=worst.name,
        )

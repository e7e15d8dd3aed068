"""The gradient is 0 for more rows than tied groups can explain.

Critical for a run that has never had a gradient. In one that has, a warning until it has lasted.
Info if reward or KL shows that the policy moves.
"""

from rlwatch_tui.alerts.advice import READ_COMPLETIONS, advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, UNSURE, Finding, NoFinding, Rule
from rlwatch_tui.stats.trend import trend
from rlwatch_tui.text.formatting import number
from rlwatch_tui.trainers.roles import Role

_ZERO_NORM = 1e-12
# The least chance that is assumed for all of a step's groups to tie. It is higher where ties are
# not known and the last few rewards are equal, which may be a streak of hard prompts. It is highest
# where a row averages several steps and the tied share is not logged, which hides their ties.
_TIE_CHANCE = 0.3
_TIE_CHANCE_IF_REWARD_IS_CONSTANT = 0.7
_TIE_CHANCE_IF_HIDDEN = 0.9
_CONSTANT_REWARD_ROWS = 3
# Whether the policy moves is judged from so many rows, and judged again this often.
_MIN_MOVEMENT_ROWS = 8
_MAX_MOVEMENT_ROWS = 400
_REVIEW_ROWS = 16
# With more than this share cut off in each of the last rows, masking may explain the zeros.
_MASKED_SHARE = 0.9
_MASKED_ROWS = 10


class NoGradient(Rule[None]):
    name = "no-gradient"
    traits = Traits(
        "Groups with different rewards must give a gradient. If its norm is 0 all the same, "
        "something between the loss and the weights is broken.",
        "the gradient vanished",
        leads_to=("plateau",),
    )
    may_be_critical = True
    settings = ("rows",)
    follows = (Role.GRAD_NORM,)
    evaluations_to_resolve = 3

    # A row's gradient is its last step's alone, whose groups may all have tied. So a streak of
    # zeros must be `rows` long, and its chance at most `max_chance`.
    rows: int = 5
    max_chance: float = 1e-5
    # A filter on advantages or a mask can take the gradient away for a while, so in a run that has
    # had one, only a streak this long is critical. It must also be twice any earlier streak.
    critical_steps: int = 30
    # A run that has had no gradient at all needs less evidence, and is critical after so many rows.
    dead_start_rows: int = 10
    dead_start_chance: float = 0.05
    # A row with more ties than this is expected to have no gradient.
    max_tied_share: float = 0.9
    # Some distributed set-ups log a norm of 0 and train all the same. A rise in reward or KL of
    # this many standard errors shows that.
    movement_z: float = 5

    def prepare(self, past: Past) -> None:
        # The present streak of zeros, and the chance that ties alone made it.
        self._streak = 0
        self._streak_chance = 1.0
        self._onset = 0
        self._earlier_zero_rows = 0
        self._longest_earlier_streak = 0
        self._policy_moves = False

    def judge(self, past: Past) -> Finding[None] | NoFinding:
        if past.value > _ZERO_NORM:
            self._earlier_zero_rows += self._streak
            self._longest_earlier_streak = max(self._longest_earlier_streak, self._streak)
            self._streak = 0
            self._streak_chance = 1.0
            return FINE
        self._streak += 1
        if self._streak == 1:
            self._onset = past.step
            self._policy_moves = False
        tied_share = past.latest(Role.TIED)
        if tied_share is not None and tied_share > self.max_tied_share:
            return UNSURE
        if not past.rows_since(Role.REWARD, self._onset, 1):
            return UNSURE

        earlier_zero_share = self._earlier_zero_rows / max(past.row_count - self._streak, 1)
        self._streak_chance *= max(_tie_chance(tied_share, past), earlier_zero_share)
        severity = self._severity(past)
        if severity is None:
            return UNSURE
        is_escalating = not self.active_finding or severity > self.active_finding.severity
        if (is_escalating and not self._policy_moves) or past.row_count % _REVIEW_ROWS == 0:
            self._policy_moves = any(self._has_risen(role, past) for role in (Role.REWARD, Role.KL))
        return Finding(Severity.INFO if self._policy_moves else severity, self._onset, None)

    def _severity(self, past: Past) -> Severity | None:
        if self._streak < self.rows:
            return None
        if self._streak == past.row_count:
            max_chance = self.dead_start_chance
            critical_rows = self.dead_start_rows
        else:
            max_chance = self.max_chance
            lasting_rows = past.rows_for_steps(Role.GRAD_NORM, self.critical_steps)
            critical_rows = max(lasting_rows, 2 * self._longest_earlier_streak)
        if self._streak_chance > max_chance:
            return None
        return Severity.CRITICAL if self._streak >= critical_rows else Severity.WARNING

    def _has_risen(self, role: Role, past: Past) -> bool:
        since_onset = past.rows_since(role, self._onset, _MAX_MOVEMENT_ROWS)
        return len(since_onset) >= _MIN_MOVEMENT_ROWS and trend(since_onset).z > self.movement_z

    def explain(self, finding: Finding[None], past: Past) -> Wording:
        opening = f"The gradient has been 0 since step {finding.onset:,}"
        if finding.severity is Severity.INFO:
            message = f"{opening}, yet the policy moves: likely the norm is not being logged."
            return Wording(message, "logged as 0, yet the policy moves")
        rewards = set(past.sample(Role.REWARD, finding.onset).values)
        if len(rewards) == 1 and not past.count(Role.TIED):
            return Wording(
                f"{opening}, and reward has been {number(rewards.pop())}: likely every group ties.",
                "gradient 0, reward constant",
                advise(past, f"{READ_COMPLETIONS} and test the reward functions on them."),
                weights_unharmed=True,
            )
        if past.at(finding.onset - 1).count(Role.GRAD_NORM):
            advice = ["See whether a filter or a mask leaves every advantage at 0."]
        else:
            advice = ["Check that some parameters are trainable (requires_grad, LoRA adapters)."]
        advice.append("See if two checkpoints differ; if not, upgrade DeepSpeed or try one GPU.")
        if min(past.last_rows(Role.TRUNCATED, _MASKED_ROWS).values, default=0) > _MASKED_SHARE:
            advice.insert(0, "Truncated completions may all be masked out: raise {length_cap}.")
        return Wording(
            f"{opening} although rewards vary: likely nothing is being trained.",
            "gradient 0 although rewards vary",
            advise(past, *advice),
        )


def _tie_chance(tied_share: float | None, past: Past) -> float:
    """The chance that all the groups tied in the step whose gradient this row holds."""
    if tied_share is None:
        rewards = past.last_rows(Role.REWARD, _CONSTANT_REWARD_ROWS).values
        if len(set(rewards)) == 1:
            return _TIE_CHANCE_IF_REWARD_IS_CONSTANT
        return _TIE_CHANCE
    row_covers_several_steps = past.rows_for_steps(Role.GRAD_NORM, steps=2, min_rows=1) == 1
    if row_covers_several_steps and not past.is_logged(Role.TIED):
        return _TIE_CHANCE_IF_HIDDEN
    return max(tied_share, _TIE_CHANCE)

"""The gradient is 0, and tied groups do not explain it."""

from rlwatch_tui.alerts.advice import READ_COMPLETIONS, advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, UNSURE, Clear, Finding, Rule
from rlwatch_tui.stats.trend import trend
from rlwatch_tui.text.formatting import number
from rlwatch_tui.trainers.roles import Role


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
    clear_looks = 3

    rows: int = 5
    # A row's gradient is its last step's alone, whose groups may all have tied. So a streak
    # counts once it is this unlikely.
    odds: float = 1e-5

    def prepare(self, past: Past) -> None:
        self._zero_rows, self._moves = 0, False
        self._streak, self._chance, self._onset = 0, 1.0, 0

    def judge(self, past: Past) -> Finding[None] | Clear:
        if past.value > 1e-12:
            self._zero_rows += self._streak
            self._streak, self._chance = 0, 1.0
            return FINE
        self._streak += 1
        self._onset = past.step if self._streak == 1 else self._onset
        tied = past.latest(Role.TIED)
        if (tied or 0) > 0.9 or not past.since(Role.REWARD, self._onset, 1):
            return UNSURE
        if tied is None:
            # With no word on ties, a reward that does not move may be a streak of hard prompts.
            least = 0.7 if len(set(past.recent(Role.REWARD, 3).values)) == 1 else 0.3
        else:
            is_blind = past.rows_in(Role.GRAD_NORM, 2, 1) == 1 and not past.is_logged(Role.TIED)
            least = 0.9 if is_blind else max(tied, 0.3)
        self._chance *= max(least, self._zero_rows / max(past.rows - self._streak, 1))
        is_dead_start = self._streak == past.rows >= 10 and self._chance < 0.05
        if self._streak < self.rows or (self._chance > self.odds and not is_dead_start):
            return UNSURE
        # Some distributed set-ups log a norm of 0 and train all the same.
        if not self.held or past.rows % 16 == 0:
            since = (past.since(role, self._onset, 400) for role in (Role.REWARD, Role.KL))
            self._moves = any(len(each) >= 8 and trend(each).z > 5 for each in since)
        if self._moves:
            return Finding(Severity.INFO, self._onset, None)
        severity = Severity.WARNING if self._chance > self.odds else Severity.CRITICAL
        return Finding(severity, self._onset, None)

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
                is_harmless=True,
            )
        is_masked = min(past.recent(Role.TRUNCATED, 10).values, default=0) > 0.9
        return Wording(
            f"{opening} although rewards vary: likely nothing is being trained.",
            "gradient 0 although rewards vary",
            advise(
                past,
                "Truncated completions may all be masked out: raise {length_cap}." * is_masked,
                "Check that some parameters are trainable (requires_grad, LoRA adapters).",
                "See if two checkpoints differ; if not, upgrade DeepSpeed or try one GPU.",
            ),
        )

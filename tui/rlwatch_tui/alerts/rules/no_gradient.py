"""Rewards vary, yet the gradient is 0."""

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, UNSURE, Clear, Finding, Rule
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer

_ZERO = 1e-12
_DEAD_ROWS, _DEAD_STRIDE = 200, 8


class NoGradient(Rule[None]):
    name = "no-gradient"
    traits = Traits(
        "Groups with different rewards must give a gradient. If its norm is 0 all the same, "
        "something between the loss and the weights is broken.",
        "the gradient vanished",
        leads_to=("plateau",),
    )
    settings = ("rows",)
    follows = (Role.GRAD_NORM,)
    needs = (Role.TIED,)
    clear_looks = 3

    rows: int = 5
    # A row's gradient is its last step's alone, whose groups may all have tied. So a streak
    # counts once it is this unlikely, each row being given at least `least_chance`.
    odds: float = 1e-5
    least_chance: float = 0.3
    # The chance where a row spans many steps and its tied share is not logged.
    blind_chance: float = 0.9

    def prepare(self, trainer: Trainer) -> None:
        self._zero_rows = 0
        self._streak, self._chance, self._onset = 0, 1.0, 0
        self._finding: Finding[None] | None = None

    def judge(self, past: Past) -> Finding[None] | Clear:
        if past.value > _ZERO:
            self._zero_rows += self._streak
            self._streak, self._chance, self.stride = 0, 1.0, 1
            return FINE
        self._streak += 1
        if self._streak == 1:
            self._onset, self._finding = past.step, None
        tied = past.latest(Role.TIED)
        all_tied = tied is None or tied > self.blind_chance
        # A run that has long been dead of ties need not be asked about every row.
        self.stride = _DEAD_STRIDE if all_tied and self._streak > _DEAD_ROWS else 1
        if tied is None or all_tied:
            return UNSURE
        blind = not past.is_logged(Role.TIED) and past.raw(Role.GRAD_NORM, 2).steps_a_row > 1
        usual = self._zero_rows / max(past.rows - self._streak, 1)
        self._chance *= max(tied, usual, self.blind_chance if blind else self.least_chance)
        if self._streak < self.rows or self._chance > self.odds:
            return UNSURE
        if self._finding is None or past.rows % 16 == 0:
            severity = Severity.INFO if self._policy_moves(past) else Severity.CRITICAL
            self._finding = Finding(severity, self._onset, None)
        return self._finding

    def _policy_moves(self, past: Past) -> bool:
        """Some distributed set-ups log a norm of 0 and train all the same."""
        rewards, kls = (past.since(role, self._onset, 400) for role in (Role.REWARD, Role.KL))
        return any(len(each) >= 8 and each.trend.z > 5 for each in (rewards, kls))

    def explain(self, finding: Finding[None], past: Past) -> Wording:
        opening = f"The gradient has been 0 since step {finding.onset:,}"
        if finding.severity is Severity.INFO:
            message = f"{opening}, yet the policy moves: likely the norm is not being logged."
            return Wording(message, "logged as 0, yet the policy moves")
        truncated = past.recent(Role.TRUNCATED, 10)
        masked = truncated and truncated.mean > 0.9
        return Wording(
            f"{opening} although rewards vary: likely nothing is being trained.",
            "gradient 0 although rewards vary",
            advise(
                past,
                "Truncated completions may all be masked out: raise {length_cap}."
                if masked
                else "",
                "Check that some parameters are trainable (requires_grad, LoRA adapters).",
                "See if two checkpoints differ; if not, upgrade DeepSpeed or try one GPU.",
            ),
        )

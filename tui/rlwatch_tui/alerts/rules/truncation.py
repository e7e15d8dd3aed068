"""Most completions hit the length cap."""

import math

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule, slow_stride
from rlwatch_tui.stats.onset import onset_of
from rlwatch_tui.text import number, percent
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer


class Truncation(Rule[None]):
    name = "truncation"
    traits = Traits(
        "A completion that is cut off usually has no answer in it, so it is scored on its "
        "length and not on its reasoning.",
        "completions hit the length cap",
        leads_to=(
            "zero-std",
            "reward-collapse",
            "plateau",
            "dead-reward",
            "no-gradient",
            "length-shift",
            "slowdown",
        ),
    )
    settings = ("share",)
    follows = (Role.TRUNCATED,)
    clear_looks = 5

    # Fires when the mean is two standard errors above this; resolves below four fifths of it.
    share: float = 0.5
    rows: int = 20
    # Many runs start out wordy and learn to stop within a few steps.
    least_steps: int = 20
    least_rows: int = 5

    def prepare(self, trainer: Trainer) -> None:
        self._onset = 0

    def judge(self, past: Past) -> Finding[None] | Clear:
        self.stride = slow_stride(past, most=self.rows)
        window = past.recent(Role.TRUNCATED, self.rows)
        if self.firing:
            lately = window[len(window) // 2 :].mean
            return (
                Finding(Severity.WARNING, self._onset, None) if lately >= self.share * 0.8 else FINE
            )
        if (
            window.mean < self.share
            or len(window) < self.least_rows
            or window.span < self.least_steps
        ):
            return FINE
        least = window.mean - 2 * window.deviation / math.sqrt(len(window) - 1)
        if min(least, window[-self.least_rows :].mean) < self.share:
            return FINE
        self._onset = onset_of(past.recent(Role.TRUNCATED, 400), lambda v: v - self.share * 0.8)
        return Finding(Severity.WARNING, self._onset, None)

    def explain(self, finding: Finding[None], past: Past) -> Wording:
        share = past.sample(Role.TRUNCATED, finding.onset).mean
        lengths = past.recent(Role.LENGTH, self.rows)
        length = f" (mean length {number(lengths.mean)})" if lengths else ""
        return Wording(
            f"{percent(share)} of completions have hit the length cap since step "
            f"{finding.onset:,}{length}.",
            f"{percent(share)} of completions are cut off",
            advise(
                past,
                "Raise {length_cap}.",
                "If they should have ended, check the EOS token and the chat template.",
                # Masking them all would leave nothing to learn from.
                "Keep them out of the loss with {mask_truncated}." if share < 0.8 else "",
            ),
            wasted=0,
        )

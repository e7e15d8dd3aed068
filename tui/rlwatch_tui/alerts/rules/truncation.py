"""Most completions hit the length cap."""

import math

from rlwatch_tui.alerts.advice import (
    LOWER_LEARNING_RATE,
    READ_COMPLETIONS,
    advise,
    value_of,
)
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.learning import learning
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule
from rlwatch_tui.stats.onset import onset_of
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.text.formatting import number, percent
from rlwatch_tui.trainers.roles import Role

# Answers of a fixed length, like a letter or a label, are shorter than this.
_LEAST_CAP = 32


class Truncation(Rule[None]):
    name = "truncation"
    traits = Traits(
        "A completion that is cut off usually has no answer in it, so it is scored on its "
        "length and not on its reasoning.",
        "completions hit the length cap",
        leads_to=(
            *("reward-collapse", "zero-std", "plateau", "dead-reward", "no-gradient"),
            *("length-shift", "slowdown"),
        ),
    )
    settings = ("share",)
    follows = (Role.TRUNCATED, Role.LENGTH)
    clear_looks = 5
    longest_stride = 20

    share: float = 0.5

    def judge(self, past: Past) -> Finding[None] | Clear:
        # Many runs start out wordy and learn to stop, but not those that have no signal either.
        is_dead = past.rows < 20 and min(past.recent(Role.TIED, 20).values, default=0) > 0.99
        rows = past.rows_in(Role.TRUNCATED if past.count(Role.TRUNCATED) else Role.LENGTH, 20)
        window = _cut_off(past, rows)
        if len(window) < min(rows, 8 if is_dead else rows):
            return FINE
        lately = window[len(window) // 2 :].mean
        if self.held:
            return self.held if lately >= self.share * self.ease**0.5 else FINE
        if min(window.mean - 2 * window.deviation / math.sqrt(len(window)), lately) < self.share:
            return FINE
        onset = onset_of(_cut_off(past, 400), lambda share: share - self.share * 0.8)
        return Finding(Severity.WARNING, onset, None)

    def explain(self, finding: Finding[None], past: Past) -> Wording:
        share = past.sample(Role.TRUNCATED, finding.onset)
        lengths, since = past.sample(Role.LENGTH, finding.onset), f"since step {finding.onset:,}"
        if share:
            brief = f"{percent(share.mean)} of completions are cut off"
            message = f"{percent(share.mean)} of completions have hit the length cap {since}"
            message += f" (mean length {number(lengths.mean)})." if lengths else "."
        else:
            brief = f"mean length sits at {number(max(lengths.values))}"
            message = f"In most rows {since}, the {brief}: completions are being cut off there."
        cap = _cap(past) or past.longest_completion()
        advice = [
            "Raise {length_cap}.",
            "If they should have ended, check the EOS token and the chat template.",
            # Masking them all would leave nothing to learn from.
            "Keep them out of the loss with {mask_truncated}." * (bool(share) and share.mean < 0.8),
        ]
        if share and lengths and lengths.mean < 0.75 * share.mean * cap:
            message += f" That is far short of {number(cap)}: they end, but not in the EOS token."
            advice = ["Set the tokenizer's EOS token to the one that the model ends with."]
        elif learning(past, finding.onset).is_lost and past.before(Role.REWARD, finding.onset, 1):
            rambling = f"{READ_COMPLETIONS}: if they ramble, a higher cap is no remedy."
            advice = [rambling, LOWER_LEARNING_RATE]
        return Wording(message, brief, advise(past, *advice), wasted=0)


def _cap(past: Past) -> float:
    cap = value_of(past, "length_cap")
    return cap if isinstance(cap, (int, float)) else 0


def _is_round(length: float) -> bool:
    return length % 8 == 0 or length % 10 == 0


def _cut_off(past: Past, rows: int) -> Window:
    """The share of each row that is cut off, as far as the log shows it."""
    shares, lengths = past.recent(Role.TRUNCATED, rows), past.recent(Role.LENGTH, rows)
    top = max(lengths.values, default=math.inf)
    if past.count(Role.TRUNCATED):
        is_fixed = past.trainer.pads_to_longest and top < (_cap(past) / 2 or _LEAST_CAP)
        return Window(shares.steps, [0] * len(shares)) if is_fixed else shares
    # A mean comes to the very same round number again and again only at a cap.
    is_cap = top >= max(_LEAST_CAP, _cap(past)) and lengths.values.count(top) > 1
    is_cap = is_cap and (
        top == _cap(past) or (_is_round(top) and top >= max(past.sample(Role.LENGTH).values))
    )
    return Window(lengths.steps, [is_cap * (length >= 0.97 * top) for length in lengths.values])

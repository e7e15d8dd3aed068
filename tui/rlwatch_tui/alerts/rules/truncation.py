"""Most completions hit the length cap.

A warning. Where the truncated share is not logged, a mean length that sits at its maximum shows it.
"""

import math

from rlwatch_tui.alerts.advice import LOWER_LEARNING_RATE, READ_COMPLETIONS, advise, value_of
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.learning import learning
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Finding, NoFinding, Rule
from rlwatch_tui.stats.shift import onset_of
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.text.formatting import number, percent
from rlwatch_tui.trainers.roles import Role

# Answers of a fixed length, like a letter or a label, are shorter than this.
_MIN_CAP = 32
# A row whose mean length is this share of the cap counts as cut off.
_AT_CAP_SHARE = 0.97
# The truncation is dated from when it reached this share of the threshold.
_ONSET_SHARE = 0.8
_ONSET_SEARCH_ROWS = 400
_WHOLLY_TIED = 0.99
# With more than this share cut off, masking those completions would leave little to learn from.
_MAX_MASKED_SHARE = 0.8
# If the mean length is under this share of what the cut-off completions alone would make it, they
# did not really reach the cap.
_SHORT_OF_CAP_SHARE = 0.75
# The present share is quoted too if it differs this much from the mean since the onset.
_NOTABLE_SHARE = 0.15


class Truncation(Rule[None]):
    name = "truncation"
    traits = Traits(
        "A completion that is cut off usually has no answer in it, so it is scored on its "
        "length and not on its reasoning.",
        "completions hit the length cap",
        leads_to=(
            "reward-collapse",
            "zero-std",
            "plateau",
            "dead-reward",
            "no-gradient",
            "length-shift",
            "slowdown",
        ),
    )
    settings = ("share",)
    follows = (Role.TRUNCATED, Role.LENGTH)
    evaluations_to_resolve = 5
    max_stride = 20

    share: float = 0.5
    # Many runs start out wordy and learn to stop, so the share must last this long.
    steps: int = 20
    # A run whose groups have all tied since the start cannot learn that, so fewer rows are enough.
    dead_start_rows: int = 8

    def judge(self, past: Past) -> Finding[None] | NoFinding:
        role = Role.TRUNCATED if past.count(Role.TRUNCATED) else Role.LENGTH
        rows = past.rows_for_steps(role, self.steps)
        shares = _truncated_shares(past, rows)
        min_rows = min(rows, self.dead_start_rows) if self._is_dead_start(past) else rows
        if len(shares) < min_rows:
            return FINE
        latest_share = shares.later_half().mean
        if self.active_finding:
            if latest_share >= self.share * self.hysteresis_factor**0.5:
                return self.active_finding
            return FINE
        lower_bound = shares.mean - 2 * shares.deviation / math.sqrt(len(shares))
        if min(lower_bound, latest_share) < self.share:
            return FINE
        onset_level = self.share * _ONSET_SHARE
        onset = onset_of(
            _truncated_shares(past, _ONSET_SEARCH_ROWS), lambda share: share - onset_level
        )
        return Finding(Severity.WARNING, onset, None)

    def _is_dead_start(self, past: Past) -> bool:
        if past.row_count >= self.steps:
            return False
        return min(past.last_rows(Role.TIED, self.steps).values, default=0) > _WHOLLY_TIED

    def explain(self, finding: Finding[None], past: Past) -> Wording:
        onset = finding.onset
        shares = past.sample(Role.TRUNCATED, onset)
        lengths = past.sample(Role.LENGTH, onset)
        since = f"since step {onset:,}"
        if shares:
            brief = f"{percent(shares.mean)} of completions are cut off"
            message = f"{percent(shares.mean)} of completions have hit the length cap {since}"
            if lengths:
                message += f" (mean length {number(lengths.mean)})"
            now = past.present(Role.TRUNCATED, onset).mean
            if abs(now - shares.mean) >= _NOTABLE_SHARE:
                message += f"; now it is {percent(now)}"
            message += "."
        else:
            brief = f"mean length sits at {number(max(lengths.values))}"
            message = f"In most rows {since}, the {brief}: completions are being cut off there."

        cap = _configured_cap(past) or past.longest_completion()
        if shares and lengths and lengths.mean < _SHORT_OF_CAP_SHARE * shares.mean * cap:
            message += f" That is far short of {number(cap)}: they end, but not in the EOS token."
            advice = ["Set the tokenizer's EOS token to the one that the model ends with."]
        elif learning(past, onset).is_loss and past.rows_before(Role.REWARD, onset, 1):
            advice = [
                f"{READ_COMPLETIONS}: if they ramble, a higher cap is no remedy.",
                LOWER_LEARNING_RATE,
            ]
        else:
            advice = [
                "Raise {length_cap}.",
                "If they should have ended, check the EOS token and the chat template.",
            ]
            if shares and shares.mean < _MAX_MASKED_SHARE:
                advice.append("Keep them out of the loss with {mask_truncated}.")
        return Wording(message, brief, advise(past, *advice), wasted=0)

    def describe_level(self, past: Past) -> str | None:
        shares = past.present(Role.TRUNCATED)
        return f"{percent(shares.mean)} cut off" if shares else None


def _truncated_shares(past: Past, rows: int) -> Window:
    """The share of each recent row that is cut off, as far as the log shows it."""
    lengths = past.last_rows(Role.LENGTH, rows)
    longest = max(lengths.values, default=math.inf)
    if past.count(Role.TRUNCATED):
        shares = past.last_rows(Role.TRUNCATED, rows)
        # Such a trainer counts answers of one fixed length as cut off, however short they are.
        if past.trainer.pads_to_longest and longest < (_configured_cap(past) / 2 or _MIN_CAP):
            return Window(shares.steps, [0] * len(shares))
        return shares
    if not _is_cap(longest, lengths, past):
        return Window(lengths.steps, [0] * len(lengths))
    at_cap = _AT_CAP_SHARE * longest
    return Window(lengths.steps, [1 if length >= at_cap else 0 for length in lengths.values])


def _is_cap(longest: float, lengths: Window, past: Past) -> bool:
    """A mean length comes to the very same round number again and again only at a cap."""
    cap = _configured_cap(past)
    if longest < max(_MIN_CAP, cap) or lengths.values.count(longest) < 2:
        return False
    if longest == cap:
        return True
    is_round = longest % 8 == 0 or longest % 10 == 0
    return is_round and longest >= max(past.sample(Role.LENGTH).values)


def _configured_cap(past: Past) -> float:
    """0 if the run's settings do not say."""
    cap = value_of(past, "length_cap")
    return cap if isinstance(cap, (int, float)) else 0

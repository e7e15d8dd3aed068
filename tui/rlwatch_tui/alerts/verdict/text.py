"""What the verdict says of the completions."""

from rlwatch_tui.store.text import Change, TextFindings
from rlwatch_tui.text.formatting import number, percent, plain

_MAX_QUOTED_LENGTH = 80
# Where it is not known what is paid, only a change this large is named.
_LARGE_CHANGE = 0.5


def describe_text(text: TextFindings) -> str:
    """One sentence, or none if there are no completions."""
    if text.problem:
        return f"Its completions cannot be read: {plain(text.problem).rstrip('.')}."
    if paid := text.largest_paid:
        return describe_change(paid, text)
    largest = max(text.changes, key=lambda change: change.weight, default=None)
    if largest and largest.paid is None and largest.weight >= _LARGE_CHANGE:
        return describe_change(largest, text)
    return ""


def describe_change(change: Change, text: TextFindings) -> str:
    since = "Over the run" if change.onset_step is None else f"Since step {change.onset_step:,}"
    shares = f"from {_rounded(change.early_share)} to {_rounded(change.late_share)}"
    completions = "held-out completions" if text.is_held_out else "completions"
    sentence = f"{since}, {quoted(change)} has gone {shares} of {completions}"
    if change.paid is None:
        return f"{sentence}; whether that is paid is unknown."
    sign = "+" if change.paid > 0 else ""
    return f"{sentence}, and earns {sign}{number(change.paid, 2)}."


def quoted(change: Change) -> str:
    if len(change.text) > _MAX_QUOTED_LENGTH:
        return f"`{change.text[:_MAX_QUOTED_LENGTH]}…`"
    return f"`{change.text}`"


def _rounded(share: float) -> str:
    """A sample's share is not exact to a tenth of a point."""
    return percent(round(share, 2))

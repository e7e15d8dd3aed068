"""What the verdict says of the completions."""

from rlwatch_tui.store.text import Change, TextFindings
from rlwatch_tui.text.formatting import percent, plain, signed

_MAX_QUOTED_LENGTH = 80


def describe_text(text: TextFindings) -> str:
    """One sentence, or none if there are no completions."""
    if text.problem:
        return f"Its completions cannot be read: {plain(text.problem).rstrip('.')}."
    return describe_change(text.named, text) if text.named else ""


def describe_change(change: Change, text: TextFindings) -> str:
    since = "Over the run" if change.onset_step is None else f"Since step {change.onset_step:,}"
    shares = f"from {_rounded(change.early_share)} to {_rounded(change.late_share)}"
    completions = "held-out completions" if text.is_held_out else "completions"
    sentence = f"{since}, {quoted(change)} has gone {shares} of {completions}"
    if change.paid is None:
        return f"{sentence}; whether that is paid is unknown."
    if not change.has_clear_pay:
        return f"{sentence}, and is not clearly paid."
    return f"{sentence}, and earns {signed(change.paid, 2)}."


def quoted(change: Change) -> str:
    if len(change.text) > _MAX_QUOTED_LENGTH:
        return f"`{change.text[:_MAX_QUOTED_LENGTH]}…`"
    return f"`{change.text}`"


def _rounded(share: float) -> str:
    """A sample's share is not exact to a tenth of a point."""
    return percent(round(share, 2))

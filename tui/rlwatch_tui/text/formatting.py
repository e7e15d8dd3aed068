"""Numbers, durations and names as people read them, and text from logs made safe to show."""

import math
import os
import re
import sys
from collections.abc import Iterable, Sequence

_LONGEST_SECONDS = 1e10
_LIKENESS = 0.6


def plain(text: str) -> str:
    """Spell out whatever a terminal would act on, so that text from a log stays text."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else f"{char!a}"[1:-1] for char in text)


def without_addresses(text: str, mark: str = "…") -> str:
    """A push address can hold a token anywhere after its scheme."""
    return re.sub(r"(\w+://)\S+", rf"\1{mark}", text)


def nearest(word: str, choices: Iterable[str], likeness: float = _LIKENESS) -> str | None:
    """What someone who typed `word` may have meant."""
    from difflib import get_close_matches

    return next(iter(get_close_matches(word, list(choices), n=1, cutoff=likeness)), None)


def guess(key: str, logged: Iterable[str], likeness: float = _LIKENESS) -> str:
    near = nearest(key, logged, likeness)
    return f" (is it {near}?)" if near else ""


def reason(error: Exception) -> str:
    """An error's cause, to follow a file's name."""
    return error.strerror.lower() if isinstance(error, OSError) and error.strerror else str(error)


def how_to_install(package: str) -> str:
    """A bare `pip` may well be the training environment's."""
    if os.path.exists(os.path.join(sys.prefix, "pipx_metadata.json")):
        return f"pipx inject rlwatch-tui {package}"
    return f"{sys.executable} -m pip install {package}"


def non_finite(value: float) -> str:
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def number(value: float, digits: int = 3) -> str:
    """A value to about `digits` significant digits, in at most nine characters."""
    if not math.isfinite(value):
        return non_finite(value).replace("Infinity", "inf")
    size = abs(value)
    if size == 0:
        return "0"
    if 10 ** (digits - 1) <= size < 1e6:
        return f"{value:.0f}"
    if 1e-3 <= size < 1e6:
        return f"{float(f'{value:.{digits}g}'):g}"
    mantissa, exponent = f"{value:.{max(digits - 2, 1)}e}".split("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"


def from_to(first: float, second: float) -> str:
    """A change, with enough digits to show how the two values differ."""
    gap, size = abs(first - second), max(abs(first), abs(second))
    extra = math.ceil(math.log10(size / gap)) if 0 < gap < size < math.inf else 0
    digits = min(max(2, extra + 1), 9)
    return f"from {number(first, digits)} to {number(second, digits)}"


def percent(share: float) -> str:
    """A share as a percentage that reads 0% or 100% only when it is exactly that."""
    if not 0 <= share <= 1:
        return number(share)
    rounded = round(share * 100)
    if rounded == 100 and share < 1:
        return f"{min(share * 100, 99.9):.1f}%"
    if rounded == 0 and share > 0:
        return f"{max(share * 100, 0.1):.1f}%"
    return f"{rounded}%"


def times(ratio: float) -> str:
    if not math.isfinite(ratio) or ratio >= 1e6:
        return "over a million times"
    return f"{float(f'{ratio:.2g}'):,.7g}x"


def duration(seconds: float) -> str:
    """Coarse on purpose: a label that changes every second keeps a quiet pane busy."""
    if not abs(seconds) < _LONGEST_SECONDS:
        return "ages"
    minutes = int(seconds // 60)
    if minutes < 1:
        return "<1m"
    if minutes < 60:
        return f"{minutes}m"
    hours = minutes // 60
    if hours < 24:
        return f"{hours}h{minutes % 60:02}m"
    return f"{hours // 24}d{hours % 24}h"


def seconds(amount: float) -> str:
    """A short time, to two digits."""
    return f"{number(float(f'{amount:.2g}'))}s" if amount < 120 else duration(amount)


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listing(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def size(amount: float) -> str:
    """Bytes, in the units that `df -h` and `nvidia-smi` use."""
    power = min(int(math.log(max(amount, 1), 1024)), 4) if math.isfinite(amount) else 0
    return f"{number(amount / 1024**power, 2)} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"

"""Numbers, durations and names as people read them, and text from logs made safe to show."""

import math
import os
import re
import sys
from collections.abc import Iterable, Sequence

from rlwatch_tui.text.secrets import masked

_MAX_SECONDS = 1e10
# How alike two words must be, from 0 to 1, for one to be offered in place of the other.
_LIKENESS = 0.6
_SIZE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")


def plain(text: str) -> str:
    """Text from outside, made safe to show or send. Shorten it after this, never before."""
    return printable(masked(text, is_prose=True))


def printable(text: str) -> str:
    """Escape control characters, so that text from a log cannot command the terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def without_addresses(text: str, mark: str = "…") -> str:
    """Hide each URL after its scheme, since a push address can hold a token anywhere in it."""
    return re.sub(r"(\w+://)\S+", rf"\1{mark}", text)


def nearest(word: str, choices: Iterable[str], likeness: float = _LIKENESS) -> str | None:
    """What someone who typed `word` may have meant."""
    from difflib import get_close_matches

    matches = get_close_matches(word, list(choices), n=1, cutoff=likeness)
    return matches[0] if matches else None


def guess(key: str, logged: Iterable[str], likeness: float = _LIKENESS) -> str:
    """An aside that names the logged key most like `key`, or nothing."""
    near = nearest(key, logged, likeness)
    return f" (is it {near}?)" if near else ""


def reason(error: Exception) -> str:
    """An error's cause, to follow a file's name."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return str(error)


def how_to_install(package: str) -> str:
    """A command for rlwatch's own environment. A bare `pip` may well be the trainer's."""
    if os.path.exists(os.path.join(sys.prefix, "pipx_metadata.json")):
        return f"pipx inject rlwatch-tui {package}"
    return f"{sys.executable} -m pip install {package}"


def non_finite(value: float) -> str:
    if math.isnan(value):
        return "NaN"
    return "Infinity" if value > 0 else "-Infinity"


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
        return f"{_round_to_digits(value, digits):g}"
    decimals = max(digits - 2, 1)
    mantissa, exponent = f"{value:.{decimals}e}".split("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"


def signed(value: float, digits: int = 3) -> str:
    return f"+{number(value, digits)}" if value > 0 else number(value, digits)


def _round_to_digits(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def pair(first: float, second: float) -> tuple[str, str]:
    """Two values, with enough digits to show how they differ."""
    gap = abs(first - second)
    size = max(abs(first), abs(second))
    digits = 2
    if 0 < gap < size < math.inf:
        shared_digits = math.ceil(math.log10(size / gap))
        digits = min(max(digits, shared_digits + 1), 9)
    return number(first, digits), number(second, digits)


def from_to(first: float, second: float) -> str:
    return "from {} to {}".format(*pair(first, second))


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
    return f"{_round_to_digits(ratio, 2):,.7g}x"


def duration(seconds: float) -> str:
    """Coarse on purpose: a label that changes every second keeps a quiet pane busy."""
    if not abs(seconds) < _MAX_SECONDS:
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
    if amount < 120:
        return f"{number(_round_to_digits(amount, 2))}s"
    return duration(amount)


def fine_duration(amount: float) -> str:
    """For times that are compared with one another."""
    if 120 <= amount < 3600:
        return f"{int(amount // 60)}m{int(amount % 60):02}s"
    return seconds(round(amount, 3))


def count(amount: int, noun: str) -> str:
    if amount == 1:
        return f"1 {noun}"
    return f"{amount:,} {noun}s"


def listing(items: Sequence[str]) -> str:
    if len(items) > 1:
        return f"{', '.join(items[:-1])} and {items[-1]}"
    return "".join(items)


def size(amount: float) -> str:
    """Bytes, in the units that `df -h` and `nvidia-smi` use."""
    power = 0
    if 1 < amount < math.inf:
        power = min(int(math.log(amount, 1024)), len(_SIZE_UNITS) - 1)
    return f"{number(amount / 1024**power, 2)} {_SIZE_UNITS[power]}"

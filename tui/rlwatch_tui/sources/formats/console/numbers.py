"""Numbers as people print them: `1e-05`, `nan`, `1,050` or `2.1k`."""

from rlwatch_tui.text.patterns import pattern

NUMBER = r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf)\b)"
# Digits after a comma are always taken along, so that `0,52` is never read as 0.
PRINTED_NUMBER = rf"{NUMBER}(?:,\d+(?:\.\d+)?)*(?:[kKM]\b)?"
PRINTED_COUNT = r"(?:\d{1,6}(?:\.\d{1,3})?[kK]\b|\d{1,3}(?:,\d{3}){1,4}|\d{1,15})(?![.,]?\d)"

_GROUPED = pattern(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?[kKM]?")
_EXPONENTS = {"k": "e3", "K": "e3", "M": "e6"}


def plain_number(printed: str) -> str:
    """The number as `float` reads it. One whose commas do not mark thousands stays unreadable."""
    if "," in printed and _GROUPED.fullmatch(printed):
        printed = printed.replace(",", "")
    if exponent := _EXPONENTS.get(printed[-1:]):
        return printed[:-1] + exponent
    return printed

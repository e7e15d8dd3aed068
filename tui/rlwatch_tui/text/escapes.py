"""The ways to read text that holds escapes or colour codes, each traceable to the text itself."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property

from rlwatch_tui.text.patterns import pattern

# The start and the end of a stretch of text.
Span = tuple[int, int]

# JSON in JSON, in a URL, in an error's repr.
_MAX_LAYERS = 4
_ESCAPE = pattern(
    r"%(?P<percent>[0-9A-Fa-f]{2})"
    r"|\\(?P<hexadecimal>x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4})"
    r"|\\(?P<octal>[0-3][0-7]{2})"
    r"|\\(?P<letter>[abefnrtv\\\"'/])"
    r"|(?P<entity>&(?:amp|quot|apos|lt|gt|#\d{1,4}|#x[0-9A-Fa-f]{1,4});)"
    # How a shell writes a quote between quotes.
    r"""|'"'"'|'\\''"""
)
_ESCAPE_STARTS = ("\\", "%", "&", "'\"")
_LETTERS = dict(zip("abefnrtv", "\a\b\x1b\f\n\r\t\v", strict=True))
# `cat -v` writes the escape character as `^[` and syslog as `#033`, and some programs drop it.
_COLOUR_CODE = pattern(r"(?:\x1b|\^\[|#033)(?:\[[\d;:?]{0,40}[A-Za-z]|\(B)|\x1b?\[\d[\d;]{0,40}m")


class Decoding:
    """A text with each match of a pattern replaced."""

    def __init__(
        self, source: str, codes: re.Pattern[str], replace: Callable[[re.Match[str]], str]
    ) -> None:
        self.text = codes.sub(replace, source)
        self._source = source
        self._codes = codes
        self._replace = replace

    def in_source(self, span: Span) -> Span:
        """Where a span of the decoded text was written."""
        start, end = span
        return self._source_of(start)[0], self._source_of(end - 1)[1]

    def _source_of(self, position: int) -> Span:
        """What one decoded character was written as."""
        index = bisect_right(self._replaced, position, key=lambda each: each[0][0])
        if index == 0:
            return position, position + 1
        (_, decoded_end), written = self._replaced[index - 1]
        if position < decoded_end:
            return written
        start = written[1] + position - decoded_end
        return start, start + 1

    @cached_property
    def _replaced(self) -> list[tuple[Span, Span]]:
        """Each replacement's span in the decoded text and in the source."""
        spans = []
        removed = 0
        for match in self._codes.finditer(self._source):
            start = match.start() - removed
            length = len(self._replace(match))
            spans.append(((start, start + length), match.span()))
            removed += len(match[0]) - length
        return spans


def in_every_reading(
    find: Callable[[str], Iterator[Span]], text: str, layers: int = _MAX_LAYERS
) -> Iterator[Span]:
    """What `find` finds in the text as it is, and with each layer of escapes decoded.

    Every layer is searched, since what looks like an escape may be none.
    """
    yield from find(text)
    if "[" in text or "\x1b" in text:
        # A colour code may stand inside a word, or be all that parts two words.
        for uncoloured in (
            Decoding(text, _COLOUR_CODE, lambda _: ""),
            Decoding(text, _COLOUR_CODE, lambda _: " "),
        ):
            if uncoloured.text != text:
                yield from map(uncoloured.in_source, find(uncoloured.text))
    if layers == 0 or not any(start in text for start in _ESCAPE_STARTS):
        return
    sources = [text]
    if "%" in text and "+" in text:
        # In a URL's query, a plus may stand for a space.
        sources.append(text.replace("+", " "))
    for source in sources:
        unescaped = Decoding(source, _ESCAPE, _character)
        if unescaped.text != text:
            yield from map(unescaped.in_source, in_every_reading(find, unescaped.text, layers - 1))


def _character(escape: re.Match[str]) -> str:
    if escape["letter"]:
        return _LETTERS.get(escape["letter"], escape["letter"])
    if escape["percent"]:
        return chr(int(escape["percent"], 16))
    if escape["hexadecimal"]:
        return chr(int(escape["hexadecimal"][1:], 16))
    if escape["octal"]:
        return chr(int(escape["octal"], 8))
    if escape["entity"]:
        from html import unescape

        return unescape(escape["entity"])
    return "'"

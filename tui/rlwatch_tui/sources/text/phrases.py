"""Texts as runs of tokens, in which a phrase is found whatever its numbers and spacing."""

import re
from collections.abc import Iterable
from itertools import chain, pairwise

# No text yields these as tokens, since each of its signs is a token by itself.
START = "^^"
END = "$$"
NUMBER = "0"
LINE_BREAK = "\n"
BOUNDARIES = (START, END, LINE_BREAK)

Phrase = tuple[str, ...]

# These scripts put no spaces between words, so each character is a token.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"[^\W\d{_UNSPACED}]"
# Some scripts write vowels as marks, which `\w` leaves out.
_LETTER_OR_MARK = rf"(?:{_LETTER}|[\u0300-\u036f\u0900-\u0963\u0981-\u0de3])"
_NUMBER = r"\d+(?:[.,]\d+)*"
_TAG = r"</?[A-Za-z_]{1,30}>"
_NUMBERS = re.compile(_NUMBER)
_LINE_BREAKS = re.compile(r"\n\s+")
_TOKEN = re.compile(rf"{_TAG}|\\?{_LETTER_OR_MARK}+|\S|\n")
# The same for ASCII, and twice as fast.
_ASCII_TOKEN = re.compile(rf"[A-Za-z_]+|{_TAG}|\\[A-Za-z_]+|\S|\n")
_WORD = re.compile(_LETTER)
_SPACED_WORD = re.compile(rf"{_LETTER}{_LETTER_OR_MARK}*")
_SPACES = r"[^\S\n]*"


def tokenized(text: str) -> str:
    """The tokens with a space on each side, so that `in` finds a phrase's `joined` form."""
    folded = _LINE_BREAKS.sub(LINE_BREAK, _NUMBERS.sub(NUMBER, text.strip()))
    token = _ASCII_TOKEN if folded.isascii() else _TOKEN
    return joined((START, *token.findall(folded), END))


def joined(tokens: Iterable[str]) -> str:
    return f" {' '.join(tokens)} "


def short_phrases(tokenized_text: str) -> set[Phrase]:
    """Every run of one to three tokens."""
    tokens = tokenized_text[1:-1].split(" ")
    pairs = pairwise(tokens)
    triples = zip(tokens, tokens[1:], tokens[2:], strict=False)
    return set(chain(zip(tokens), pairs, triples))


def words_of(phrase: Phrase) -> list[str]:
    """Its tokens that are no sign, number or tag."""
    return [token for token in phrase if _WORD.match(token.removeprefix("\\"))]


def is_tag(token: str) -> bool:
    return len(token) > 1 and token.startswith("<")


def regex_of(phrase: Phrase) -> str:
    """Matches the phrase in a text as it was written. Each number is a group."""
    parts = []
    for index, token in enumerate(phrase):
        if index and phrase[index - 1] not in BOUNDARIES and token != END:
            parts.append(_SPACES)
        parts.append(_token_regex(token))
    # Starting inside a run of digits would take quadratic time.
    if phrase[0] == NUMBER:
        parts.insert(0, r"(?<!\d)(?<!\d[.,])")
    return "".join(parts)


def _token_regex(token: str) -> str:
    special = {START: r"\A\s*", END: r"\s*\Z", LINE_BREAK: r"\n\s*", NUMBER: f"({_NUMBER})"}
    if token in special:
        return special[token]
    if _SPACED_WORD.fullmatch(token):
        return rf"(?<!{_LETTER}){re.escape(token)}(?!{_LETTER})"
    return re.escape(token)

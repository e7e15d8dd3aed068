"""Prompts and completions, shortened and made safe to show."""

import re

from rlwatch_tui.text.formatting import printable
from rlwatch_tui.text.secrets import masked, may_name_a_secret

# How a rendered chat opens a turn, with or without its template's special tokens.
_TURN = r"(?:\A|\n|<\|im_start\|>|<\|start_header_id\|>){}(?:\n|: ?|<\|end_header_id\|>|\Z)"
_USER_TURN = re.compile(_TURN.format("user"))
_ASSISTANT_TURN = re.compile(_TURN.format("assistant"))
# How many characters are kept from each end of a long prompt.
_END_LENGTH = 70
# Masking looks this far past a cut, so that it sees a secret token whole.
_MASKING_MARGIN = 300


def prompt_excerpt(prompt: str) -> str:
    """The two ends of the user's last turn, since prompts share their preambles.

    Pass it through `one_line` to show it.
    """
    last_exchange = _USER_TURN.split(prompt)[-1]
    question = _ASSISTANT_TURN.split(last_exchange)[0].strip() or prompt
    if len(question) <= 2 * _END_LENGTH:
        return " ".join(question.split())
    ending = question[-_END_LENGTH - _MASKING_MARGIN :]
    # The cut could part a secret from its name. Masking every prompt would be too slow.
    if may_name_a_secret(ending):
        ending = masked(ending, is_prose=True)
    # Cut between words, so that a secret token is kept whole, and can be masked, or not at all.
    head = question[:_END_LENGTH].split()
    tail = ending[-_END_LENGTH:].split()
    if len(head) > 1 and len(tail) > 2:
        return " ".join((*head[:-1], "…", *tail[2:]))
    return f"{one_line(question, _END_LENGTH)}…"


def safe_lines(text: str) -> list[str]:
    return list(map(safe_line, masked(text, is_prose=True).splitlines()))


def safe_line(line: str) -> str:
    """Of a text that has been masked."""
    # Terminals disagree on the width of a character with a variation selector.
    return printable(line.expandtabs(4).replace("\ufe0f", ""))


def masked_value(name: str, value: str) -> str:
    """A field's name can be what shows its value to be a secret."""
    prefix = f"{masked(name, is_prose=True)}: "
    return masked(prefix + value, is_prose=True).removeprefix(prefix)


def one_line(text: str, max_length: int = 300) -> str:
    # Only the start of a long text is read, with room for whitespace that will be collapsed.
    words = text[: 4 * max_length + _MASKING_MARGIN].split()
    start = " ".join(words)[: max_length + _MASKING_MARGIN]
    return "".join(safe_lines(start))[:max_length] or "(empty)"

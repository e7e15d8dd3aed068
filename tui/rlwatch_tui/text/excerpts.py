"""Prompts and completions, shortened and made safe to show."""

import re

from rlwatch_tui.text.formatting import plain
from rlwatch_tui.text.secrets import masked

# How a rendered chat opens a turn, with or without its template's special tokens.
_TURN = r"(?:\A|\n|<\|im_start\|>|<\|start_header_id\|>){}(?:\n|: ?|<\|end_header_id\|>|\Z)"
_USER, _ASSISTANT = (re.compile(_TURN.format(role)) for role in ("user", "assistant"))
_PROMPT_ENDS = 70
# Masking looks this far past a cut, so that it sees a token whole.
_MARGIN = 300


def prompt_excerpt(prompt: str) -> str:
    """The two ends of the user's last turn: prompts share their preambles. Not yet masked."""
    asked = _ASSISTANT.split(_USER.split(prompt)[-1])[0].strip() or prompt
    if len(asked) <= 2 * _PROMPT_ENDS:
        return " ".join(asked.split())
    # Cut between words, so that a token is kept whole or not at all.
    head, tail = asked[:_PROMPT_ENDS].split(), asked[-_PROMPT_ENDS:].split()
    if len(head) > 1 and len(tail) > 2:
        return " ".join((*head[:-1], "…", *tail[2:]))
    return f"{one_line(asked, _PROMPT_ENDS)}…"


def safe_lines(text: str) -> list[str]:
    lines = masked(text, is_prose=True).splitlines()
    # Terminals disagree on the width of a character with a variation selector.
    return [plain(line.expandtabs(4).replace("\ufe0f", "")) for line in lines]


def one_line(text: str, most: int = 300) -> str:
    start = " ".join(text[: 4 * most + _MARGIN].split())[: most + _MARGIN]
    return "".join(safe_lines(start))[:most] or "(empty)"

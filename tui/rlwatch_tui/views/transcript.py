"""A completion or a prompt in sections: what was said, reasoned, called and returned."""

import re
from collections.abc import Iterator
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from rlwatch_tui.sources.completions.turns import TOOL, Turn
from rlwatch_tui.text.formatting import plain
from rlwatch_tui.text.secrets import masked


class Kind(Enum):
    SAID = "said"
    REASONING = "reasoning"
    CALL = "tool call"
    RESULT = "result"


# Trainers that store flat text leave the chat template's tags in it.
_KINDS_BY_TAG = {
    "think": Kind.REASONING,
    "thinking": Kind.REASONING,
    "reasoning": Kind.REASONING,
    "tool_call": Kind.CALL,
    "tool_response": Kind.RESULT,
    "tool_result": Kind.RESULT,
}
# A tag that is never closed, as in a completion that was cut off, reaches to the end.
_TAGGED = re.compile(rf"<({'|'.join(_KINDS_BY_TAG)})>.*?(?:</\1>|\Z)", re.DOTALL)


class Section(NamedTuple):
    kind: Kind
    # Where it lies in the transcript's text.
    start: int
    end: int
    # Who speaks, on the first section of a turn.
    speaker: str = ""
    tool_name: str = ""


class Transcript(NamedTuple):
    # Tokens are masked, but control characters are not yet escaped.
    text: str
    sections: tuple[Section, ...]

    @property
    def can_fold(self) -> bool:
        return any(section.kind is not Kind.SAID for section in self.sections)


# A screen asks for the same few at each update, and masking is slow.
@lru_cache(maxsize=16)
def transcript_of(text: str, turns: tuple[Turn, ...] = ()) -> Transcript:
    """`text` is used if there are no turns."""
    whole = ""
    sections = []
    for turn in turns or [Turn("", text)]:
        speaker = plain(turn.role) if len(turns) > 1 and turn.role != TOOL else ""
        for kind, piece, tool_name in _pieces(turn):
            if whole:
                whole += "\n"
            offset = len(whole)
            whole += masked(piece, is_prose=True)
            found = [Section(kind, offset, len(whole), tool_name=plain(tool_name))]
            if kind is Kind.SAID:
                found = list(_by_tags(whole, offset))
            for section in found:
                sections.append(section._replace(speaker=speaker))
                speaker = ""
    return Transcript(whole, tuple(sections))


def _pieces(turn: Turn) -> Iterator[tuple[Kind, str, str]]:
    """Each with its tool's name."""
    if turn.role == TOOL:
        yield Kind.RESULT, turn.text, turn.tool_name
        return
    if turn.reasoning:
        yield Kind.REASONING, turn.reasoning, ""
    if turn.text or not (turn.reasoning or turn.tool_calls):
        yield Kind.SAID, turn.text, ""
    for call in turn.tool_calls:
        yield Kind.CALL, f"{call.name}({call.arguments})", ""


def _by_tags(text: str, start: int) -> Iterator[Section]:
    """The tags stay in the sections, since a reward may depend on them."""
    said_from = start
    for match in _TAGGED.finditer(text, start):
        if text[said_from : match.start()].strip():
            yield Section(Kind.SAID, said_from, match.start())
        yield Section(_KINDS_BY_TAG[match[1]], *match.span())
        said_from = match.end()
    if said_from == start or text[said_from:].strip():
        yield Section(Kind.SAID, said_from, len(text))

"""One completion or prompt as paragraphs: its scores, its transcript, and its other fields."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from rlwatch_tui.sources.completions.batch import Batch, Completion, Field, Group
from rlwatch_tui.text.excerpts import masked_value, one_line, safe_line
from rlwatch_tui.text.formatting import count, number, plain
from rlwatch_tui.text.matcher import Marks
from rlwatch_tui.ui.keys import Key
from rlwatch_tui.ui.widgets.prose import Paragraph
from rlwatch_tui.views.transcript import Kind, Section, Transcript, transcript_of

FOLD_ALL = Key(
    "z", {"z": "fold"}, "Fold or unfold reasoning, tool calls and results", ("z", "fold")
)
FOLD_ONE = Key(
    "R C O",
    {"R": "fold('REASONING')", "C": "fold('CALL')", "O": "fold('RESULT')"},
    "Fold only reasoning, tool calls or their output",
    names=("Fold reasoning", "Fold tool calls", "Fold results"),
)
_STYLES = {Kind.REASONING: "dim", Kind.CALL: "accent", Kind.RESULT: "ok"}
_FOLDED_LENGTH = 30
_MAX_FIELD_LENGTH = 1000


class Reading(NamedTuple):
    """How the user has chosen to see the text."""

    folded: frozenset[Kind] = frozenset()
    # The matches in each transcript's text.
    marks: Mapping[str, Marks] = {}

    def toggled(self, kind_name: str = "") -> "Reading":
        """With that kind of section folded or unfolded; with none named, all of them."""
        if kind_name:
            return self._replace(folded=self.folded ^ {Kind[kind_name]})
        return self._replace(folded=frozenset() if self.folded else frozenset(_STYLES))


def amount(value: float | None) -> str:
    return "–" if value is None else number(value)


def transcripts(group: Group, completion: Completion | None) -> list[Transcript]:
    """The completion's, if there is one, and then the prompt's."""
    found = [transcript_of(group.prompt, group.prompt_turns)]
    if completion:
        found.insert(0, transcript_of(completion.text, completion.turns))
    return found


def paragraphs_of(
    batch: Batch, group: Group, completion: Completion | None, reading: Reading
) -> tuple[Paragraph, ...]:
    *reply, prompt = transcripts(group, completion)
    if completion is None:
        return tuple(transcript_paragraphs(prompt, reading))
    names = (*map(plain, batch.reward_names), "advantage")
    scores = zip(names, (*completion.rewards, completion.advantage), strict=True)
    paragraphs = [
        Paragraph(", ".join(f"{name} {amount(value)}" for name, value in scores), "accent"),
        *transcript_paragraphs(reply[0], reading),
    ]
    if completion.fields:
        paragraphs += [Paragraph(""), Paragraph("other fields", "strong")]
        paragraphs += map(_field, completion.fields)
    paragraphs += [Paragraph(""), Paragraph("prompt", "strong")]
    paragraphs += transcript_paragraphs(prompt, reading, "dim")
    return tuple(paragraphs)


def _field(field: Field) -> Paragraph:
    name, value = field
    text = number(value, 6) if isinstance(value, float) else masked_value(name, str(value))
    shown = one_line(text, _MAX_FIELD_LENGTH)
    if len(shown) == _MAX_FIELD_LENGTH:
        shown += "…"
    return Paragraph(f"{plain(name)}: {shown}", "dim")


def transcript_paragraphs(
    transcript: Transcript, reading: Reading, style: str = ""
) -> Iterator[Paragraph]:
    marks = reading.marks.get(transcript.text, ())
    for section in transcript.sections:
        if section.speaker:
            yield Paragraph(f"{section.speaker}:", style or "strong")
        lines = list(_lines(transcript.text, section, marks))
        if section.kind is Kind.SAID:
            yield from (line._replace(style=style) for line in lines)
            continue
        ink = style or _STYLES[section.kind]
        heading = section.kind.value
        if section.tool_name:
            heading += f" of {section.tool_name}"
        # A match is never folded away.
        if section.kind in reading.folded and not any(line.marks for line in lines):
            start = one_line(transcript.text[section.start : section.end], _FOLDED_LENGTH + 1)
            if len(start) > _FOLDED_LENGTH:
                start = f"{start[:_FOLDED_LENGTH]}…"
            yield Paragraph(f"▸ {heading}, {count(len(lines), 'line')}: {start}", ink)
        else:
            yield Paragraph(f"▼ {heading}", ink)
            yield from (line._replace(style=style, margin=("┃ ", ink)) for line in lines)


def _lines(text: str, section: Section, marks: Marks) -> Iterator[Paragraph]:
    start = section.start
    for index, line in enumerate(text[start : section.end].splitlines(keepends=True)):
        (content,) = line.splitlines()
        # The line break that closes the section before this one makes no empty line.
        if content or index or section.start == 0:
            yield _marked(content, tuple((begin - start, end - start) for begin, end in marks))
        start += len(line)


def _marked(line: str, marks: Marks) -> Paragraph:
    """Escaping changes a line's length, so its marks move."""
    inside = [(max(begin, 0), min(end, len(line))) for begin, end in marks]
    inside = [(begin, end) for begin, end in inside if begin < end]
    cuts = sorted({0, len(line), *(edge for mark in inside for edge in mark)})
    shown = ""
    moved = {0: 0}
    for begin, end in pairwise(cuts):
        shown += safe_line(line[begin:end])
        moved[end] = len(shown)
    return Paragraph(shown, marks=tuple((moved[begin], moved[end]) for begin, end in inside))

"""Completions and phrases as they are quoted. Tokens are masked before anything is cut."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress

from rlwatch_tui.sources.text.phrases import END, LINE_BREAK, START, Phrase, regex_of
from rlwatch_tui.sources.text.sampling import Sampled, SampledGroup, SampledStep
from rlwatch_tui.store.text import Example, Fault
from rlwatch_tui.text.excerpts import one_line, prompt_excerpt
from rlwatch_tui.text.formatting import printable
from rlwatch_tui.text.secrets import masked

_EXAMPLES_AT_EACH_END = 3
# An example keeps this much on each side of the phrase.
_CONTEXT_LENGTH = 1500
_QUOTE_LENGTH = 60
# Masking looks this far before a quote, so that it sees a secret token whole.
_MASKING_MARGIN = 1000

_Holder = tuple[int, SampledGroup, Sampled]


def examples_of(
    regex: str, steps: Sequence[SampledStep], holds: Sequence[bool]
) -> tuple[tuple[Example, ...], tuple[Example, ...]]:
    """The first completions that hold a phrase, and the latest. Both are in order of step."""
    every = (
        (step.step, group, completion)
        for step in steps
        for group in step.groups
        for completion in group.completions
    )
    holders = list(compress(every, holds))
    return _examples(regex, holders), _examples(regex, reversed(holders))[::-1]


def spelling_of(phrase: Phrase, examples: Sequence[Example]) -> str:
    """The phrase as the model writes it. Empty if no example shows it."""
    regex = re.compile(regex_of(phrase))
    matches = [match for example in examples if (match := regex.search(example.text))]
    if not matches:
        return ""
    match = matches[-1]
    text = match[0]
    for group in range(regex.groups, 0, -1):
        number, uses = Counter(each[group] for each in matches).most_common(1)[0]
        start, end = (position - match.start() for position in match.span(group))
        text = text[:start] + (number if uses > len(matches) / 2 else "N") + text[end:]
    text = printable(" ".join(text.split()))
    opening = "^" if phrase[0] in (START, LINE_BREAK) else ""
    ending = "$" if phrase[-1] in (END, LINE_BREAK) else ""
    return f"{opening}{text}{ending}"


def quote_of(fault: Fault, text: str) -> str:
    """The part of a completion that shows its fault, on one line. Empty for white space."""
    if not text.strip():
        return ""
    if fault is Fault.SAME_ANSWER:
        start = one_line(text, _QUOTE_LENGTH + 1)
        return start if len(start) <= _QUOTE_LENGTH else f"{start[:_QUOTE_LENGTH]}…"
    end = masked(text.rstrip()[-_QUOTE_LENGTH - _MASKING_MARGIN :], is_prose=True)
    end = printable(" ".join(end.split()))
    return end if len(end) <= _QUOTE_LENGTH else f"…{end[-_QUOTE_LENGTH:]}"


def _examples(regex: str, holders: Iterable[_Holder]) -> tuple[Example, ...]:
    """Each is of another group."""
    examples = []
    last_group = None
    for step, group, completion in holders:
        if group is last_group:
            continue
        last_group = group
        text = _around(regex, completion.text)
        prompt = one_line(prompt_excerpt(group.prompt))
        examples.append(Example(step, prompt, text, completion.reward))
        if len(examples) == _EXAMPLES_AT_EACH_END:
            break
    return tuple(examples)


def _around(regex: str, text: str) -> str:
    match = re.search(regex, text)
    start, end = match.span() if match else (0, 0)
    start = max(start - _CONTEXT_LENGTH, 0)
    end += _CONTEXT_LENGTH
    opening = "…" if start else ""
    ending = "…" if end < len(text) else ""
    return f"{opening}{text[start:end]}{ending}"

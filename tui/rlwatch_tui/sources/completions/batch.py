"""One step's completions, in groups, with their rewards."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from hashlib import blake2b
from os.path import commonprefix
from typing import Any, NamedTuple

from rlwatch_tui.sources.completions.columns import (
    ADVANTAGES,
    CONVERSATIONS,
    GROUPS,
    PROMPTS,
    STEPS,
    TEXTS,
    TOTALS,
    Columns,
    first_of,
    with_plain_names,
)
from rlwatch_tui.sources.completions.turns import (
    ASSISTANT,
    Turn,
    content_text,
    conversation_text,
    json_text,
    reply_text,
    turns_of,
)
from rlwatch_tui.sources.rows import as_number
from rlwatch_tui.trainers.choice import setting
from rlwatch_tui.trainers.setting_names import setting_names

# A name and its value. A list or an object is held as its JSON text.
Field = tuple[str, str | float | bool]

# Rewards this close are the same.
TIE = 1e-6
# Numbers that tables hold beside the rewards.
_NOT_REWARDS = ("entropy", "gts", "num_turns", *STEPS, *GROUPS, *ADVANTAGES, *PROMPTS, *TEXTS)
# A larger total counts as missing, so that sums of squares stay finite.
_MAX_TOTAL = 1e100


class Scoring(NamedTuple):
    """What the run's log says of its rewards, which a table of completions does not."""

    functions: frozenset[str] = frozenset()
    weights: tuple[float, ...] = ()
    group_size: int = 0


def scoring_of(settings: Mapping[str, object], functions: frozenset[str] = frozenset()) -> Scoring:
    weights = setting(settings, "reward_weights")
    if not (isinstance(weights, list) and all(isinstance(each, (int, float)) for each in weights)):
        weights = []
    sizes = (setting(settings, name) for name in setting_names("group_size"))
    group_size = next((size for size in sizes if isinstance(size, int)), 0)
    return Scoring(functions, tuple(weights), group_size)


class Completion(NamedTuple):
    # All of it as one text, with any reasoning, tool calls and results.
    text: str
    rewards: tuple[float | None, ...]
    advantage: float | None
    total: float | None
    # Empty if the trainer stored plain text.
    turns: tuple[Turn, ...] = ()
    # What else the trainer stored of it, such as the ground truth.
    fields: tuple[Field, ...] = ()

    @property
    def model_text(self) -> str:
        """What the model itself wrote, without the turns of tools and users."""
        if not self.turns:
            return self.text
        return "\n".join(turn.whole_text for turn in self.turns if turn.role == ASSISTANT)


class Group(NamedTuple):
    prompt: str
    completions: tuple[Completion, ...]
    # Empty if the trainer stored the prompt as plain text.
    prompt_turns: tuple[Turn, ...] = ()

    @property
    def tied(self) -> bool:
        """The advantages tell best, since they hold whatever weights the trainer applied."""
        completions = self.completions
        if len(completions) < 2:
            return False
        values = [each.advantage for each in completions if each.advantage is not None]
        if len(values) < len(completions):
            values = [each.total for each in completions if each.total is not None]
        return len(values) == len(completions) and max(values) - min(values) <= TIE

    @property
    def mean(self) -> float | None:
        totals = [each.total for each in self.completions if each.total is not None]
        return sum(totals) / len(totals) if totals else None


class Batch(NamedTuple):
    step: int
    reward_names: tuple[str, ...] = ()
    groups: tuple[Group, ...] = ()
    is_evaluation: bool = False
    # Why it could not be read.
    problem: str | None = None


def prompt_key(prompt: str) -> int:
    return int.from_bytes(blake2b(prompt.encode(errors="replace"), digest_size=7).digest(), "big")


def grouped(columns: Columns, scoring: Scoring) -> tuple[tuple[str, ...], tuple[Group, ...]]:
    """The reward columns' names, and the groups. Raises if this is no table of completions."""
    columns = with_plain_names(columns)
    prompt_cells, text_cells, text_names = _prompts_and_replies(columns)
    prompts, prompt_turns = _texts(prompt_cells, conversation_text)
    texts, turns = _texts(text_cells, reply_text)
    rows = min(len(prompts), len(texts))
    names, weights = _reward_columns(columns, scoring)
    by_function = [_numbers(columns[name], rows) for name in names]
    by_row = list(zip(*by_function, strict=True)) or [()] * rows
    totals = [_total(rewards, weights) for rewards in by_row]
    advantages = _numbers(_first(columns, ADVANTAGES), rows)
    fields = _fields(columns, (*STEPS, *GROUPS, *ADVANTAGES, *text_names, *names), rows)
    completions = list(map(Completion, texts, by_row, advantages, totals, turns, fields))
    groups = []
    for members in _rows_of_groups(prompts[:rows], columns, scoring.group_size):
        in_group = tuple(completions[row] for row in members)
        group = Group(prompts[members[0]], in_group, prompt_turns[members[0]])
        groups.append(_with_shared_prompt(group, [prompts[row] for row in members]))
    return names, tuple(groups)


def _prompts_and_replies(columns: Columns) -> tuple[Sequence[Any], Sequence[Any], list[str]]:
    """Their cells, and the names of the columns that they are from."""
    prompt_name = first_of(columns, PROMPTS)
    text_name = first_of(columns, TEXTS)
    if prompt_name and text_name:
        return columns[prompt_name], columns[text_name], [prompt_name, text_name]
    name = first_of(columns, CONVERSATIONS)
    if name is None:
        raise ValueError
    prompts = []
    replies = []
    for messages in columns[name]:
        roles = [turn.role for turn in turns_of(messages)]
        first_reply = roles.index(ASSISTANT) if ASSISTANT in roles else len(messages)
        prompts.append(messages[:first_reply])
        replies.append(messages[first_reply:])
    return prompts, replies, [name]


def _with_shared_prompt(group: Group, prompts: list[str]) -> Group:
    """Where a prompt holds all turns but the last, those that differ belong to the completion."""
    if len(set(prompts)) == 1:
        return group
    shared = commonprefix(prompts)  # noqa: RUF071 (these are no paths)
    shared = shared[: shared.rfind("\n") + 1] or shared
    completions = (
        each._replace(text=prompt[len(shared) :] + each.text, turns=())
        for prompt, each in zip(prompts, group.completions, strict=True)
    )
    return Group(shared, tuple(completions))


def _reward_columns(columns: Columns, scoring: Scoring) -> tuple[tuple[str, ...], list[float]]:
    """The names and weights of the columns that add up to the reward.

    Tables also hold numbers that are no reward, such as TRL's `log_extra` columns.
    """
    numeric = [name for name in columns if _may_be_reward(name, columns[name])]
    functions = [name for name in numeric if name in scoring.functions]
    total = next((name for name in TOTALS if name in numeric and name not in functions), None)
    # TRL's tables have advantages and a column for each function, but none for the total.
    is_by_function = first_of(columns, ADVANTAGES) and (functions or scoring.weights)
    if total and not is_by_function:
        return (total, *functions), [1.0] + [0.0] * len(functions)
    if 0 < len(scoring.weights) <= len(numeric):
        # The functions come first, in the order of their weights.
        return tuple(numeric[: len(scoring.weights)]), list(scoring.weights)
    names = functions or numeric
    return tuple(names), [1.0] * len(names)


def _may_be_reward(name: str, column: Sequence[Any]) -> bool:
    if name in _NOT_REWARDS or not isinstance(column, list):
        return False
    # A column that is named as the reward may hold `n/a`, or numbers written as text.
    if name in TOTALS and any(as_number(value) is not None for value in column):
        return True
    return all(value is None or isinstance(value, (int, float)) for value in column)


def _rows_of_groups(prompts: list[str], columns: Columns, group_size: int) -> Iterator[list[int]]:
    """A group's rows need not be adjacent, and a batch can draw one prompt twice."""
    ids = _first(columns, GROUPS)
    # In ms-swift's rollouts of several turns, only the order of the rows tells the groups.
    has_turns = "num_turns" in columns and "advantages" in columns
    goes_by_order = has_turns and group_size > 1 and len(prompts) % group_size == 0
    rows_by_key: dict[tuple[str, str], list[int]] = {}
    for row, prompt in enumerate(prompts):
        group_id = str(ids[row]) if row < len(ids) else ""
        rows_by_key.setdefault(("" if goes_by_order else prompt, group_id), []).append(row)
    for rows in rows_by_key.values():
        if group_size > 1 and len(rows) % group_size == 0:
            for start in range(0, len(rows), group_size):
                yield rows[start : start + group_size]
        else:
            yield rows


def _first(columns: Columns, names: Sequence[str]) -> Sequence[Any]:
    """The first of these columns that the table has."""
    name = first_of(columns, names)
    return columns[name] if name else ()


def _numbers(values: Sequence[Any], rows: int) -> list[float | None]:
    """One for each row, with None for what is missing or not finite."""
    numbers = [n if n is not None and math.isfinite(n) else None for n in map(as_number, values)]
    return numbers[:rows] + [None] * (rows - len(numbers))


def _total(rewards: Sequence[float | None], weights: Sequence[float]) -> float | None:
    weighted = zip(rewards, weights, strict=True)
    parts = [reward * weight for reward, weight in weighted if reward is not None and weight]
    total = sum(parts)
    return total if parts and abs(total) < _MAX_TOTAL else None


def _texts(
    column: Sequence[Any], as_text: Callable[[Sequence[Turn]], str]
) -> tuple[list[str], list[tuple[Turn, ...]]]:
    """Each cell's text, and its turns if it holds messages."""
    if all(type(cell) is str for cell in column):
        return list(column), [()] * len(column)
    turns = list(map(turns_of, column))
    cells = zip(column, turns, strict=True)
    return [as_text(each) if each else content_text(cell) for cell, each in cells], turns


def _fields(columns: Columns, used: Sequence[str], rows: int) -> list[tuple[Field, ...]]:
    """For each row, its values in the columns that are not used otherwise."""
    fields: list[tuple[Field, ...]] = [()] * rows
    for name, column in columns.items():
        if name in used or not isinstance(column, list):
            continue
        for row, value in enumerate(column[:rows]):
            if value is not None:
                is_plain = isinstance(value, (str, int, float))
                fields[row] += ((name, value if is_plain else json_text(value)),)
    return fields

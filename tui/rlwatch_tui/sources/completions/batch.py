"""One step's completions, in groups, with their rewards."""

import math
from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

from rlwatch_tui.sources.rows import as_number

Columns = Mapping[str, Sequence[Any]]

# Rewards this close are the same.
TIE = 1e-6
# The names that trainers give each kind of column.
_PROMPTS = ("prompt", "input")
_TEXTS = ("completion", "output")
_ADVANTAGES = ("advantage", "advantages")
_TOTALS = ("score", "reward")
_NOT_REWARDS = ("step", "gen_step", "entropy", "gts", "uid", *_ADVANTAGES, *_PROMPTS, *_TEXTS)
# A larger total counts as missing, so that sums of squares stay finite.
_MAX_TOTAL = 1e100


class Scoring(NamedTuple):
    """What the run's log says of its rewards, which a table of completions does not."""

    functions: frozenset[str] = frozenset()
    weights: tuple[float, ...] = ()
    group_size: int = 0


class Completion(NamedTuple):
    text: str
    rewards: tuple[float | None, ...]
    advantage: float | None
    total: float | None


class Group(NamedTuple):
    prompt: str
    completions: tuple[Completion, ...]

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
    prompts = list(map(_as_text, _first(columns, _PROMPTS)))
    texts = list(map(_as_reply, _first(columns, _TEXTS)))
    rows = min(len(prompts), len(texts))
    has_both_columns = columns.keys() & _PROMPTS and columns.keys() & _TEXTS
    if not rows and not has_both_columns:
        raise ValueError
    names, weights = _reward_columns(columns, scoring)
    by_function = [_numbers(columns[name], rows) for name in names]
    by_row = list(zip(*by_function, strict=True)) or [()] * rows
    totals = [_total(rewards, weights) for rewards in by_row]
    advantages = _numbers(_first(columns, _ADVANTAGES), rows)
    completions = list(map(Completion, texts, by_row, advantages, totals))
    groups = []
    for members in _rows_of_groups(prompts[:rows], columns.get("uid", ()), scoring.group_size):
        groups.append(Group(prompts[members[0]], tuple(completions[row] for row in members)))
    return names, tuple(groups)


def _reward_columns(columns: Columns, scoring: Scoring) -> tuple[tuple[str, ...], list[float]]:
    """The names and weights of the columns that add up to the reward.

    Tables also hold numbers that are no reward, such as TRL's `log_extra` columns.
    """
    numeric = [name for name in columns if name not in _NOT_REWARDS and _is_numeric(columns[name])]
    functions = [name for name in numeric if name in scoring.functions]
    total = next((name for name in _TOTALS if name in numeric and name not in functions), None)
    # Tables with advantages have a column for each function, and none for the total.
    if total and not columns.keys() & _ADVANTAGES:
        return (total, *functions), [1.0] + [0.0] * len(functions)
    if 0 < len(scoring.weights) <= len(numeric):
        # The functions come first, in the order of their weights.
        return tuple(numeric[: len(scoring.weights)]), list(scoring.weights)
    names = functions or numeric
    return tuple(names), [1.0] * len(names)


def _is_numeric(column: Sequence[Any]) -> bool:
    if not isinstance(column, list):
        return False
    return all(value is None or isinstance(value, (int, float)) for value in column)


def _rows_of_groups(prompts: list[str], ids: Sequence[Any], group_size: int) -> Iterator[list[int]]:
    """A group's rows need not be adjacent, and a batch can draw one prompt twice."""
    rows_by_prompt: dict[tuple[str, str], list[int]] = {}
    for row, prompt in enumerate(prompts):
        prompt_id = _prompt_id(ids[row]) if row < len(ids) else ""
        rows_by_prompt.setdefault((prompt, prompt_id), []).append(row)
    for rows in rows_by_prompt.values():
        if group_size > 1 and len(rows) % group_size == 0:
            for start in range(0, len(rows), group_size):
                yield rows[start : start + group_size]
        else:
            yield rows


def _prompt_id(uid: object) -> str:
    """verl's ids read PROMPT_ROLLOUT_OUTPUT."""
    parts = str(uid).rsplit("_", 2)
    return parts[0] if len(parts) == 3 else ""


def _first(columns: Columns, names: Sequence[str]) -> Sequence[Any]:
    """The first of these columns that the table has."""
    for name in names:
        if isinstance(columns.get(name), list):
            return columns[name]
    return ()


def _numbers(values: Sequence[Any], rows: int) -> list[float | None]:
    """One for each row, with None for what is missing or not finite."""
    numbers = [n if n is not None and math.isfinite(n) else None for n in map(as_number, values)]
    return numbers[:rows] + [None] * (rows - len(numbers))


def _total(rewards: Sequence[float | None], weights: Sequence[float]) -> float | None:
    weighted = zip(rewards, weights, strict=True)
    parts = [reward * weight for reward, weight in weighted if reward is not None and weight]
    total = sum(parts)
    return total if parts and abs(total) < _MAX_TOTAL else None


def _as_reply(value: Any) -> str:
    """A completion that is one assistant message is shown without the role."""
    match value:
        case [{"role": "assistant", "content": content}]:
            return _as_text(content)
    return _as_text(value)


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "\n".join(map(_as_text, value))
    if isinstance(value, dict) and "content" in value:
        return f"{value.get('role', '')}: {_as_text(value['content'])}"
    if isinstance(value, dict) and isinstance(value.get("text"), str):
        return str(value["text"])
    return "" if value is None else str(value)

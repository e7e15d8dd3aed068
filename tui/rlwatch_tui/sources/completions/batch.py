"""One step's completions, in groups, with their rewards."""

import math
from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

from rlwatch_tui.sources.rows import as_number

Columns = Mapping[str, Sequence[Any]]

# Rewards this close are the same.
TIE = 1e-6
_PROMPTS, _TEXTS = ("prompt", "input"), ("completion", "output")
_ADVANTAGES, _TOTALS = ("advantage", "advantages"), ("score", "reward")
_NOT_REWARDS = ("step", "gen_step", "entropy", "gts", "uid", *_ADVANTAGES, *_PROMPTS, *_TEXTS)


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
        each = self.completions
        if len(each) < 2:
            return False
        advantages = [one.advantage for one in each if one.advantage is not None]
        if len(advantages) == len(each):
            return max(advantages) - min(advantages) <= TIE
        totals = [one.total for one in each if one.total is not None]
        return len(totals) == len(each) and max(totals) - min(totals) <= TIE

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
    if not rows and not all(columns.keys() & each for each in (_PROMPTS, _TEXTS)):
        raise ValueError
    names, weights = _reward_columns(columns, scoring)
    by_function = [_numbers(columns[name], rows) for name in names]
    rewards = list(zip(*by_function, strict=True)) if names else [()] * rows
    totals = [_total(each, weights) for each in rewards]
    advantages = _numbers(_first(columns, _ADVANTAGES), rows)
    completions = list(map(Completion, texts, rewards, advantages, totals))
    groups = _rows_of_groups(prompts[:rows], columns.get("uid", ()), scoring.group_size)
    return names, tuple(
        Group(prompts[group[0]], tuple(completions[row] for row in group)) for group in groups
    )


def _reward_columns(columns: Columns, scoring: Scoring) -> tuple[tuple[str, ...], list[float]]:
    """Tables also hold numbers that are no reward, such as TRL's `log_extra` columns."""
    numeric = [
        name
        for name, values in columns.items()
        if name not in _NOT_REWARDS
        and isinstance(values, list)
        and all(value is None or isinstance(value, (int, float)) for value in values)
    ]
    functions = [name for name in numeric if name in scoring.functions]
    total = next((name for name in _TOTALS if name in numeric and name not in functions), None)
    # Tables with advantages have a column for each function, and none for the total.
    if total and not columns.keys() & _ADVANTAGES:
        return (total, *functions), [1.0, *[0.0] * len(functions)]
    if 0 < len(scoring.weights) <= len(numeric):
        # The functions come first, in the order of their weights.
        return tuple(numeric[: len(scoring.weights)]), list(scoring.weights)
    return tuple(functions or numeric), [1.0] * len(functions or numeric)


def _rows_of_groups(prompts: list[str], ids: Sequence[Any], size: int) -> Iterator[list[int]]:
    """A group's rows need not be adjacent, and a batch can draw one prompt twice."""
    found: dict[tuple[str, str], list[int]] = {}
    for row, prompt in enumerate(prompts):
        # verl's ids read PROMPT_ROLLOUT_OUTPUT.
        drawn = str(ids[row]).rsplit("_", 2) if row < len(ids) else []
        found.setdefault((prompt, drawn[0] if len(drawn) == 3 else ""), []).append(row)
    for rows in found.values():
        each = size if size > 1 and len(rows) % size == 0 else len(rows)
        yield from (rows[start : start + each] for start in range(0, len(rows), each))


def _first(columns: Columns, names: Sequence[str]) -> Sequence[Any]:
    return next((columns[name] for name in names if isinstance(columns.get(name), list)), ())


def _numbers(values: Sequence[Any], rows: int) -> list[float | None]:
    numbers = [n if n is not None and math.isfinite(n) else None for n in map(as_number, values)]
    return numbers[:rows] + [None] * (rows - len(numbers))


def _total(rewards: Sequence[float | None], weights: Sequence[float]) -> float | None:
    parts = [each * w for each, w in zip(rewards, weights, strict=True) if each is not None and w]
    return sum(parts) if parts and abs(sum(parts)) < 1e100 else None


def _as_reply(value: Any) -> str:
    """A completion of one message needs no word of who speaks."""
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

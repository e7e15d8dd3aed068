"""A table of completions as columns, and the names that people give each kind of column."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from rlwatch_tui.trainers.trainer import Records

Columns = Mapping[str, Sequence[Any]]

# Each kind's names, the preferred first.
PROMPTS = ("prompt", "input", "question", "query", "problem", "messages")
TEXTS = ("completion", "output", "response", "generation", "generated_text", "model_output")
# A whole conversation, in a table with no column for the reply.
CONVERSATIONS = ("messages", "conversation")
ADVANTAGES = ("advantage", "advantages")
TOTALS = ("score", "reward", "total_reward", "rewards")
GROUPS = ("group_id", "group_idx", "group_index")
# ms-swift on Megatron counts the steps done so far: by this process in a table, and on Ray, where a
# line is one sample, by the whole run.
GENERATION_COUNTER = "gen_step"
STEPS = ("step", "global_step", "train_step", "iteration", "iter", GENERATION_COUNTER)


def is_text_column(name: str) -> bool:
    return name.strip().lower() in (*PROMPTS, *TEXTS)


def is_sample(names: Collection[str]) -> bool:
    """Whether a record with these names holds what a model wrote."""
    has = {name.lower() for name in names}
    has_reply = not has.isdisjoint(TEXTS) and not has.isdisjoint(PROMPTS)
    return has_reply or not has.isdisjoint(CONVERSATIONS)


def columns_of(records: Records) -> Columns:
    names = dict.fromkeys(name for record in records for name in record)
    return {name: [record.get(name) for record in records] for name in names}


def records_of(columns: Columns) -> Records:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def with_plain_names(columns: Columns) -> Columns:
    """A spreadsheet's `Prompt` is `prompt`. Other names, such as a function's, stay as they are."""
    known = (*PROMPTS, *TEXTS, *ADVANTAGES, *TOTALS, *GROUPS, *STEPS)
    return {
        name.lower() if name.lower() in known else name: column for name, column in columns.items()
    }


def first_of(columns: Columns, names: Sequence[str]) -> str | None:
    return next((name for name in names if isinstance(columns.get(name), list)), None)

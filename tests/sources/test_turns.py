"""A completion's turns and other fields."""

import json

import pytest

from rlwatch_tui.sources.completions.batch import Scoring, grouped
from rlwatch_tui.sources.completions.turns import ToolCall, Turn

CALL = {"type": "function", "function": {"name": "add", "arguments": {"a": 2, "b": None}}}
MESSAGES = [
    {
        "role": "assistant",
        "content": "",
        "reasoning_content": "I need\na tool.",
        "tool_calls": [CALL],
    },
    {"role": "tool", "name": "add", "content": "4"},
    {"role": "assistant", "content": [{"type": "text", "text": "It is 4."}]},
]


def only_completion(completion, **others):
    columns = {"prompt": ["2+2?"], "completion": [completion], "reward": [1]}
    _, (group,) = grouped(columns | {name: [value] for name, value in others.items()}, Scoring())
    return group.completions[0]


@pytest.mark.parametrize("encode", [dict, json.dumps])
def test_messages_become_turns_whether_stored_as_objects_or_as_json_text(encode):
    completion = only_completion([encode(message) for message in MESSAGES])
    assert completion.turns == (
        Turn("assistant", "", "I need\na tool.", (ToolCall("add", '{"a": 2}'),)),
        Turn("tool", "4", tool_name="add"),
        Turn("assistant", "It is 4."),
    )
    assert completion.model_text == 'I need\na tool.\nadd({"a": 2})\nIt is 4.'
    assert completion.text.endswith("\ntool: 4\nassistant: It is 4.")


def test_a_reply_that_is_only_thinking_or_only_a_call_is_not_blank():
    thinking = {"role": "assistant", "content": "", "reasoning_content": "Hm."}
    assert only_completion([thinking]).text == "Hm."
    assert only_completion([{"role": "assistant", "tool_calls": [CALL]}]).text == 'add({"a": 2})'


def test_plain_text_has_no_turns_even_if_it_looks_like_a_message():
    text = json.dumps({"role": "user", "content": "hi"})
    completion = only_completion(text)
    assert (completion.turns, completion.text, completion.model_text) == ((), text, text)


def test_the_other_columns_are_a_completions_fields():
    completion = only_completion("4", step=3, gts={"target": ["4"]}, tokens=7, note=None)
    assert completion.fields == (("gts", '{"target": ["4"]}'), ("tokens", 7))

"""A conversation's turns, from the messages that a trainer stored, and the same as one text."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

ASSISTANT = "assistant"
TOOL = "tool"
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")


class ToolCall(NamedTuple):
    name: str
    # As the model wrote them, or as JSON if the trainer parsed them.
    arguments: str


class Turn(NamedTuple):
    """One message. A tool's result is a turn whose role is `tool`."""

    role: str
    text: str
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    # For a tool's result, which tool it is from, if that is stored.
    tool_name: str = ""

    @property
    def whole_text(self) -> str:
        """Its reasoning, text and calls, in the order in which a model writes them."""
        calls = (f"{call.name}({call.arguments})" for call in self.tool_calls)
        return "\n".join(part for part in (self.reasoning, self.text, *calls) if part)


def turns_of(value: Any) -> tuple[Turn, ...]:
    """Empty unless the value is a message or a list of them."""
    if isinstance(value, dict):
        value = [value]
    if not isinstance(value, list):
        return ()
    messages = [_decoded(each) for each in value]
    if not all(isinstance(each, dict) and "role" in each for each in messages):
        return ()
    return tuple(_turns(messages))


def conversation_text(turns: Sequence[Turn]) -> str:
    return "\n".join(f"{turn.role}: {turn.whole_text}" for turn in turns)


def reply_text(turns: Sequence[Turn]) -> str:
    """A reply that is one message of the model's is written without the role."""
    if len(turns) == 1 and turns[0].role == ASSISTANT:
        return turns[0].whole_text
    return conversation_text(turns)


def content_text(value: Any) -> str:
    """The text of a message's content, which may be a list of typed parts."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, list):
        return "\n".join(content_text(_decoded(part)) for part in value)
    match value:
        case {"text": str(text)}:
            return text
        case {"type": str(kind)}:
            return f"[{kind}]"
    return json_text(value)


def json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _decoded(item: Any) -> Any:
    """TRL stores each item of a list as JSON text when the items differ in their keys."""
    # An older pyarrow gives such text as bytes.
    if isinstance(item, bytes):
        item = item.decode(errors="replace")
    if isinstance(item, str) and item.startswith("{"):
        try:
            return json.loads(item)
        except ValueError:
            return item
    return item


def _turns(messages: list[dict[str, Any]]) -> Iterator[Turn]:
    tool_names_by_id: dict[str, str] = {}
    for message in messages:
        calls = []
        for stored in _stored_calls(message):
            calls.append(_tool_call(stored))
            if stored.get("id"):
                tool_names_by_id[str(stored["id"])] = calls[-1].name
        role = str(message["role"])
        tool_name = ""
        if role == TOOL:
            called = tool_names_by_id.get(str(message.get("tool_call_id")), "")
            tool_name = str(message.get("name") or called)
        reasoning = next(filter(None, map(message.get, _REASONING_KEYS)), "")
        text = content_text(message.get("content"))
        yield Turn(role, text, content_text(reasoning), tuple(calls), tool_name)


def _stored_calls(message: dict[str, Any]) -> list[dict[str, Any]]:
    calls = message.get("tool_calls") or []
    if isinstance(calls, str):
        calls = json.loads(calls)
    return [_decoded(call) for call in calls]


def _tool_call(stored: dict[str, Any]) -> ToolCall:
    function = _decoded(stored.get("function")) or stored
    arguments = function.get("arguments")
    if isinstance(arguments, dict):
        # Parquet gives each call the arguments of all the others too, as nulls.
        arguments = json_text({key: each for key, each in arguments.items() if each is not None})
    return ToolCall(str(function.get("name") or ""), content_text(arguments))

"""The records of W&B's `.wandb` file: protobuf messages in the framing of a LevelDB log."""

import json
import struct
from collections.abc import Iterator
from functools import cache
from typing import Any
from zlib import crc32

from rlwatch_tui.sources.formats.messages import message_classes

MAGIC = b":W&B\xe1\xbe\x00"
BLOCK_BYTES = 32768
CHUNK = struct.Struct("<IHB")
# A chunk's kind: which part of a record it holds. A middle part is 3.
WHOLE, FIRST, LAST = 1, 2, 4

_ITEM = {"key": (1, "bytes"), "*path": (2, "bytes"), "json": (16, "bytes")}
_MESSAGES = {
    # Protobuf merges the repeats of a single message, which gives all keys and values as lists.
    "Columns": {"*keys": (1, "bytes"), "*paths": (2, "bytes"), "*values": (16, "bytes")},
    "Count": {"number": (1, "int64")},
    "History": {"items": (1, "Columns"), "calls": (2, "Count")},
    "Stats": {"time": (2, "Count"), "items": (3, "Columns")},
    "Setting": _ITEM,
    "Config": {"*items": (1, "Setting")},
    "Telemetry": {"version": (5, "bytes")},
    "Run": {
        "id": (1, "bytes"),
        "config": (4, "Config"),
        "name": (8, "bytes"),
        "start": (17, "Count"),
        "telemetry": (19, "Telemetry"),
    },
    "Output": {"stream": (1, "int32"), "time": (2, "Count"), "text": (3, "bytes")},
    "Exit": {"code": (1, "int32")},
    "Record": {
        "history": (2, "History"),
        "line": (4, "Output"),
        "config": (5, "Config"),
        "stats": (7, "Stats"),
        "output": (13, "Output"),
        "run": (17, "Run"),
        "exit": (18, "Exit"),
    },
    # A history record again, item by item, for nested keys and typed values.
    "Item": {**_ITEM, "integer": (5, "sint64"), "number": (6, "double")},
    "Items": {"*items": (1, "Item")},
    "ItemRecord": {"history": (2, "Items")},
}


class DamageError(Exception):
    pass


@cache
def record_class(name: str = "Record") -> Any:
    return message_classes(_MESSAGES)(name)


def records_in(data: bytes, offset: int) -> Iterator[tuple[bytes, int]]:
    """Each whole record in data that begins at this offset of its file, and where it ends."""
    at, record = 0 if offset else len(MAGIC), b""
    if not offset and not MAGIC.startswith(data[: len(MAGIC)]):
        raise DamageError
    while True:
        room = BLOCK_BYTES - (offset + at) % BLOCK_BYTES
        if room < CHUNK.size:
            at, room = at + room, BLOCK_BYTES
        if at + CHUNK.size > len(data):
            return
        checksum, length, kind = CHUNK.unpack_from(data, at)
        end = at + CHUNK.size + length
        if end - at > room or not WHOLE <= kind <= LAST:
            # A node that died can leave zeros where its last block was to be.
            if data[at:].strip(b"\0"):
                raise DamageError
            return
        if end > len(data):
            return
        # The checksum covers the type's byte and the payload.
        if crc32(data[at + CHUNK.size - 1 : end]) != checksum:
            raise DamageError
        payload, at = data[at + CHUNK.size : end], end
        record = payload if kind in (WHOLE, FIRST) else record + payload
        if kind in (WHOLE, LAST):
            yield record, end


def text_of(raw: bytes) -> str:
    return raw.decode(errors="replace")


def value_of(item: Any) -> object:
    try:
        return json.loads(item.json)
    except (ValueError, RecursionError):
        return None


def settings_in(config: Any) -> dict[str, object]:
    named = ((text_of(item.key or b".".join(item.path)), item) for item in config.items)
    return {name: value_of(item) for name, item in named if not name.startswith("_wandb")}


def itemised_history(record: bytes) -> dict[str, object]:
    items = record_class("ItemRecord").FromString(record).history.items
    fields: dict[str, object] = {}
    for item in items:
        typed = (getattr(item, name) for name in ("number", "integer") if item.HasField(name))
        fields[text_of(item.key or b"/".join(item.path))] = (
            next(typed, None) if not item.json else value_of(item)
        )
    # A table or an image is described by numbers too, such as its size.
    media = tuple(key.removesuffix("_type") for key in fields if key.endswith("/_type"))
    return {
        key: value
        for key, value in fields.items()
        if not (key.startswith(media) or isinstance(value, str))
        if not (isinstance(value, dict) and "_type" in value)
    }

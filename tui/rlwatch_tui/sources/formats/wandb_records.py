"""The records of W&B's `.wandb` file: protobuf messages in the framing of a LevelDB log."""

import json
import struct
from collections.abc import Iterator
from functools import cache
from typing import Any
from zlib import crc32

from rlwatch_tui.sources.formats.labels import LABEL_COLUMNS
from rlwatch_tui.sources.formats.protobuf_messages import message_classes

MAGIC = b":W&B\xe1\xbe\x00"
_BLOCK_BYTES = 32768
# A chunk begins with its checksum, its length and its kind.
_CHUNK_HEADER = struct.Struct("<IHB")
# A chunk's kind: which part of a record it holds. A middle part is 3.
_WHOLE = 1
_FIRST = 2
_LAST = 4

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
    """The bytes are not a valid sequence of chunks."""


@cache
def record_class(name: str = "Record") -> Any:
    return message_classes(_MESSAGES)(name)


def records_in(data: bytes, offset: int) -> Iterator[tuple[bytes, int]]:
    """Each whole record in data that begins at this offset of its file, and where it ends."""
    position = 0
    if not offset:
        if not MAGIC.startswith(data[: len(MAGIC)]):
            raise DamageError
        position = len(MAGIC)
    record = b""
    while True:
        room = _BLOCK_BYTES - (offset + position) % _BLOCK_BYTES
        if room < _CHUNK_HEADER.size:
            # The rest of the block is padding.
            position += room
            room = _BLOCK_BYTES
        start = position + _CHUNK_HEADER.size
        if start > len(data):
            return
        checksum, length, kind = _CHUNK_HEADER.unpack_from(data, position)
        end = start + length
        if end - position > room or not _WHOLE <= kind <= _LAST:
            # A node that died can leave zeros where its last block was to be.
            if data[position:].strip(b"\0"):
                raise DamageError
            return
        if end > len(data):
            return
        # The checksum covers the kind's byte and the payload.
        if crc32(data[start - 1 : end]) != checksum:
            raise DamageError
        if kind in (_WHOLE, _FIRST):
            record = data[start:end]
        else:
            record += data[start:end]
        position = end
        if kind in (_WHOLE, _LAST):
            yield record, end


def text_of(raw: bytes) -> str:
    return raw.decode(errors="replace")


def settings_in(config: Any) -> dict[str, object]:
    settings = {}
    for item in config.items:
        name = text_of(item.key or b".".join(item.path))
        if not name.startswith("_wandb"):
            settings[name] = _json_value(item)
    return settings


def itemised_history(record: bytes) -> dict[str, object]:
    """A history record's fields, without media and free text. Slow, but it takes any record."""
    items = record_class("ItemRecord").FromString(record).history.items
    fields = {text_of(item.key or b"/".join(item.path)): _history_value(item) for item in items}
    # A table or an image is described by numbers too, such as its size.
    media_prefixes = tuple(key.removesuffix("_type") for key in fields if key.endswith("/_type"))
    kept = {}
    for key, value in fields.items():
        is_media = key.startswith(media_prefixes) or (isinstance(value, dict) and "_type" in value)
        if not is_media and (key in LABEL_COLUMNS or not isinstance(value, str)):
            kept[key] = value
    return kept


def _history_value(item: Any) -> object:
    if item.json:
        return _json_value(item)
    if item.HasField("number"):
        return item.number
    if item.HasField("integer"):
        return item.integer
    return None


def _json_value(item: Any) -> object:
    try:
        return json.loads(item.json)
    except (ValueError, RecursionError):
        return None

"""The records of a TensorBoard event file, with protobuf alone: TensorBoard is 130 MB."""

import struct
from functools import cache, lru_cache
from typing import Any

from rlwatch_tui.sources.formats.messages import message_classes

HEADER = struct.Struct("<QI")
CHECKSUM_BYTES = 4

# The fields that we read, by the numbers that TensorFlow's event, summary and tensor messages
# give them.
_MESSAGES = {
    "Tensor": {
        "dtype": (1, "int32"),
        "content": (4, "bytes"),
        "*floats": (5, "float"),
        "*doubles": (6, "double"),
        "*ints": (7, "int32"),
        "*texts": (8, "bytes"),
        "*longs": (10, "int64"),
        "*halves": (13, "int32"),
    },
    "Value": {"tag": (1, "bytes"), "simple": (2, "float"), "tensor": (8, "Tensor")},
    "Summary": {"*values": (1, "Value")},
    "Event": {"wall_time": (1, "double"), "step": (2, "int64"), "summary": (5, "Summary")},
}
_BFLOAT16, _HALF = 14, 19
_PACKINGS = {1: "<f", 2: "<d", 3: "<i", 9: "<q", _HALF: "<e"}


@lru_cache(maxsize=4096)
def is_header(length: int, checksum: int) -> bool:
    """Whether a record's length matches its masked CRC-32C."""
    crc = 0xFFFFFFFF
    for byte in length.to_bytes(8, "little"):
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return checksum == ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


@cache
def event_class() -> Any:
    return message_classes(_MESSAGES)("Event")


def tensor_scalar(tensor: Any) -> float | None:
    """The number in a tensor that holds exactly one."""
    listed = [*tensor.floats, *tensor.doubles, *tensor.ints, *tensor.longs]
    if listed:
        return float(listed[0]) if len(listed) == 1 else None
    content = tensor.content or b"".join(struct.pack("<H", h & 0xFFFF) for h in tensor.halves)
    packing = _PACKINGS.get(tensor.dtype)
    if tensor.dtype == _BFLOAT16:
        content, packing = b"\0\0" + content, "<f"
    if packing and len(content) == struct.calcsize(packing):
        return float(struct.unpack(packing, content)[0])
    return None

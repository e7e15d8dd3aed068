"""Decoding the records of a TensorBoard event file, without TensorBoard, which is 130 MB.

Each scalar is a record of its own, which protobuf can decode. But a step's records differ from the
last step's only in their time, step, value and checksum. So in a long file, one regular expression
finds how far that holds, and one `struct` unpacks it all, some twenty times faster.
"""

import re
import struct
from array import array
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from rlwatch_tui.sources.formats.protobuf_messages import message_classes
from rlwatch_tui.text.patterns import pattern

# A record begins with its length and the length's checksum, and ends with the data's checksum.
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
# The `struct` format of a number, by TensorFlow's code for its type.
_PACKINGS = {1: "<f", 2: "<d", 3: "<i", 9: "<q", 19: "<e"}
_BFLOAT16 = 14
_CRC32C_POLYNOMIAL = 0x82F63B78
# A record as writers lay it out: its length and checksum, the time, the step as a varint, then a
# summary that ends in one float, and the data's checksum.
_SCALAR = pattern(rb"(.{12}\x09).{8}\x10([\x80-\xff]{0,6}[\x00-\x7f])(\x2a.*\x15).{8}", re.DOTALL)
_MAX_RECORDS_IN_LAYOUT = 1000


@lru_cache(maxsize=4096)
def is_header(length: int, checksum: int) -> bool:
    """Whether a record's length matches its masked CRC-32C."""
    crc = 0xFFFFFFFF
    for byte in length.to_bytes(8, "little"):
        crc ^= byte
        for _ in range(8):
            is_odd = crc & 1
            crc >>= 1
            if is_odd:
                crc ^= _CRC32C_POLYNOMIAL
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
    content = tensor.content or b"".join(struct.pack("<H", half & 0xFFFF) for half in tensor.halves)
    packing = _PACKINGS.get(tensor.dtype)
    if tensor.dtype == _BFLOAT16:
        # A bfloat16 is the upper half of a float32.
        content = b"\0\0" + content
        packing = "<f"
    if packing and len(content) == struct.calcsize(packing):
        return float(struct.unpack(packing, content)[0])
    return None


class DecodedSteps(NamedTuple):
    # Where they end in the data.
    end: int
    steps: "array[int]"
    times: "array[float]"
    columns: "list[array[float]]"


class StepLayout(NamedTuple):
    """How the records of one step lie in the file."""

    expression: re.Pattern[bytes]
    packing: struct.Struct

    def decode(self, data: bytes, start: int) -> DecodedSteps | None:
        """The steps from `start` on that have this layout."""
        match = self.expression.match(data, start)
        if not match:
            return None
        rows = self.packing.iter_unpack(memoryview(data)[start : match.end()])
        times, varints, *columns = zip(*rows, strict=True)
        return DecodedSteps(
            match.end(),
            steps=array("q", map(_decode_varint, varints)),
            times=array("d", times),
            columns=[array("d", column) for column in columns],
        )


# What stays the same in a scalar's record from step to step: the bytes before its time, the
# width of its step, and the bytes between the step and the value.
_RecordShape = tuple[bytes, int, bytes]


def layout_of(records: Sequence[bytes]) -> StepLayout | None:
    """The layout of a step's records, if each of them holds one plain scalar."""
    if not records or len(records) > _MAX_RECORDS_IN_LAYOUT:
        return None
    shapes = []
    for record in records:
        match = _SCALAR.fullmatch(record)
        if not match:
            return None
        shapes.append((match[1], len(match[2]), match[3]))
    return _compile_layout(tuple(shapes))


@lru_cache(maxsize=16)
def _compile_layout(shapes: tuple[_RecordShape, ...]) -> StepLayout:
    expression = b""
    packing = "<"
    for index, (head, step_width, middle) in enumerate(shapes):
        if index == 0:
            # The first record gives the time and the step.
            step = rb"(?P<step>[\x80-\xff]{%d}[\x00-\x7f])" % (step_width - 1)
            packing += f"{len(head)}xdx{step_width}s"
        else:
            step = rb"(?P=step)"
            packing += f"{len(head) + 9 + step_width}x"
        expression += re.escape(head) + rb".{8}\x10" + step + re.escape(middle) + b".{8}"
        packing += f"{len(middle)}xf4x"
    return StepLayout(re.compile(b"(?:%b)+" % expression, re.DOTALL), struct.Struct(packing))


def _decode_varint(varint: bytes) -> int:
    number = 0
    for byte in reversed(varint):
        number = number << 7 | byte & 0x7F
    return number

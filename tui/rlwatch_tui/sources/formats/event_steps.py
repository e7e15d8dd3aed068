"""Decoding many steps of an event file at once.

Each scalar is a record of its own, and a step's records differ from the last step's only in
their time, step, value and checksum. So one regular expression finds how far that holds, and one
`struct` unpacks it all, some twenty times faster than protobuf does one record at a time.
"""

import re
import struct
from array import array
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from rlwatch_tui.text.patterns import pattern

# A record as writers lay it out: its length and checksum, the time, the step as a varint, then a
# summary that ends in one float, and the data's checksum.
_SCALAR = pattern(rb"(.{12}\x09).{8}\x10([\x80-\xff]{0,6}[\x00-\x7f])(\x2a.*\x15).{8}", re.DOTALL)
_MOST_RECORDS = 1000


class Steps(NamedTuple):
    end: int
    steps: "array[int]"
    times: "array[float]"
    columns: "list[array[float]]"


class StepLayout(NamedTuple):
    expression: re.Pattern[bytes]
    packing: struct.Struct

    def decode(self, data: bytes, start: int) -> Steps | None:
        """The steps from `start` on that have this layout."""
        match = self.expression.match(data, start)
        if not match:
            return None
        rows = self.packing.iter_unpack(memoryview(data)[start : match.end()])
        times, varints, *columns = zip(*rows, strict=True)
        steps = array("q", map(_number, varints))
        return Steps(match.end(), steps, array("d", times), [array("d", each) for each in columns])


def shape_of(records: Sequence[bytes]) -> tuple[tuple[bytes, int, bytes], ...] | None:
    """What stays the same in a step's records, each of which holds one plain scalar."""
    matches = [_SCALAR.fullmatch(record) for record in records[:_MOST_RECORDS]]
    shape = tuple((match[1], len(match[2]), match[3]) for match in matches if match)
    return shape if len(shape) == len(records) else None


@lru_cache(maxsize=16)
def layout_of(shape: tuple[tuple[bytes, int, bytes], ...]) -> StepLayout:
    expression, packing = b"", "<"
    for index, (head, width, middle) in enumerate(shape):
        step = rb"(?P=step)" if index else rb"(?P<step>[\x80-\xff]{%d}[\x00-\x7f])" % (width - 1)
        expression += re.escape(head) + rb".{8}\x10" + step + re.escape(middle) + b".{8}"
        opening = f"{len(head) + 9 + width}x" if index else f"{len(head)}xdx{width}s"
        packing += f"{opening}{len(middle)}xf4x"
    return StepLayout(re.compile(b"(?:%b)+" % expression, re.DOTALL), struct.Struct(packing))


def _number(varint: bytes) -> int:
    number = 0
    for byte in reversed(varint):
        number = number << 7 | byte & 0x7F
    return number

"""TensorBoard event files."""

import json
import math
from typing import Any

from rlwatch_tui.sources.formats.event_records import (
    CHECKSUM_BYTES,
    HEADER,
    event_class,
    is_header,
    tensor_scalar,
)
from rlwatch_tui.sources.formats.format import Exactness, Format
from rlwatch_tui.sources.formats.growing import GrowingSource
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.sources.rows import as_step
from rlwatch_tui.trainers.keys import state_name

_SETTINGS_TAG = b"args/text_summary"


class EventSource(GrowingSource):
    format = Format(
        "events",
        Exactness.FLOAT32,
        trainer_file_names=r".*tfevents.*",
        delay=1,
        is_binary=True,
        has_clock=True,
        has_settings=True,
        file_per_attempt=True,
    )
    search_bytes = 1 << 40

    @staticmethod
    def recognises(head: bytes) -> bool:
        return len(head) >= HEADER.size and is_header(*HEADER.unpack_from(head))

    def restart(self) -> None:
        self._names: dict[bytes, str] = {}

    @property
    def row_marker(self) -> bytes:
        # A tag as it is encoded, after its length, so that a longer tag does not count too.
        tag = next((tag for tag in self._names if len(tag) < 128), None)
        return bytes([10, len(tag)]) + tag if tag else b""

    def consume(self, data: bytes, at_end: bool) -> int:
        parse, used = event_class().FromString, 0
        # Each scalar is an event of its own; those of one step are gathered into a row.
        step, wall_time = 0, 0.0
        row: dict[str, float] = {}
        while used + HEADER.size <= len(data):
            length, checksum = HEADER.unpack_from(data, used)
            start = used + HEADER.size
            try:
                if not is_header(length, checksum):
                    raise ValueError
                if start + length + CHECKSUM_BYTES > len(data):
                    break
                event = parse(data[start : start + length])
            except Exception:
                self._add_row(step, row, wall_time)
                where = f"after step {self.store.last_step:,}" if self.store else "at its start"
                raise BadInputError(f"the event file is damaged {where}") from None
            used = start + length + CHECKSUM_BYTES
            if scalars := self._scalars(event):
                if event.step != step:
                    self._add_row(step, row, wall_time)
                    step, row = event.step, {}
                row.update(scalars)
                wall_time = event.wall_time
        self._add_row(step, row, wall_time)
        return used

    def _add_row(self, step: int, row: dict[str, float], wall_time: float) -> None:
        if as_step(step) is not None:
            self.add(step, row, wall_time if math.isfinite(wall_time) else None)

    def _scalars(self, event: Any) -> dict[str, float]:
        scalars = {}
        for value in event.summary.values:
            tag = value.tag
            number = value.simple if value.HasField("simple") else tensor_scalar(value.tensor)
            if number is not None:
                if tag not in self._names:
                    self._names[tag] = state_name(tag.decode(errors="replace"))
                scalars[self._names[tag]] = number
            elif tag == _SETTINGS_TAG and value.tensor.texts:
                self._note_settings(value.tensor.texts[0])
                self.note_start(event.wall_time)
        scalars.pop("step", None)
        return scalars

    def _note_settings(self, text: bytes) -> None:
        try:
            settings = json.loads(text)
        except (ValueError, RecursionError):
            return
        if isinstance(settings, dict):
            self.facts.note_settings(settings)

"""TensorBoard event files."""

import math
from operator import lt
from typing import Any

from rlwatch_tui.sources.formats.event_records import (
    CHECKSUM_BYTES,
    HEADER,
    event_class,
    is_header,
    tensor_scalar,
)
from rlwatch_tui.sources.formats.event_steps import StepLayout, layout_of, shape_of
from rlwatch_tui.sources.formats.format import Exactness, Format
from rlwatch_tui.sources.formats.growing import GrowingSource
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.sources.rows import as_step, json_object
from rlwatch_tui.trainers.registry import TRAINERS
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.spelling import state_name

_SETTINGS_TAG = b"args/text_summary"
# With less than this left to read, working out a layout costs more than it saves.
_LEAST_BULK_BYTES = 32 * 1024
# By the reward key of a trainer that has several counters, the sections that go by the others.
_OTHER_SECTIONS = {
    key: tuple(f"{counter.partition('/')[0]}/".encode() for counter in trainer.other_counters)
    for trainer in TRAINERS
    if trainer.other_counters
    for key in trainer.keys[Role.REWARD][:1]
}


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
        # The keys that go by some other counter than the run's, and the latest of the run's steps.
        self._miscounted: set[str] = set()
        self._other_sections: tuple[bytes, ...] = ()
        self._own_step = 0
        self._last_keys: list[str] = []
        self._layout: tuple[StepLayout, list[str]] | None = None

    @property
    def row_marker(self) -> bytes:
        # A tag as it is encoded, after its length, so that a longer tag does not count too.
        tag = next((tag for tag in self._names if len(tag) < 128), None)
        return bytes([10, len(tag)]) + tag if tag else b""

    def consume(self, data: bytes, at_end: bool) -> int:
        used = 0
        while (end := self._take_many_steps(data, used) or self._take_step(data, used)) > used:
            used = end
        return used

    def _take_many_steps(self, data: bytes, start: int) -> int:
        layout, keys = self._layout or (None, [])
        found = layout.decode(data, start) if layout else None
        if not found:
            return 0
        steps, last = found.steps, self.store.last_step or 0
        if last < steps[0] and all(map(lt, steps, steps[1:])) and math.isfinite(sum(found.times)):
            self.store.add_columns(steps, dict(zip(keys, found.columns, strict=True)))
            self.times.cut(steps[0])
            self.times.extend(steps, found.times)
            self.written_at, self.starting = self.modified, False
        else:
            for step, time, *values in zip(steps, found.times, *found.columns, strict=True):
                self._add_row(step, dict(zip(keys, values, strict=True)), time)
        return found.end

    def _take_step(self, data: bytes, used: int) -> int:
        """Each scalar is an event of its own; those of one step are gathered into a row."""
        parse, step, wall_time = event_class().FromString, 0, 0.0
        row: dict[str, float] = {}
        records: list[bytes] = []
        while used + HEADER.size <= len(data):
            length, checksum = HEADER.unpack_from(data, used)
            end = used + HEADER.size + length + CHECKSUM_BYTES
            try:
                if not is_header(length, checksum):
                    raise ValueError
                if end > len(data):
                    break
                event = parse(data[used + HEADER.size : end - CHECKSUM_BYTES])
            except Exception:
                self._add_row(step, row, wall_time)
                raise BadInputError(f"the event file is damaged {self.place}") from None
            if row and event.step != step:
                if len(data) - used > _LEAST_BULK_BYTES:
                    self._learn_layout(list(row), records)
                break
            if scalars := self._scalars(event):
                if row and self._is_miscounted(row) != self._is_miscounted(scalars):
                    break
                row.update(scalars)
                step, wall_time = event.step, event.wall_time
            records.append(data[used:end])
            used = end
        self._add_row(step, row, wall_time)
        return used

    def _learn_layout(self, keys: list[str], records: list[bytes]) -> None:
        is_usual, self._last_keys = keys == self._last_keys, keys
        is_plain = is_usual and len(keys) == len(records) and not self._miscounted
        if is_plain and (shape := shape_of(records)):
            self._layout = (layout_of(shape), keys)

    def _add_row(self, step: int, row: dict[str, float], wall_time: float) -> None:
        if self._is_miscounted(row):
            step = self._own_step
        if row and as_step(step) is not None:
            self._own_step = step
            self.add(step, row, wall_time if math.isfinite(wall_time) else None)

    def _is_miscounted(self, row: dict[str, float]) -> bool:
        return bool(self._miscounted) and not self._miscounted.isdisjoint(row)

    def _note_tag(self, tag: bytes) -> None:
        """slime logs `train/…` by optimizer step and the rest by rollout, in the same file."""
        self._names[tag] = state_name(tag.decode(errors="replace"))
        self._other_sections += _OTHER_SECTIONS.get(self._names[tag], ())
        if self._other_sections:
            names = self._names.items()
            self._miscounted = {key for each, key in names if each.startswith(self._other_sections)}

    def _scalars(self, event: Any) -> dict[str, float]:
        scalars = {}
        for value in event.summary.values:
            tag = value.tag
            number = value.simple if value.HasField("simple") else tensor_scalar(value.tensor)
            if number is not None:
                if tag not in self._names:
                    self._note_tag(tag)
                scalars[self._names[tag]] = number
            elif tag == _SETTINGS_TAG and value.tensor.texts:
                if (settings := json_object(value.tensor.texts[0])) is not None:
                    self.facts.note_settings(settings)
                self.note_start(event.wall_time)
        scalars.pop("step", None)
        return scalars

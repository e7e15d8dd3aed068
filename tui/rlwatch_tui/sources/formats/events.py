"""TensorBoard event files."""

import math
from typing import Any

from rlwatch_tui.sources.formats.event_records import (
    CHECKSUM_BYTES,
    HEADER,
    StepLayout,
    event_class,
    is_header,
    layout_of,
    tensor_scalar,
)
from rlwatch_tui.sources.formats.format import Exactness, Format
from rlwatch_tui.sources.formats.growing import GrowingSource
from rlwatch_tui.sources.formats.inner_steps import InnerSteps
from rlwatch_tui.sources.left_out import BEFORE_FRESH_START, NO_STEP
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.sources.rows import as_step, json_object
from rlwatch_tui.sources.set_names import SetNames
from rlwatch_tui.trainers.keys import EPOCH_KEY, is_training
from rlwatch_tui.trainers.registry import TRAINERS
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.spelling import state_name

_SETTINGS_TAG = b"args/text_summary"
# With less than this left to read, working out a layout costs more than it saves.
_MIN_BULK_BYTES = 32 * 1024


def _other_sections_by_reward_key() -> dict[str, tuple[bytes, ...]]:
    """slime logs `train/…` by optimizer step and the rest by rollout, in the same file.

    A trainer that does so is recognised by its reward key. The values are the sections of its
    tags that do not go by the run's step.
    """
    sections = {}
    for trainer in TRAINERS:
        if trainer.other_counters:
            reward_key = trainer.keys[Role.REWARD][0]
            names = [counter.partition("/")[0] for counter in trainer.other_counters]
            sections[reward_key] = tuple(f"{name}/".encode() for name in names)
    return sections


_OTHER_SECTIONS = _other_sections_by_reward_key()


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
        self._keys_by_tag: dict[bytes, str] = {}
        # The sections and the keys that go by some other counter than the run's step.
        self._other_sections: tuple[bytes, ...] = ()
        self._other_counter_keys: set[str] = set()
        # The latest of the run's steps, at which those keys are stored.
        self._run_step = 0
        self._inner_steps = InnerSteps()
        self._set_names = SetNames()
        # The first row of a file that was replaced takes the place of the rows held.
        self._has_training_row = False
        self._previous_keys: list[str] = []
        # The layout for decoding many steps at once, and the key of each of its records.
        self._layout: StepLayout | None = None
        self._layout_keys: list[str] = []

    @property
    def row_marker(self) -> bytes:
        # A tag as it is encoded, after its length, so that a longer tag does not count too.
        tag = next((tag for tag in self._keys_by_tag if len(tag) < 128), None)
        if not tag:
            return b""
        return bytes([10, len(tag)]) + tag

    def consume(self, data: bytes, at_end: bool) -> int:
        used = 0
        while True:
            end = self._take_many_steps(data, used) or self._take_step(data, used, at_end)
            if end == used:
                return used
            used = end

    def _take_many_steps(self, data: bytes, start: int) -> int | None:
        """Take the steps that have the known layout. Returns where they end, if there are any."""
        if self._layout is None:
            return None
        decoded = self._layout.decode(data, start)
        if decoded is None:
            return None
        steps = decoded.steps
        keys = self._layout_keys
        goes_on = steps[0] > 0 and self.store.is_continued_by(steps)
        if goes_on and not self._inner_steps.offset and math.isfinite(sum(decoded.times)):
            columns = dict(zip(keys, decoded.columns, strict=True))
            self.store.add_columns(steps, columns)
            self._place(steps[-1], {key: values[-1] for key, values in columns.items()})
            self.times.cut(steps[0])
            self.times.extend(steps, decoded.times)
            self.written_at = self.modified
            self.starting = False
        else:
            for step, time, *values in zip(steps, decoded.times, *decoded.columns, strict=True):
                self._add_row(step, dict(zip(keys, values, strict=True)), time)
        return decoded.end

    def _take_step(self, data: bytes, start: int, at_end: bool) -> int:
        """Gather the events of one step into a row. Returns where they end."""
        used = start
        parse = event_class().FromString
        step = 0
        wall_time = 0.0
        row: dict[str, float] = {}
        records: list[bytes] = []
        is_whole = False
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
                if len(data) - used > _MIN_BULK_BYTES:
                    self._learn_layout(list(row), records)
                is_whole = True
                break
            if scalars := self._scalars(event):
                is_whole = bool(row) and not self._share_a_row(row, scalars)
                if is_whole:
                    break
                row.update(scalars)
                step = event.step
                wall_time = event.wall_time
            records.append(data[used:end])
            used = end
        if start and not (is_whole or at_end):
            # The rest of the row is in the next piece.
            return start
        self._add_row(step, row, wall_time)
        return used

    def _share_a_row(self, row: dict[str, float], scalars: dict[str, float]) -> bool:
        has_same_counter = self._has_other_counter(row) == self._has_other_counter(scalars)
        return has_same_counter and row.keys().isdisjoint(scalars)

    def _learn_layout(self, keys: list[str], records: list[bytes]) -> None:
        """Once two steps in a row have the same keys, the next ones probably have too."""
        is_repeated = keys == self._previous_keys
        self._previous_keys = keys
        if not is_repeated or len(keys) != len(records) or self._other_counter_keys:
            return
        if layout := layout_of(records):
            self._layout = layout
            self._layout_keys = keys

    def _add_row(self, step: int, row: dict[str, float], wall_time: float) -> None:
        if not row:
            return
        if as_step(step) is None:
            self.leave_out(NO_STEP)
            return
        row = self._set_names.apply(row)
        step = self._run_step if self._has_other_counter(row) else self._place(step, row)
        self._run_step = step
        if self._has_training_row:
            dropped_before = self.store.rows_before_fresh_start
            self.store.add_or_average(step, row)
            self.leave_out(BEFORE_FRESH_START, self.store.rows_before_fresh_start - dropped_before)
        else:
            self.store.add(step, row)
            self._has_training_row = any(map(is_training, row))
        self.note_row(step, wall_time if math.isfinite(wall_time) else None)

    def _place(self, step: int, row: dict[str, float]) -> int:
        if EPOCH_KEY in row and any(map(is_training, row)):
            return self._inner_steps.place(step, row, "", {})
        return step + self._inner_steps.offset

    def _has_other_counter(self, row: dict[str, float]) -> bool:
        return bool(self._other_counter_keys) and not self._other_counter_keys.isdisjoint(row)

    def _note_tag(self, tag: bytes) -> None:
        new_key = state_name(tag.decode(errors="replace"))
        self._keys_by_tag[tag] = new_key
        self._other_sections += _OTHER_SECTIONS.get(new_key, ())
        if self._other_sections:
            self._other_counter_keys = {
                key
                for known_tag, key in self._keys_by_tag.items()
                if known_tag.startswith(self._other_sections)
            }

    def _scalars(self, event: Any) -> dict[str, float]:
        scalars = {}
        for value in event.summary.values:
            tag = value.tag
            number = value.simple if value.HasField("simple") else tensor_scalar(value.tensor)
            if number is not None:
                if tag not in self._keys_by_tag:
                    self._note_tag(tag)
                scalars[self._keys_by_tag[tag]] = number
            elif tag == _SETTINGS_TAG and value.tensor.texts:
                settings = json_object(value.tensor.texts[0])
                if settings is not None:
                    self.facts.note_settings(settings)
                self.note_start(event.wall_time)
        scalars.pop("step", None)
        return scalars

"""JSON Lines: ms-swift's, verl's, LLaMA-Factory's, our callback's, or anyone's own rows."""

import math
from typing import Any

from rlwatch_tui.sources.facts import Facts
from rlwatch_tui.sources.formats.format import Exactness, Format
from rlwatch_tui.sources.formats.labels import labelled_record
from rlwatch_tui.sources.formats.records import to_record
from rlwatch_tui.sources.formats.text_table import TextTableSource
from rlwatch_tui.sources.left_out import INVALID_JSON
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.sources.rows import as_number, as_step, json_object
from rlwatch_tui.trainers.keys import NULL_IS_NAN

# The newest version of the callback's format that this reader knows.
_CALLBACK_FORMAT = 1
_LINES_TRIED = 5
_OPENING_BYTES = 4096
# What a file becomes once it shows one of the callback's events.
_CALLBACK = Format("callback", Exactness.FULL, has_clock=True, has_settings=True)


def _parse(line: bytes) -> dict[str, Any] | None:
    return json_object(line.decode("utf-8-sig", errors="replace"))


class JsonLinesSource(TextTableSource):
    format = Format(
        "jsonl",
        Exactness.UNKNOWN,
        file_names=r".+\.(?:jsonl?|ndjson)",
        trainer_file_names=r"rlwatch\.jsonl|logging\.jsonl",
        collection_names=r".+\.(?:jsonl?|ndjson)",
        delay=2,
        is_general=True,
    )
    why_empty = "JSON of another shape, with no log_history and no rows of a step and numbers"

    @staticmethod
    def recognises(head: bytes) -> bool:
        lines = [line for line in head.splitlines() if line.strip()][:_LINES_TRIED]
        if not lines or lines[0].lstrip(b"\xef\xbb\xbf \t").startswith(b"["):
            return False
        # A state file can be one line of many megabytes, which is not worth parsing twice.
        if b'"log_history"' in lines[0][:_OPENING_BYTES]:
            return False
        first = _parse(lines[0])
        if first is not None:
            return "log_history" not in first
        # A title or a cut line may come first, but an indented row belongs to a larger document.
        if b'"log_history"' in lines[0]:
            return False
        return any(_is_row(line) for line in lines[1:] if line.startswith(b"{"))

    def consume(self, data: bytes, at_end: bool) -> int:
        lines = data.splitlines(keepends=True)
        unterminated = b""
        if not lines[-1].endswith((b"\n", b"\r")):
            unterminated = lines.pop()
        start = 0
        for line in lines:
            self.line_number += 1
            if line.strip(b" \t\r\n\0"):
                self.read_line(line, start)
            start += len(line)
        if at_end and unterminated.rstrip().endswith(b"}") and _parse(unterminated) is not None:
            self.read_line(unterminated, start)
            return len(data)
        return len(data) - len(unterminated)

    def take_line(self, line: bytes) -> None:
        fields = _parse(line.lstrip(b"\0"))
        if fields is None:
            self.leave_out(INVALID_JSON, line=self.line, may_be_latest=line.startswith(b"{"))
        elif "rlwatch" in fields:
            self._take_event(fields)
        # ms-swift ends with a copy of the whole history.
        elif "log_history" not in fields and self.is_wanted(fields):
            data = fields.get("data")
            if isinstance(data, dict):
                _restore_nans(data)
            self.take(labelled_record(fields))

    def _take_event(self, fields: dict[str, Any]) -> None:
        """The callback writes an event when training starts, is stopped, and ends."""
        version = fields["rlwatch"]
        if not isinstance(version, int) or version > _CALLBACK_FORMAT:
            raise BadInputError(f"written in format {version} by a newer LiveLog; upgrade rlwatch")
        self.format = _CALLBACK
        self.has_clock = True
        self.written_at = self.modified
        event = fields.get("event")
        step = as_step(fields.get("step"))
        if event == "start" and step is not None:
            self._start_attempt(step, fields)
        elif event == "stop":
            self.facts.stopped_at = step
        elif event == "end":
            self.facts.finished = True
            self.facts.step = step

    def _start_attempt(self, step: int, fields: dict[str, Any]) -> None:
        """`step` is that of the checkpoint that the attempt resumes from, or 0."""
        self.go_back(step + 1 if step else 0)
        self.note_start(as_number(fields.get("time")))
        self._keep_earlier_settings(resumed_at=step + 1)
        self.facts = Facts(step=step or None)
        if isinstance(fields.get("stoppable"), str):
            self.facts.attempt = fields["stoppable"]
        if isinstance(fields.get("settings"), dict):
            self.facts.note_settings(fields["settings"])

    def _keep_earlier_settings(self, resumed_at: int) -> None:
        """Record the settings that held just before a resume, and forget resumes that it undoes."""
        resumes = self.settings_before.items()
        undone = [settings for step, settings in resumes if step >= resumed_at]
        self.settings_before = {step: settings for step, settings in resumes if step < resumed_at}
        if resumed_at > 1 and self.store:
            self.settings_before[resumed_at] = undone[0] if undone else self.facts.settings


def _is_row(line: bytes) -> bool:
    fields = _parse(line)
    return fields is not None and to_record(fields).step is not None


def _restore_nans(data: dict[str, Any]) -> None:
    """verl's JSON writer puts null in place of NaN."""
    for key in NULL_IS_NAN:
        if key in data and data[key] is None:
            data[key] = math.nan

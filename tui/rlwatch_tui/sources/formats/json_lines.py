"""JSON Lines: ms-swift's, verl's, LLaMA-Factory's, our callback's, or anyone's own rows."""

import math
from typing import Any

from rlwatch_tui.sources.facts import Facts
from rlwatch_tui.sources.formats.format import Exactness, Format
from rlwatch_tui.sources.formats.records import interpret
from rlwatch_tui.sources.formats.tabular import TabularSource
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.sources.rows import as_number, as_step, json_object
from rlwatch_tui.trainers.keys import NULL_IS_NAN

# The newest version of the callback's format that this reader knows.
_CALLBACK_FORMAT = 1
_LINES_TRIED = 5
_OPENING_BYTES = 4096
# What a file becomes once it shows one of the callback's marks.
_CALLBACK = Format("callback", Exactness.FULL, has_clock=True, has_settings=True)


def _parse(line: bytes) -> dict[str, Any] | None:
    return json_object(line.decode("utf-8-sig", errors="replace"))


class JsonLinesSource(TabularSource):
    format = Format(
        "jsonl",
        Exactness.UNKNOWN,
        file_names=r".+\.(?:jsonl?|ndjson)",
        trainer_file_names=r"rlwatch\.jsonl|logging\.jsonl",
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
        # A title or a torn line may come first, but an indented row belongs to a larger document.
        later = (_parse(line) for line in lines[1:] if line.startswith(b"{"))
        return b'"log_history"' not in lines[0] and any(
            record and interpret(record).step is not None for record in later
        )

    def consume(self, data: bytes, at_end: bool) -> int:
        lines = data.splitlines(keepends=True)
        rest = b"" if lines[-1].endswith((b"\n", b"\r")) else lines.pop()
        for line in lines:
            self.line_number += 1
            if line.strip(b" \t\r\n\0"):
                self._take_line(line)
        if at_end and rest.rstrip().endswith(b"}") and _parse(rest) is not None:
            self._take_line(rest)
            rest = b""
        return len(data) - len(rest)

    def _take_line(self, line: bytes) -> None:
        record = _parse(line.lstrip(b"\0"))
        if record is None:
            self.skip("is not a JSON object")
        elif "rlwatch" in record:
            self._take_event(record)
        elif "log_history" not in record:  # ms-swift ends with a copy of the whole history.
            if isinstance(data := record.get("data"), dict):
                data.update({key: math.nan for key in NULL_IS_NAN if data.get(key, 0) is None})
            self.take(interpret(record))

    def _take_event(self, record: dict[str, Any]) -> None:
        """The callback's marks for the start and the end of training."""
        version, step = record["rlwatch"], as_step(record.get("step"))
        if not isinstance(version, int) or version > _CALLBACK_FORMAT:
            raise BadInputError(f"written in format {version} by a newer LiveLog; upgrade rlwatch")
        self.format, self.written_at, self.has_clock = _CALLBACK, self.modified, True
        if record.get("event") == "start" and step is not None:
            self.go_back(step + 1 if step else 0)
            self.note_start(as_number(record.get("time")))
            self._keep_settings(step + 1)
            attempt = record.get("stoppable")
            self.facts = Facts(
                step=step or None, attempt=attempt if isinstance(attempt, str) else None
            )
            if isinstance(record.get("settings"), dict):
                self.facts.note_settings(record["settings"])
        elif record.get("event") == "stop":
            self.facts.stopped_at = step
        elif record.get("event") == "end":
            self.facts.finished, self.facts.step = True, step

    def _keep_settings(self, resumed_at: int) -> None:
        earlier = self.settings_before
        undone = (settings for step, settings in earlier.items() if step >= resumed_at)
        until_now = next(undone, self.facts.settings)
        self.settings_before = {step: each for step, each in earlier.items() if step < resumed_at}
        if resumed_at > 1 and self.store:
            self.settings_before[resumed_at] = until_now

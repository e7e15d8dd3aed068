"""Rows of the user's own, read by the expressions under [[lines]] in the config."""

import re
from collections.abc import Sequence

from rlwatch_tui.sources.formats.console.lines import Line
from rlwatch_tui.sources.formats.console.numbers import plain_number
from rlwatch_tui.sources.formats.console.rows import (
    CONFIGURED,
    MAX_PAIRS_LINE_LENGTH,
    PrintedRow,
    printed_row,
)

STEP_GROUP = "step"


class ConfiguredLines:
    def __init__(self, expressions: Sequence[str]) -> None:
        self._patterns = [re.compile(expression) for expression in expressions]
        # What the last line that matched with a step gave as its step.
        self._step: str | None = None

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def row_in(self, whole_text: str, line: Line) -> PrintedRow | None:
        """All that the expressions find in a line, with or without what a launcher put first.

        The row has no keys if the line only gives the step for the lines that follow.
        """
        fields: dict[str, str] = {}
        has_matched = False
        for pattern in self._patterns:
            for text in dict.fromkeys((whole_text, line.text)):
                if match := pattern.search(text, 0, MAX_PAIRS_LINE_LENGTH):
                    found = match.groupdict()
                    fields |= {name: value.strip() for name, value in found.items() if value}
                    has_matched = True
                    break
        if not has_matched:
            return None
        self._step = fields.pop(STEP_GROUP, self._step)
        steps = {STEP_GROUP: plain_number(self._step)} if self._step else {}
        row = printed_row({**fields, **steps}, CONFIGURED, line.writer, prefix="")
        unread = [name for name in fields if name not in row.keys and row.record.has_text]
        if steps and row.record.step is None:
            no_values = row.record._replace(row={})
            return row._replace(record=no_values, unclear_key=STEP_GROUP)
        return row._replace(unclear_key=row.unclear_key or next(iter(unread), None))

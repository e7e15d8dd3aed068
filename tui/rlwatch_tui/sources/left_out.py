"""The rows of one log that were read but are not shown, counted by reason."""

from dataclasses import dataclass
from pathlib import Path

from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.text.formatting import count

# The reasons that several readers give.
INVALID_JSON = "of invalid JSON"
NO_STEP = "with no step"
BEFORE_FRESH_START = "from before the steps began again, as an earlier attempt"

# Reasons can quote a log's keys, so a hostile log could make any number of them.
_MOST_REASONS = 20
_OTHER_REASONS = "for other reasons"


@dataclass
class _Tally:
    rows: int
    first_line: int | None
    # The last step shown when rows were last left out that may be the run's next ones.
    latest_after: int | None = None


class LeftOutRows:
    def __init__(self) -> None:
        self._tallies: dict[str, _Tally] = {}
        # For each reason, the number that its notice gives, and whether the count has grown since.
        self._stated: dict[str, tuple[int, bool]] = {}

    @property
    def total(self) -> int:
        return sum(tally.rows for tally in self._tallies.values())

    def add(self, reason: str, rows: int, line: int | None, latest_after: int | None) -> None:
        if reason not in self._tallies and len(self._tallies) >= _MOST_REASONS:
            reason = _OTHER_REASONS
        tally = self._tallies.setdefault(reason, _Tally(0, line))
        tally.rows += rows
        if latest_after is not None:
            tally.latest_after = latest_after

    def clear(self, reason: str | None = None) -> None:
        """Forget one reason's rows or all, before counting them again or showing them after all."""
        if reason is None:
            self._tallies = {}
        else:
            self._tallies.pop(reason, None)

    def notices(self, path: Path, last_step: int | None) -> list[Problem]:
        notices = []
        for reason, tally in self._tallies.items():
            cause = f"left out {self._amount(reason, tally.rows)} {reason}"
            if tally.first_line and tally.rows == 1:
                cause += f" (line {tally.first_line:,})"
            elif tally.first_line:
                cause += f" (the first at line {tally.first_line:,})"
            are_latest = last_step is not None and tally.latest_after == last_step
            notices.append(Problem(path, cause, minor=True, hides_latest=are_latest))
        return notices

    def _amount(self, reason: str, rows: int) -> str:
        """A count that grows is stated again only when it doubles, since each notice is printed."""
        stated, has_grown = self._stated.get(reason, (rows, False))
        has_grown = has_grown or rows > stated
        if not stated <= rows < 2 * stated:
            stated = rows
        self._stated[reason] = (stated, has_grown)
        if has_grown:
            return f"at least {count(stated, 'row')}"
        return count(stated, "row")

"""The rows of the attempts that a run gave up when it was resumed from an earlier step."""

from rlwatch_tui.sources.combine.attempts import Plan, is_side_file
from rlwatch_tui.sources.formats.format import Format
from rlwatch_tui.store.store import MOST_ABANDONED, Abandoned


def abandoned_attempts(plan: Plan) -> tuple[Abandoned, ...]:
    """The newest first. Logs of several formats hold the same attempts, so one format is used."""
    by_format: dict[Format, list[Abandoned]] = {}
    for source, until in plan.items():
        attempts = list(source.store.abandoned)
        if until <= (source.store.last_step or 0):
            attempts.insert(0, Abandoned(int(until), source.store.view()))
        if attempts and not is_side_file(source):
            by_format.setdefault(source.format, []).extend(attempts)
    if not by_format:
        return ()
    fullest = max(by_format, key=lambda each: (_steps_in(by_format[each]), each.exactness))
    return tuple(by_format[fullest][:MOST_ABANDONED])


def _steps_in(attempts: list[Abandoned]) -> int:
    return sum((each.rows.last_step or 0) - each.step + 1 for each in attempts)

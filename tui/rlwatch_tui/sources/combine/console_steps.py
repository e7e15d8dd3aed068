"""A log that states its steps wins over the steps that were inferred for a console.

The two are matched by their values. Wherever the console's rows turn up in the log, the console
takes the log's steps. So a wrong guess is never mistaken for another attempt.
"""

from collections.abc import Sequence
from itertools import pairwise

from rlwatch_tui.sources.combine.attempts import (
    is_close,
    is_side_file,
    tolerance_between,
    training_rows,
)
from rlwatch_tui.sources.find.logs import same_job
from rlwatch_tui.sources.formats.console.schedule import Cadence
from rlwatch_tui.sources.formats.console.source import ConsoleSource
from rlwatch_tui.sources.source import Source
from rlwatch_tui.trainers.keys import EPOCH_KEY, is_evaluation

# A row is looked for among this many of a log's latest, so the work does not grow with the run.
_ROWS_SEARCHED = 5000
# A row is recognised together with those before it, and by at least this many values.
_ROWS_COMPARED = 3
_MIN_VALUES_COMPARED = 8
_ROWS_SAMPLED = 20


def cadence_for(console: ConsoleSource, sources: Sequence[Source]) -> Cadence:
    """What the other logs can tell one that has no progress bar."""
    exact = [log for log in sources if log.facts.logging_steps and log.format.has_settings]
    if not exact:
        for log in sources:
            if isinstance(log, ConsoleSource) and same_job(log.path, console.path):
                return log.cadence
        return Cadence()
    newest = max(exact, key=lambda log: log.written_at or 0)
    epochs = newest.store.series.get(EPOCH_KEY)
    if not (epochs and epochs.last_value > 0):
        return Cadence(newest.facts.logging_steps)
    return Cadence(newest.facts.logging_steps, epochs.last_step / epochs.last_value)


def take_stated_steps(console: ConsoleSource, sources: Sequence[Source]) -> None:
    """Correct the console by the most exact log that shares a row with it."""
    first_inferred = console.infers_steps_from
    if first_inferred is None:
        return
    stating = [log for log in sources if log.infers_steps_from is None and not is_side_file(log)]
    stating.sort(key=lambda log: (log.format.exactness, log.written_at or 0), reverse=True)
    for log in stating:
        steps = _shared_row(console, log)
        if steps is None:
            continue
        inferred, stated = steps
        if inferred < first_inferred:
            # The row is an earlier attempt's, and says nothing of the latest.
            continue
        if inferred != stated:
            console.correct(inferred, stated, _interval_before(log, stated))
        return


def _shared_row(console: Source, log: Source) -> tuple[int, int] | None:
    """The step in the console, and that in the log, of the last row that both hold."""
    printed = training_rows(console)
    logged = training_rows(log)
    if not (printed and logged):
        return None
    step = min(printed.last_step, logged.last_step)
    if _is_same_row(console, step, log, step):
        return step, step
    if (inferred := _find_row(log, logged.last_step, within=console)) is not None:
        return inferred, logged.last_step
    if (stated := _find_row(console, printed.last_step, within=log)) is not None:
        return printed.last_step, stated
    return None


def _find_row(log: Source, step: int, within: Source) -> int | None:
    """The step at which another log holds a row of this one, if it holds it just once."""
    values = {
        key: value
        for key in _shared_keys(log, within)
        if (value := log.store.series[key].at(step)) is not None
    }
    if not values:
        return None
    # The key that varies most leaves the fewest rows to compare in full.
    key = max(values, key=lambda key: len(set(within.store.series[key].values[-_ROWS_SAMPLED:])))
    rows = within.store.series[key].latest(_ROWS_SEARCHED)
    tolerance = tolerance_between(log, within)
    found = None
    for other_step, value in zip(rows.steps, rows.values, strict=True):
        if is_close(values[key], value, tolerance) and _is_same_row(log, step, within, other_step):
            if found is not None:
                return None
            found = other_step
    return found


def _is_same_row(first: Source, first_step: int, second: Source, second_step: int) -> bool:
    tolerance = tolerance_between(first, second)
    compared = 0
    for key in _shared_keys(first, second):
        ours = first.store.series[key]
        theirs = second.store.series[key]
        if ours.at(first_step) is None or theirs.at(second_step) is None:
            continue
        our_row = ours.count_before(first_step)
        their_row = theirs.count_before(second_step)
        for back in range(min(_ROWS_COMPARED, our_row + 1, their_row + 1)):
            our_value = ours.values[our_row - back]
            their_value = theirs.values[their_row - back]
            if not is_close(our_value, their_value, tolerance):
                return False
            compared += 1
    return compared >= _MIN_VALUES_COMPARED


def _shared_keys(first: Source, second: Source) -> list[str]:
    return [key for key in first.store.series if key in second.store.series and _is_compared(key)]


def _is_compared(key: str) -> bool:
    # transformers 4 prints the epoch more coarsely than any other value.
    return key != EPOCH_KEY and not is_evaluation(key)


def _interval_before(log: Source, step: int) -> int | None:
    rows = training_rows(log)
    row = rows.count_before(step)
    steps = rows.steps[max(row - 2, 0) : row + 1]
    # The first and the last gap of a run can be short.
    return max((later - earlier for earlier, later in pairwise(steps)), default=None)

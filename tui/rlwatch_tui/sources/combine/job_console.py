"""Whether a job's console, which lies outside the run's folder, shows this run.

A command line only suggests that it does. The job may merely name the folder, or have finished this
run and be printing the next. What the run's own logs have gained since the job began settles that.
"""

from collections.abc import Sequence

from rlwatch_tui.sources.clocks import CLOCK_SLACK_SECONDS
from rlwatch_tui.sources.combine.attempts import agree_at, is_side_file, training_rows
from rlwatch_tui.sources.source import Source


def shows_another_run(console: Source, own_logs: Sequence[Source], job_started: float) -> bool:
    witnesses = (
        log
        for log in own_logs
        if log.store and not is_side_file(log) and (log.written_at or 0) >= job_started
    )
    return bool(console.store) and any(
        _disagrees(console, log) or _has_begun_again(console, log) for log in witnesses
    )


def _disagrees(console: Source, log: Source) -> bool:
    if console.estimates_steps:
        return False
    printed = training_rows(console)
    logged = training_rows(log)
    shared = printed.count_through(logged.last_step) if logged else 0
    return shared > 0 and not agree_at(console, log, printed.steps[shared - 1])


def _has_begun_again(console: Source, log: Source) -> bool:
    """The console has started over, and a log that would have kept up with it has not.

    This tells two runs apart even if their values agree, as with the same seed.
    """
    has_ended = log.finished or log.store.last_step == log.facts.max_steps
    # Checkpoints and trackers' files may lag by minutes.
    keeps_up = not (log.format.only_at_saves or log.format.is_binary)
    is_later = (console.written_at or 0) > (log.written_at or 0) + CLOCK_SLACK_SECONDS
    is_elsewhere = console.store.last_step != log.store.last_step
    return console.may_have_started_over and is_later and is_elsewhere and (has_ended or keeps_up)

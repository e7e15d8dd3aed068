"""What a run's logs say about it, taken together."""

import math
from collections.abc import Iterable, Mapping, Sequence

from rlwatch_tui.sources.clocks import CLOCK_SLACK_SECONDS, ENDING_SLACK_SECONDS
from rlwatch_tui.sources.combine.attempts import Plan
from rlwatch_tui.sources.facts import Ending, Facts, RunFacts
from rlwatch_tui.sources.find.logs import same_job
from rlwatch_tui.sources.source import Source
from rlwatch_tui.store.errors import Fatality
from rlwatch_tui.store.store import Store


def current(plan: Plan) -> list[Source]:
    """The sources that the latest attempt still writes, newest first."""
    return [source for source, until in plan.items() if until == math.inf]


def last_news(plan: Plan, merged: Store) -> float | None:
    """When the last step was first written. A later copy of it, like an export, is no news."""
    ahead = (source for source in current(plan) if source.store.last_step == merged.last_step)
    return min(filter(None, (source.written_at for source in ahead)), default=None)


def just_begun(plan: Plan, logs: Sequence[Source]) -> list[Source]:
    """The logs with no rows that show this run's trainer, and not some other program, at work."""

    def is_this_runs(log: Source) -> bool:
        if not plan or not log.was_found or log.format.has_settings:
            return True
        return any(same_job(log.path, other.path) for other in current(plan))

    return [log for log in logs if log.has_begun and not log.store and is_this_runs(log)]


def resume_steps(plan: Plan, facts: RunFacts) -> tuple[int, ...]:
    """The first step of each attempt that took over from an earlier one."""
    steps = {int(until) for until in plan.values() if until < math.inf}
    steps.update(step for source in plan for step in source.store.restarts)
    return tuple(sorted(step for step in steps if step <= (facts.step or 0)))


def proven_silence(active: Sequence[Source]) -> float:
    """The silence that the logs show for certain; infinite unless all of them hold rows back."""
    shown = [log.proven_silence for log in active if not log.format.only_at_saves]
    return max((math.inf if seconds is None else seconds for seconds in shown), default=math.inf)


def gather_facts(
    plan: Plan,
    merged: Store,
    logs: Sequence[Source],
    begun: Sequence[Source],
    saved_settings: Mapping[str, object],
) -> RunFacts:
    """`logs` includes those with no rows, which may still end in an error."""
    # A console's settings are scraped from text, so they come last.
    live = sorted(current(plan) or begun, key=lambda source: not source.format.has_settings)
    saved = Facts()
    saved.note_settings(saved_settings)
    by_trust = [source.facts for source in dict.fromkeys((*live, *plan))]
    stating_settings = [source for source in live if source.format.has_settings]
    by_trust.insert(len(stating_settings), saved)
    steps = [merged.last_step, *(source.facts.step for source in live)]
    step = max((each for each in steps if each is not None), default=None)
    max_steps = _first_known(each.max_steps for each in by_trust)
    logging_steps = _first_known(each.logging_steps for each in by_trust)
    # The callback's marks are true of one attempt only, which its log must have kept up with.
    up_to_date = [
        source.facts
        for source in (*live, *begun)
        if (source.facts.step or 0) + 2 * (logging_steps or 1) >= (step or 0)
    ]
    was_stopped = any(each.stopped_at == step for each in up_to_date)
    ended = any(source.finished and source.store.last_step == merged.last_step for source in live)
    facts = RunFacts(
        step=step,
        max_steps=max_steps,
        save_steps=_first_known(each.save_steps for each in by_trust),
        logging_steps=logging_steps,
        eval_steps=_first_known(each.eval_steps for each in by_trust),
        checkpoints_kept=_first_known(each.checkpoints_kept for each in by_trust),
        pauses_at_epochs=saved.pauses_at_epochs or any(s.facts.pauses_at_epochs for s in live),
        finished=ended or bool(max_steps and (step or 0) >= max_steps),
        attempt=next((each.attempt for each in up_to_date if each.attempt), None),
        stopped_at=step if was_stopped else None,
        settings={name: v for each in reversed(by_trust) for name, v in each.settings.items()},
    )
    news_at = last_news(plan, merged) or 0
    endings = (_ending(source, facts, current(plan), news_at, ended) for source in logs)
    gravest = max(filter(None, endings), key=lambda each: each.error.fatality, default=None)
    return facts._replace(ending=gravest)


def _first_known(values: Iterable[int | None]) -> int | None:
    return next((value for value in values if value is not None), None)


def _ending(
    source: Source, facts: RunFacts, live: Sequence[Source], news_at: float, ended: bool
) -> Ending | None:
    """The error that a console log ends with, if it is this run's and the run did not go on."""
    ending = source.facts.ending
    is_twin = any(same_job(source.path, other.path) for other in live)
    slack = CLOCK_SLACK_SECONDS if is_twin else ENDING_SLACK_SECONDS
    if ending is None or ending.written_at < news_at - slack:
        return None
    # After the last step only a failed save matters. Teardown is often untidy.
    if ended or (facts.finished and not (ending.error.while_saving or ending.error.is_full_disk)):
        return None
    if source.store:
        went_on = (facts.step or 0) > ending.step + (facts.logging_steps or 1)
        return None if went_on or source not in live else ending
    if is_twin or not source.was_found:
        return ending._replace(step=ending.step or facts.step or 0)
    # With no rows, it may be any program's log, unless its bar is as long as the run.
    if live and (ending.bar_total is None or ending.bar_total != facts.max_steps):
        return None
    return ending if ending.error.fatality >= Fatality.LIKELY else None

"""What the user is told about a run's logs: what was left out, and what could not be read."""

import math
import os
from collections.abc import Sequence

from rlwatch_tui.sources.combine.attempts import Plan
from rlwatch_tui.sources.combine.identity import Identity
from rlwatch_tui.sources.combine.summary import current
from rlwatch_tui.sources.facts import RunFacts
from rlwatch_tui.sources.formats.console.source import PANE_SUFFIX
from rlwatch_tui.sources.formats.registry import is_trainer_file
from rlwatch_tui.sources.formats.state import STATE_NAME
from rlwatch_tui.sources.log_file import LogFile
from rlwatch_tui.sources.log_set import LogSet
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.sources.source import Source
from rlwatch_tui.text.formatting import count


def problems_of(
    log_set: LogSet, identity: Identity, facts: RunFacts, of_other_runs: Sequence[Source]
) -> tuple[Problem, ...]:
    plan = identity.plan
    problems = [
        problem._replace(hides_latest=True) if _hides_latest(problem, log_set, plan) else problem
        for problem in log_set.problems
    ]
    for console in of_other_runs:
        name = "the job's pane" if console.path.suffix == PANE_SUFFIX else console.path
        notice = f"left out {name}, whose rows are unlike those of the run's own logs"
        problems.append(Problem(log_set.path, notice, minor=True))
    for cause in (_left_out(log_set, identity), _gap_in_pane(plan, facts)):
        if cause:
            problems.append(Problem(log_set.path, cause, minor=True))
    # That a log's steps are estimated matters only while its rows are used.
    unused = {file.source.path for file in log_set.files.values() if file.source}
    unused -= {source.path for source in plan}
    superseded = {source.path for source, until in plan.items() if until < math.inf}
    return tuple(
        problem._replace(hides_latest=False) if problem.path in superseded else problem
        for problem in dict.fromkeys(problems)
        if not (problem.minor and problem.path in unused)
    )


def error_of(
    log_set: LogSet, plan: Plan, problems: Sequence[Problem], has_log: bool
) -> Problem | None:
    """Why the path cannot count as read. In a folder, one good log is enough."""
    named = {file.path for file in log_set.files.values() if file.named}
    is_readable = log_set.state.found_whole or any(log is not log_set.state for log in plan)
    for problem in problems:
        if problem.minor:
            continue
        is_empty_extra = has_log and problem.cut_short and problem.path != log_set.path
        if not is_readable or (problem.path in named and not is_empty_extra):
            return problem
    if not has_log:
        return _no_log(log_set)
    return None


def _no_log(log_set: LogSet) -> Problem:
    cause = f"no {STATE_NAME}, event file or other log with metrics here"
    for file in log_set.files.values():
        if file.source and (entry := file.source.config_entry):
            cause += f"; a [[lines]] entry can read {file.path.name}"
            return Problem(log_set.path, cause, config_entry=entry)
    return Problem(log_set.path, cause)


def _hides_latest(problem: Problem, log_set: LogSet, plan: Plan) -> bool:
    """Whether a log that may be of the latest attempt could not be read to its end."""
    if problem.minor or problem.missing:
        return False
    logs = current(plan)
    if problem.cut_short:
        # That is ordinary during a save, so it counts only if the last rows shown are that file's.
        last_step = max((log.store.last_step or 0 for log in logs), default=0)
        return [log.path for log in logs if log.store.last_step == last_step] == [problem.path]
    if problem == log_set.state.problem:
        return True
    for file in log_set.files.values():
        if file.problem == problem:
            has_rows = file.source is not None and bool(file.source.store)
            return file.source in logs or (not has_rows and _is_expected(file))
    return False


def _is_expected(file: LogFile) -> bool:
    return file.named or is_trainer_file(file.path.name)


def _left_out(log_set: LogSet, identity: Identity) -> str | None:
    if identity.other_writers:
        name = os.path.relpath(min(log.path for log in identity.other_writers), log_set.path)
        return f"{name}: a second job or rank writes this, and is left out; name the file to see it"
    tracked = (log for log in log_set.logs if log.part and not log.is_doubtful)
    unused = [log for log in tracked if log.store and log not in identity.plan]
    left_out = {log.part or log.path.name for log in (*identity.left_out, *unused)}
    if not left_out:
        return None
    names, *others = sorted(left_out)
    if others:
        names += f" and {count(len(others), 'other')}"
    return f"left out {names}, unlike the latest log; name the files to see each"


def _gap_in_pane(plan: Plan, facts: RunFacts) -> str | None:
    """A pane keeps only so many lines, and a checkpoint has only the rows before it."""
    for pane in current(plan):
        if pane.path.suffix != PANE_SUFFIX or not pane.store:
            continue
        first = min(series.steps[0] for series in pane.store.series.values())
        last = max((log.store.last_step or 0 for log in plan if log is not pane), default=0)
        if last and first - last > (facts.logging_steps or 1):
            return (
                f"steps {last + 1:,}–{first - 1:,} have left the pane, and come with the next save"
            )
    return None

"""What one host's rlwatch tells another: lines of JSON, each with the runs that have changed."""

import json
import time
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.remote.address import local_name
from rlwatch_tui.remote.codec import decode, encode
from rlwatch_tui.runs.snapshot import Metric, Remote, Snapshot, Workload
from rlwatch_tui.sources.jobs.status import Host
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.store.series import Series
from rlwatch_tui.store.text import TextFindings
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.views.json_report import run_as_json
from rlwatch_tui.views.standings import recent_reward

# It changes only if an older release would misread a message.
VERSION = 1
# Each side says something this often, and takes a silence of a few times that for the other's end.
HEARTBEAT_SECONDS = 10.0
# A login script may print anything before the first message.
_OPENING = b'{"rlwatch": '
_TABLE_ROLES = (Role.REWARD, Role.KL, Role.EVAL_REWARD)
_EXACT_ROWS = 200
_THINNED_ROWS = 100


class Message(NamedTuple):
    rlwatch: int = VERSION
    time: float = 0.0
    changed: tuple[Snapshot, ...] = ()
    # The paths of all its runs. None in a heartbeat.
    paths: tuple[Path, ...] | None = None
    errors: tuple[Problem, ...] = ()


def as_line(message: Message) -> str:
    return json.dumps(encode(message._replace(time=time.time())))


def for_the_table(run: Snapshot) -> Snapshot:
    """Without all that only the run's own screens show, since it is sent at each step."""
    metrics = (
        metric for metric in run.metrics if metric.role in _TABLE_ROLES or metric.is_evaluation
    )
    return without_consoles(run)._replace(
        progress=run.progress._replace(clocks=()),
        metrics=tuple(map(_thinned, metrics)) or tuple(map(_thinned, run.metrics[:1])),
        text=TextFindings(),
        workload=Workload(),
        job=run.job and run.job._replace(host=Host()),
        host=Host(),
    )


def without_consoles(run: Snapshot) -> Snapshot:
    return run._replace(logs=run.logs._replace(consoles=()))


def _thinned(metric: Metric) -> Metric:
    rows = len(metric.series)
    exact = max(rows - _EXACT_ROWS, 0)
    series = Series()
    for row in (*range(0, exact, exact // _THINNED_ROWS + 1), *range(exact, rows)):
        series.put(metric.series.steps[row], metric.series.values[row])
    return metric._replace(series=series.view())


def read_message(line: bytes, host: str) -> Message | None:
    """None if the line is no message. Raises ValueError if it is one that cannot be used."""
    start = line.find(_OPENING)
    if start < 0:
        return None
    try:
        message = decode(Message, json.loads(line[start:]))
        runs = tuple(_received(run, host, time.time() - message.time) for run in message.changed)
        # What could not be shown is refused now, and not on some screen.
        for run in runs:
            json.dumps(run_as_json(run))
            recent_reward([run])
    except Exception as error:
        raise ValueError from error
    paths = message.paths and tuple(local_name(host, path) for path in message.paths)
    return message._replace(changed=runs, paths=paths, errors=_on(host, message.errors))


def _received(run: Snapshot, host: str, clock_error: float) -> Snapshot:
    if not all(metric.series for metric in run.metrics):
        raise ValueError("a metric has no rows")
    written_at = run.liveness.written_at
    cause = run.verdict.cause
    # Code tells the cause among the alerts by identity.
    verdict = run.verdict._replace(
        cause=next((each for each in run.alerts if each == cause), cause)
    )
    return run._replace(
        path=local_name(host, run.path),
        remote=Remote(host, run.path),
        judgement=run.judgement._replace(verdict=verdict),
        liveness=run.liveness._replace(written_at=written_at and written_at + clock_error),
        logs=run.logs._replace(problems=_on(host, run.problems), paths=(), stop_request=None),
    )


def _on(host: str, problems: tuple[Problem, ...]) -> tuple[Problem, ...]:
    return tuple(each._replace(path=local_name(host, each.path)) for each in problems)

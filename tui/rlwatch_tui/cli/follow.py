"""`rlwatch follow`: no screen, and one line an event."""

import json
import signal
import time
from argparse import Namespace
from collections.abc import Sequence
from queue import SimpleQueue

from rlwatch_tui.alerts.liveness import State
from rlwatch_tui.alerts.verdict import Health
from rlwatch_tui.cli.delivery import delivery_for
from rlwatch_tui.cli.live import live_monitor
from rlwatch_tui.cli.reading import HEALTHY, UNREADABLE, complain, exit_code, say
from rlwatch_tui.config import Delivery
from rlwatch_tui.notify.channels import RETRY_SECONDS, push
from rlwatch_tui.notify.courier import Courier
from rlwatch_tui.notify.events import RESOLVED, Changes, Event, alert_events
from rlwatch_tui.notify.message import trial_message
from rlwatch_tui.snapshot import Snapshot
from rlwatch_tui.sources.problem import Problem

_ENDED = (State.FINISHED, State.CRASHED, State.STOPPED)
# When a job is cancelled, its own last message should still get out.
_SECONDS_AFTER_SIGNAL = 10


def run(options: Namespace) -> int:
    delivery = delivery_for(options)
    if options.test_notify:
        return _test(delivery)
    monitor = live_monitor(options)
    courier = Courier(monitor, delivery)
    # Printing can block, so it is done here, and not on the threads that watch and deliver.
    inbox: SimpleQueue[tuple[tuple[Snapshot, ...], bool] | str | int] = SimpleQueue()
    monitor.subscribe(lambda runs: inbox.put((runs, monitor.ready)))
    courier.on_outcome = lambda failure: inbox.put(failure or "")
    previous = signal.signal(signal.SIGTERM, lambda number, _: inbox.put(number))
    changes, told = Changes(), set[Problem]()
    code, patience = None, (len(RETRY_SECONDS) + 2) * delivery.timeout + sum(RETRY_SECONDS)
    with monitor:
        while code is None:
            item = inbox.get()
            if isinstance(item, int):
                code, patience = 128 + item, _SECONDS_AFTER_SIGNAL
            elif isinstance(item, tuple):
                runs, ready = item
                for change in changes.since_last(runs, ready):
                    for event in alert_events(change):
                        say(json.dumps(event.as_json()) if options.json else _line(event), options)
                told = _tell_problems(runs, told)
                code = _verdict(runs, options.exit_on) if ready else None
            elif item:
                complain(item)
    courier.finish(patience)
    while not inbox.empty():
        if isinstance(failure := inbox.get(), str) and failure:
            complain(failure)
    signal.signal(signal.SIGTERM, previous)
    return code


def _test(delivery: Delivery) -> int:
    if not delivery.urls:
        complain("no address to test; give --notify URL")
        return UNREADABLE
    failures = [push(url, trial_message(), delivery.timeout, retry=False) for url in delivery.urls]
    for failure in filter(None, failures):
        complain(failure)
    print(f"Sent {failures.count(None)} of {len(failures)} test messages.")
    return UNREADABLE if any(failures) else HEALTHY


def _tell_problems(runs: Sequence[Snapshot], told: set[Problem]) -> set[Problem]:
    # A half-written file is ordinary during a save.
    problems = [problem for run in runs for problem in run.problems if not problem.cut_short]
    for problem in problems:
        if problem not in told:
            complain(f"{problem}{'; waiting for it' * problem.missing}")
    return set(problems)


def _verdict(runs: Sequence[Snapshot], exit_on: str | None) -> int | None:
    """The exit code, once there is nothing more to wait for."""
    if exit_on is None:
        return None
    hopeless = [
        problem
        for run in runs
        for problem in run.problems
        if not (run.metrics or problem.missing or problem.cut_short or problem.minor)
    ]
    failed = exit_on == "critical" and any(run.health is Health.CRITICAL for run in runs)
    if hopeless or failed or all(run.state in _ENDED for run in runs):
        return exit_code(runs, hopeless, "critical")
    return None


def _line(event: Event) -> str:
    run, alert = event.run, event.alert
    opening = f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(event.time))} {run.name}"
    if alert is None:
        return f"{opening} finished, {run.health.word}: {run.verdict.summary}"
    if event.kind == RESOLVED:
        return f"{opening} resolved {alert.rule} at step {alert.resolved_step or 0:,}"
    severity = (alert.current or alert.severity).name
    advice = "".join(f" {each}" for each in alert.wording.advice[:1])
    return f"{opening} {event.kind} {severity} {alert.rule}: {alert.wording.message}{advice}"

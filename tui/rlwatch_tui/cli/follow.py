"""`rlwatch follow`: no screen, and one line an event."""

import json
import signal
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from queue import SimpleQueue

from rlwatch_tui.alerts.verdict.verdict import Health
from rlwatch_tui.cli.delivery import delivery_for
from rlwatch_tui.cli.live import live_monitor
from rlwatch_tui.cli.reading import HEALTHY, UNREADABLE, complain, discard_output, exit_code, say
from rlwatch_tui.config.config import Delivery
from rlwatch_tui.notify.channels import RETRY_SECONDS, CommandResult, push
from rlwatch_tui.notify.dispatcher import Dispatcher
from rlwatch_tui.notify.events import LOST, RECONNECTED, RESOLVED, Event, EventFinder
from rlwatch_tui.notify.message import sample_message
from rlwatch_tui.runs.keeping import KeepNews
from rlwatch_tui.runs.monitor import Monitor
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.text.formatting import reason
from rlwatch_tui.views.json_report import resume_as_json
from rlwatch_tui.views.resume import resume_from

# When a job is cancelled, its own last message should still get out.
_SECONDS_AFTER_SIGNAL = 10
_SIGNALLED = 128

# Something to print, or an exit code. Printing can block, so the threads that watch and deliver
# leave it to the main one.
_Output = SimpleQueue[Callable[[], None] | int]


def run(options: Namespace) -> int:
    delivery = delivery_for(options)
    if options.test_notify:
        return _test(delivery)
    monitor = live_monitor(options)
    dispatcher = Dispatcher(monitor, delivery)
    output = _Output()
    monitor.subscribe(_EventPrinter(options, output).see)
    monitor.subscribe(partial(_exit_when_due, monitor, options.exit_on, output))
    monitor.on_failure = partial(_tell_of_notice, output)
    dispatcher.on_outcome = partial(_tell_of_notice, output)
    dispatcher.on_command = partial(_tell_of_command, options, output)
    dispatcher.on_keep = partial(_tell_of_keep, options, output)
    has_more_to_do = any((delivery.urls, delivery.command, delivery.stop_rules, delivery.keep_good))
    printer = _Printer(keeps_going=has_more_to_do)
    previous = signal.signal(signal.SIGTERM, lambda number, _: output.put(_SIGNALLED + number))
    every_try = (len(RETRY_SECONDS) + 2) * delivery.timeout + sum(RETRY_SECONDS)
    with monitor:
        while not isinstance(item := output.get(), int):
            printer.do(item)
        dispatcher.finish(_SECONDS_AFTER_SIGNAL if item > _SIGNALLED else every_try)
    while not output.empty():
        if callable(late := output.get()):
            printer.do(late)
    signal.signal(signal.SIGTERM, previous)
    printer.close()
    return item


class _Printer:
    """Output that cannot be written, as on a full disk, must not end the watching."""

    def __init__(self, keeps_going: bool) -> None:
        """With `keeps_going`, not even a closed pipe does, since there is more to do than print."""
        self._keeps_going = keeps_going
        self._failing = False

    def do(self, write: Callable[[], None]) -> None:
        try:
            write()
        except OSError as error:
            if isinstance(error, BrokenPipeError) and not self._keeps_going:
                raise
            if not self._failing:
                with suppress(OSError):
                    complain(f"output: {reason(error)}; still watching")
            self._failing = True

    def close(self) -> None:
        if self._failing:
            discard_output()


def _tell_of_notice(output: _Output, notice: str | None) -> None:
    if notice:
        output.put(partial(complain, notice))


def _tell_of_command(
    options: Namespace, output: _Output, event: Event, result: CommandResult
) -> None:
    told = replace(event, time=time.time())
    line = f"{_opening(told)} {result.text}"
    if options.json:
        line = json.dumps(
            {**told.as_json(), told.kind: {"exit_code": result.code, "message": result.text}}
        )
    output.put(partial(say, line, options))


def _tell_of_keep(options: Namespace, output: _Output, event: Event, news: KeepNews) -> None:
    resume = resume_from(event.run, news.copy) if news.copy else None
    line = f"{_opening(event)} {news.text}"
    if resume:
        line += f". To resume: {'; then '.join(resume.shown_lines)}"
    if options.json:
        path = news.copy and str(news.copy.path)
        details = {"path": path, "message": news.text, **resume_as_json(resume)}
        line = json.dumps({**event.as_json(), "kept": details})
    output.put(partial(say, line, options))


class _EventPrinter:
    """Queues lines and not snapshots, so that little piles up while nobody reads the output."""

    def __init__(self, options: Namespace, output: _Output) -> None:
        self._options = options
        self._output = output
        self._events = EventFinder()
        self._told: set[Problem] = set()

    def see(self, runs: Sequence[Snapshot]) -> None:
        options = self._options
        for event in self._events.since_last(runs):
            line = json.dumps(event.as_json()) if options.json else _line(event)
            self._output.put(partial(say, line, options))
        # A half-written file is ordinary during a save.
        problems = [problem for run in runs for problem in run.problems if not problem.cut_short]
        for problem in problems:
            if problem not in self._told:
                notice = f"{problem}; waiting for it" if problem.missing else str(problem)
                _tell_of_notice(self._output, notice)
        # A notice is given once; an error, again if it comes back.
        self._told = {*problems, *(problem for problem in self._told if problem.minor)}


def _exit_when_due(
    monitor: Monitor, exit_on: str | None, output: _Output, runs: Sequence[Snapshot]
) -> None:
    if monitor.ready and (code := exit_code_when_due(runs, exit_on)) is not None:
        output.put(code)


def _test(delivery: Delivery) -> int:
    if not delivery.urls:
        complain("no address to test; give --notify URL")
        return UNREADABLE
    failures = [push(url, sample_message(), delivery.timeout, retry=False) for url in delivery.urls]
    for failure in filter(None, failures):
        complain(failure)
    print(f"Sent {failures.count(None)} of {len(failures)} test messages.")
    return UNREADABLE if any(failures) else HEALTHY


def exit_code_when_due(runs: Sequence[Snapshot], exit_on: str | None) -> int | None:
    """The exit code, once there is nothing more to wait for."""
    if exit_on is None:
        return None
    hopeless = hopeless_problems(runs)
    failed = exit_on == "critical" and any(run.health is Health.CRITICAL for run in runs)
    if hopeless or failed or all(run.state.has_ended and not run.logs.awaits_text for run in runs):
        return exit_code(runs, hopeless, "critical")
    return None


def hopeless_problems(runs: Sequence[Snapshot]) -> list[Problem]:
    """Those that keep a run from being read, and will not pass by themselves."""
    return [
        problem
        for run in runs
        for problem in run.problems
        if not (run.metrics or problem.missing or problem.cut_short or problem.minor)
    ]


def _opening(event: Event) -> str:
    run = event.run
    name = f"{run.remote.host}:{run.name}" if run.remote else run.name
    return f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(event.time))} {name}"


def _line(event: Event) -> str:
    run = event.run
    alert = event.alert
    opening = _opening(event)
    if event.kind in (LOST, RECONNECTED):
        return f"{opening} {event.kind}, {run.health.word}: {run.verdict.summary}"
    if alert is None:
        return f"{opening} finished, {run.health.word}: {run.verdict.summary}"
    if event.kind == RESOLVED:
        return f"{opening} resolved {alert.rule} at step {alert.resolved_step or 0:,}"
    severity = (alert.current or alert.severity).name
    advice = "".join(f" {each}" for each in alert.wording.advice[:1])
    return f"{opening} {event.kind} {severity} {alert.rule}: {alert.wording.message}{advice}"

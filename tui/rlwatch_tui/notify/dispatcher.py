"""Delivers incidents. Each channel has a thread of its own, so none delays watching or another."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from queue import SimpleQueue

from rlwatch_tui.config.config import Delivery
from rlwatch_tui.notify.channels import CommandResult, push, run_command
from rlwatch_tui.notify.command_guard import CommandGuard
from rlwatch_tui.notify.events import COMMAND, FINISHED, STOP, Change, Changes, Event
from rlwatch_tui.notify.incidents import Incidents
from rlwatch_tui.notify.message import message_for
from rlwatch_tui.runs.control import plan_stop
from rlwatch_tui.runs.monitor import Monitor
from rlwatch_tui.runs.snapshot import Origin, Snapshot
from rlwatch_tui.text.debug_log import debug, failure

# A push waits this long for the command to end. After that, a second push says how it did.
_COMMAND_SECONDS = 5

# Returns what the user should be told, if anything.
_Job = Callable[[], str | None]


class _Channel:
    def __init__(self, report: Callable[["_Channel", str | None], None]) -> None:
        self.jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._report = report
        self.thread = threading.Thread(target=self._work, name="rlwatch-delivery", daemon=True)
        self.thread.start()

    def _work(self) -> None:
        while job := self.jobs.get():
            try:
                self._report(self, job())
            except Exception as error:
                debug("delivery failed", error=error)
                # The error's own text may quote an address.
                cause = getattr(error, "strerror", None) or type(error).__name__
                self._report(self, f"delivery failed: {cause}")


class _Action:
    """The user's command or a stop. Pushes wait for it, so as to say how it ended."""

    def __init__(self, event: Event, pending: str) -> None:
        self.event = event
        self.ended = threading.Event()
        self.result = CommandResult(None, pending)


def _push_event(url: str, event: Event, actions: Sequence[_Action], seconds: float) -> str | None:
    late = [action for action in actions if not action.ended.wait(_COMMAND_SECONDS)]
    outcomes = "; ".join(action.result.text for action in actions)
    problem = push(url, message_for(event, outcomes or None), seconds)
    for action in late:
        if action.ended.wait(seconds + _COMMAND_SECONDS):
            told = replace(action.event, kind=COMMAND)
            problem = push(url, message_for(told, action.result.text), seconds)
    return problem


class Dispatcher:
    def __init__(self, monitor: Monitor, delivery: Delivery) -> None:
        self._monitor, self._delivery = monitor, delivery
        self._changes = Changes()
        self._for_pushes = Incidents(delivery.severity)
        self._guard = CommandGuard(delivery.command_rules)
        self._stop_guard = CommandGuard(delivery.stop_rules)
        self._notices: dict[object, str | None] = {}
        # Called, on a delivery thread, with each failed push; with None when one works.
        self.on_outcome: Callable[[str | None], None] = lambda _: None
        # Called, on a delivery thread, each time that the command has run or a stop was tried.
        self.on_command: Callable[[Event, CommandResult], None] = lambda *_: None
        self._pushes = {url: _Channel(self._note) for url in delivery.urls}
        self._command = _Channel(self._note) if delivery.command else None
        self._stops = _Channel(lambda *_: None) if delivery.stop_rules else None
        for url, channel in self._pushes.items():
            channel.jobs.put(partial(push, url, None, delivery.timeout))
        monitor.subscribe(self._see)

    @property
    def notices(self) -> tuple[str, ...]:
        return tuple(filter(None, list(self._notices.values())))

    def finish(self, seconds: float) -> None:
        """Wait a while for what is still on its way."""
        deadline = time.monotonic() + seconds
        channels = [*self._pushes.values(), *filter(None, [self._command, self._stops])]
        for channel in channels:
            channel.jobs.put(None)
        for channel in channels:
            channel.thread.join(max(deadline - time.monotonic(), 0))

    def _see(self, runs: tuple[Snapshot, ...]) -> None:
        delivery = self._delivery
        for change in self._changes.since_last(runs):
            actions = self._start_actions(change)
            events = self._for_pushes.events(change)
            if change.finished and not change.on_attach:
                events.append(Event(FINISHED, change.run))
            if actions and not events:
                events.append(replace(actions[0].event, kind=COMMAND))
            for event in events:
                for url, channel in self._pushes.items():
                    channel.jobs.put(partial(_push_event, url, event, actions, delivery.timeout))
                actions = []
        if self._stops and self._monitor.knows_jobs:
            for run in runs:
                notice = _stop_notice(run) if run.metrics or run.job else None
                if notice != self._notices.get(run.path):
                    self._notices[run.path] = notice
                    self.on_outcome(notice)

    def _start_actions(self, change: Change) -> list[_Action]:
        actions = []
        if self._stops and (due := self._stop_guard.due(change)):
            actions.append(_Action(replace(due, kind=STOP), "rlwatch is stopping the job"))
            self._stops.jobs.put(partial(self._stop, actions[-1]))
        if self._command and (due := self._guard.due(change)):
            actions.append(_Action(due, "the --on-alert command is still running"))
            self._command.jobs.put(partial(self._run_command, actions[-1]))
        return actions

    def _stop(self, action: _Action) -> None:
        try:
            is_under_way, text = self._monitor.control.stop(action.event.run)
            action.result = CommandResult(0 if is_under_way else 1, text)
        except Exception as error:
            action.result = CommandResult(
                1, f"rlwatch could not stop the job: {failure('it', error)}"
            )
        finally:
            action.ended.set()
        self._notices[self._stops] = action.result.text
        self.on_command(action.event, action.result)

    def _run_command(self, command: _Action) -> str:
        try:
            command.result = run_command(
                self._delivery.command, command.event, self._delivery.timeout
            )
        finally:
            command.ended.set()
        self._notices[self._command] = command.result.text
        self.on_command(command.event, command.result)
        return command.result.text

    def _note(self, channel: _Channel, notice: str | None) -> None:
        self._notices[channel] = notice
        if channel is not self._command:
            self.on_outcome(notice)


def _stop_notice(run: Snapshot) -> str | None:
    """What someone who gave `--stop-on` should know from the start."""
    plan = plan_stop(run)
    if plan.asks_callback or run.state.has_ended or run.origin is Origin.PLACEHOLDER:
        return None
    if plan.signals:
        return f"--stop-on: {run.name}: {plan.text}"
    return f"--stop-on: {run.name} cannot be stopped: {plan.text}"

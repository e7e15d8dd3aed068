"""Delivers incidents. Each channel has a thread of its own, so none delays watching or another."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from queue import SimpleQueue

from rlwatch_tui.config.config import Delivery
from rlwatch_tui.notify.channels import CommandResult, push, run_command
from rlwatch_tui.notify.command_guard import CommandGuard
from rlwatch_tui.notify.events import (
    COMMAND,
    FINISHED,
    KEPT,
    STOP,
    STOPPED,
    Change,
    Changes,
    Event,
    Outages,
)
from rlwatch_tui.notify.incidents import Incidents
from rlwatch_tui.notify.keeper import Keeper
from rlwatch_tui.notify.message import keep_message, message_for
from rlwatch_tui.notify.stop_plans import StopPlans
from rlwatch_tui.runs.control import StopNews, StopStage
from rlwatch_tui.runs.keeping import KeepNews
from rlwatch_tui.runs.monitor import Monitor
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.text.debug_log import debug, failure

# A push waits this long for the command to end. After that, a second push says how it did.
_COMMAND_SECONDS = 5
# A host that is lost for less than this is worth no push.
OUTAGE_SECONDS = 60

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

    def end(self, result: CommandResult) -> None:
        self.result = result
        self.ended.set()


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
        self._monitor = monitor
        self._delivery = delivery
        self._changes = Changes()
        self._outages = Outages(OUTAGE_SECONDS)
        self._for_pushes = Incidents(delivery.severity)
        self._command_guard = CommandGuard(delivery.command_rules)
        self._stop_guard = CommandGuard(delivery.stop_rules)
        self._stop_plans = StopPlans(self._note)
        # The latest notice of each channel, of each run's plan for a stop, and of each stop.
        self._notices: dict[object, str | None] = {}
        # Called, on a delivery thread, with each new notice; with None when one is taken back.
        self.on_outcome: Callable[[str | None], None] = lambda _: None
        # Called, on a delivery thread, when the command has run and with all news of a stop.
        self.on_command: Callable[[Event, CommandResult], None] = lambda *_: None
        # Called, on a delivery thread, when `--keep-good` has kept a checkpoint or has failed to.
        self.on_keep: Callable[[Event, KeepNews], None] = lambda *_: None
        self.keeper = Keeper(monitor.control, self._tell_of_keep)
        self._pushes = {url: _Channel(self._note) for url in delivery.urls}
        self._command = _Channel(self._note) if delivery.command else None
        self._stops: list[threading.Thread] = []
        self._is_finishing = False
        for url, channel in self._pushes.items():
            channel.jobs.put(partial(push, url, None, delivery.timeout))
        monitor.subscribe(self._see)

    @property
    def notices(self) -> tuple[str, ...]:
        return tuple(filter(None, list(self._notices.values())))

    def stop(self, run: Snapshot, on_news: Callable[[StopNews], None]) -> None:
        """Stop a job that the user has just named. It returns at once."""
        self._start_stop(Event(STOP, run), on_news)

    def finish(self, seconds: float) -> None:
        """Wait a while for what is still on its way. A stop needs the monitor to be running."""
        self._is_finishing = True
        deadline = time.monotonic() + seconds
        if not self.keeper.finish(deadline):
            self._note(KEPT, "rlwatch ended before it had kept the checkpoint")
        for thread in self._stops:
            thread.join(max(deadline - time.monotonic(), 0))
        channels = [*self._pushes.values(), *filter(None, [self._command])]
        for channel in channels:
            channel.jobs.put(None)
        for channel in channels:
            channel.thread.join(max(deadline - time.monotonic(), 0))

    def _see(self, runs: tuple[Snapshot, ...]) -> None:
        if self._is_finishing:
            return
        for change in self._changes.since_last(runs):
            # Their guards rest on what only the run's own host can see.
            is_here = change.run.remote is None
            actions = self._start_actions(change) if is_here else []
            events = self._for_pushes.events(change)
            if change.finished and not change.on_attach:
                events.append(Event(FINISHED, change.run))
            if actions and not events:
                events.append(replace(actions[0].event, kind=COMMAND))
            for event in events:
                self._push(event, actions)
                actions = []
            if self._delivery.keep_good and is_here:
                self.keeper.see(change)
        for event in self._outages.events(runs):
            self._push(event, [])
        if self._delivery.stop_rules and self._monitor.knows_jobs:
            self._stop_plans.see(runs)

    def _push(self, event: Event, actions: Sequence[_Action]) -> None:
        for url, channel in self._pushes.items():
            channel.jobs.put(partial(_push_event, url, event, actions, self._delivery.timeout))

    def _tell_of_keep(self, event: Event, news: KeepNews) -> None:
        # The verdict says that its checkpoint is kept, so only a failure needs a notice.
        self._notices[KEPT, event.run.path] = news.text if news.has_failed else None
        self.on_keep(event, news)
        message = keep_message(event.run, news)
        for url, channel in self._pushes.items():
            channel.jobs.put(partial(push, url, message, self._delivery.timeout))

    def _start_actions(self, change: Change) -> list[_Action]:
        actions = []
        if self._delivery.stop_rules and (due := self._stop_guard.due(change)):
            actions.append(self._start_stop(replace(due, kind=STOP)))
        if self._command and (due := self._command_guard.due(change)):
            actions.append(_Action(due, "the --on-alert command is still running"))
            self._command.jobs.put(partial(self._run_command, actions[-1]))
        return actions

    def _start_stop(
        self, event: Event, on_news: Callable[[StopNews], None] = lambda _: None
    ) -> _Action:
        """Each stop has its own thread, since it is watched for a while."""
        action = _Action(event, "rlwatch is trying to stop the job")
        thread = threading.Thread(
            target=self._follow_stop, args=(action, on_news), name="rlwatch-stop", daemon=True
        )
        thread.start()
        self._stops = [*(each for each in self._stops if each.is_alive()), thread]
        return action

    def _follow_stop(self, action: _Action, on_news: Callable[[StopNews], None]) -> None:
        """The first news goes out with the alert's push. A later failure gets a push of its own."""
        event = action.event
        for news in _guarded(self._monitor.control.stop(event.run)):
            has_failed = news.stage is StopStage.FAILED
            result = CommandResult(1 if has_failed else 0, news.text)
            if not action.ended.is_set():
                action.end(result)
            elif has_failed:
                failed = _Action(event, "")
                failed.end(result)
                self._push(event, [failed])
            self._notices[STOP, event.run.path] = news.text
            on_news(news)
            kind = STOPPED if news.stage is StopStage.DONE else STOP
            self.on_command(replace(event, kind=kind), result)

    def _run_command(self, action: _Action) -> str:
        result = CommandResult(None, "the --on-alert command could not be run")
        try:
            result = run_command(self._delivery.command, action.event, self._delivery.timeout)
        finally:
            action.end(result)
        self._notices[self._command] = result.text
        self.on_command(replace(action.event, kind=COMMAND), result)
        return result.text

    def _note(self, subject: object, notice: str | None) -> None:
        self._notices[subject] = notice
        if subject is not self._command:
            self.on_outcome(notice)


def _guarded(news: Iterator[StopNews]) -> Iterator[StopNews]:
    try:
        yield from news
    except Exception as error:
        yield StopNews(StopStage.FAILED, f"rlwatch could not stop the job: {failure('it', error)}")

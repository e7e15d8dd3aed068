"""Delivers incidents. Each channel has a thread of its own, so none delays watching or another."""

import threading
import time
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue

from rlwatch_tui.alerts.alert import Severity
from rlwatch_tui.config import Delivery
from rlwatch_tui.notify.channels import push, run_command
from rlwatch_tui.notify.events import FINISHED, RESOLVED, Changes, Event
from rlwatch_tui.notify.incidents import Incidents
from rlwatch_tui.notify.message import message_for
from rlwatch_tui.runs.monitor import Monitor
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.text.debug_log import debug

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


def _push_event(url: str, event: Event, seconds: float) -> str | None:
    return push(url, message_for(event), seconds)


class Dispatcher:
    def __init__(self, monitor: Monitor, delivery: Delivery) -> None:
        self._monitor, self._delivery = monitor, delivery
        self._changes = Changes()
        self._for_pushes = Incidents(delivery.severity)
        self._for_command = Incidents(Severity.CRITICAL, delivery.command_rules)
        self._failures: dict[_Channel, str | None] = {}
        # Called, on a delivery thread, with each failure; with None when a channel works again.
        self.on_outcome: Callable[[str | None], None] = lambda _: None
        self._pushes = {url: _Channel(self._note) for url in delivery.urls}
        self._command = _Channel(self._note) if delivery.command else None
        for url, channel in self._pushes.items():
            channel.jobs.put(partial(push, url, None, delivery.timeout))
        monitor.subscribe(self._see)

    @property
    def failures(self) -> tuple[str, ...]:
        return tuple(filter(None, list(self._failures.values())))

    def finish(self, seconds: float) -> None:
        """Wait a while for what is still on its way."""
        deadline = time.monotonic() + seconds
        channels = [*self._pushes.values(), *filter(None, [self._command])]
        for channel in channels:
            channel.jobs.put(None)
        for channel in channels:
            channel.thread.join(max(deadline - time.monotonic(), 0))

    def _see(self, runs: tuple[Snapshot, ...]) -> None:
        delivery = self._delivery
        for change in self._changes.since_last(runs, self._monitor.ready):
            events = self._for_pushes.events(change)
            if change.finished and not change.on_attach:
                events.append(Event(FINISHED, change.run))
            for event in events:
                for url, channel in self._pushes.items():
                    channel.jobs.put(partial(_push_event, url, event, delivery.timeout))
            for event in self._for_command.events(change):
                # It may end the job, so it runs only for what has just gone wrong.
                if self._command and event.kind != RESOLVED and not event.on_attach:
                    job = partial(run_command, delivery.command, event, delivery.timeout)
                    self._command.jobs.put(job)

    def _note(self, channel: _Channel, failure: str | None) -> None:
        self._failures[channel] = failure
        self.on_outcome(failure)

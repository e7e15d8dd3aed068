"""Live watching with no threads, and a clock that the test moves."""

import os
import time

from rlwatch_tui.alerts.alert import Severity
from rlwatch_tui.config.config import DEFAULTS
from rlwatch_tui.notify.command_guard import CommandGuard
from rlwatch_tui.notify.events import Changes
from rlwatch_tui.notify.incidents import Incidents
from tests.support.runs import DirectRun


class Watcher:
    """It notes the rule of each command that would be run, and of each critical push."""

    def __init__(self, path, config=DEFAULTS, log=None):
        self.run, self.now = DirectRun(path, log, config, watching=True), time.time()
        self.commands, self.pushes, self.states = [], [], set()
        self._changes, self._guard = Changes(), CommandGuard(())
        self._incidents = Incidents(Severity.CRITICAL)
        self.look()

    def look(self, after=0):
        self.now += after
        self.run.refresh(self.now)
        self.states.add(self.run.snapshot.state.value)
        for change in self._changes.since_last([self.run.snapshot]):
            self.commands += [event.alert.rule for event in filter(None, [self._guard.due(change)])]
            self.pushes += [(e.kind, e.alert.rule) for e in self._incidents.events(change)]
        return self.run.snapshot

    def append(self, path, data, after=1, clock_error=0):
        with path.open("ab") as file:
            file.write(data if isinstance(data, bytes) else data.encode())
        os.utime(path, (self.now + after + clock_error,) * 2)
        return self.look(after)

"""Textual's terminal driver, changed in three ways that it has no option for."""

import os
import selectors
from codecs import getincrementaldecoder
from functools import partial
from types import SimpleNamespace
from typing import Any

from textual.drivers import linux_driver
from textual.drivers.linux_driver import LinuxDriver

# After a key, Textual's parser needs a few timed wakes to tell Esc from the start of a sequence.
_WAKES_AFTER_INPUT = 10


class _PatientSelector(selectors.SelectSelector):
    """Sleeps until there is input, where Textual would wake ten times a second for days."""

    def __init__(self, alarm: int) -> None:
        super().__init__()
        self._alarm, self._wakes_left, self._is_ending = alarm, 0, False
        self.register(alarm, selectors.EVENT_READ)

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        ready = super().select(timeout if self._wakes_left or self._is_ending else None)
        if any(key.fd == self._alarm for key, _ in ready):
            self._is_ending = bool(os.read(self._alarm, 100))
        self._wakes_left = _WAKES_AFTER_INPUT if ready else self._wakes_left - 1
        return [(key, events) for key, events in ready if key.fd != self._alarm]


class Driver(LinuxDriver):
    def __init__(self, app: Any, **options: Any) -> None:
        super().__init__(app, **options)
        # Textual cannot set the terminal's title, so the app writes those codes itself.
        app.write_codes = self.write
        alarm, self._wake_input = os.pipe()
        patient = {**vars(selectors), "SelectSelector": partial(_PatientSelector, alarm)}
        vars(linux_driver).update(
            selectors=SimpleNamespace(**patient),
            # Textual stops at the first byte from the keyboard that is not UTF-8.
            getincrementaldecoder=lambda name: partial(getincrementaldecoder(name), "replace"),
        )

    def disable_input(self) -> None:
        # The thread that reads input must wake to see that it is to end.
        os.write(self._wake_input, b".")
        super().disable_input()

"""Textual's terminal driver, extended in two ways that it has no option for."""

from contextlib import suppress
from typing import Any

from textual.drivers.linux_driver import LinuxDriver


class Driver(LinuxDriver):
    def __init__(self, app: Any, **options: Any) -> None:
        super().__init__(app, **options)
        # Textual cannot set the terminal's title, so the app writes those codes itself.
        app.write_codes = self.write

    def run_input_thread(self) -> None:
        """Textual ends the app at a byte that is not UTF-8, so its reading is started again.

        It has no option for its decoder, so a key that it decodes together with that byte is lost.
        """
        while not self.exit_event.is_set():
            with suppress(UnicodeDecodeError):
                super().run_input_thread()

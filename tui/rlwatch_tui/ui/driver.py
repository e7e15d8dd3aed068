"""Textual's terminal driver, changed in two ways that it has no option for."""

from codecs import getincrementaldecoder
from functools import partial
from typing import Any

from textual.drivers import linux_driver
from textual.drivers.linux_driver import LinuxDriver


class Driver(LinuxDriver):
    def __init__(self, app: Any, **options: Any) -> None:
        super().__init__(app, **options)
        # Textual cannot set the terminal's title, so the app writes those codes itself.
        app.write_codes = self.write
        vars(linux_driver).update(
            # Textual stops at the first byte from the keyboard that is not UTF-8.
            getincrementaldecoder=lambda name: partial(getincrementaldecoder(name), "replace"),
        )

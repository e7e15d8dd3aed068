"""Textual ends the app at any error, and pushes and `--stop-on` would end with it."""

from collections.abc import Iterator
from contextlib import contextmanager

from textual.message import Message
from textual.message_pump import MessagePump

from rlwatch_tui.text.debug_log import failure


class Fault(Message):
    """An unexpected error of our own. The screen that it reaches shows it under its header."""

    def __init__(self, notice: str) -> None:
        super().__init__()
        self.notice = notice


@contextmanager
def surviving(what: str, node: MessagePump) -> Iterator[None]:
    """An error in the block becomes a notice on `node`, a screen or one of its widgets."""
    try:
        yield
    except Exception as error:
        node.post_message(Fault(failure(what, error)))

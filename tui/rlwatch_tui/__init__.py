"""A terminal monitor for reinforcement-learning fine-tuning of language models."""

# The callback runs inside the trainer, so this imports nothing, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from rlwatch_tui.api import check, follow, history

__version__ = "0.1.0"
__all__ = ["InputError", "check", "follow", "history"]


class InputError(Exception):
    """A path, an argument or the config cannot be used. The text names it, and the cause."""


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from rlwatch_tui import api

    return getattr(api, name)

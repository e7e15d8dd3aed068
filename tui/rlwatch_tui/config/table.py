"""One table of a config file, read with messages that name the key at fault."""

import math
from collections.abc import Collection
from typing import Any

from rlwatch_tui.text.formatting import nearest


class MistakeError(Exception):
    """A mistake in a config. The text names the key, but not the file."""


def unknown(what: str, given: object, valid: Collection[str]) -> MistakeError:
    """The error for a name that is not valid, with the nearest one that is, or else all of them."""
    if near := nearest(str(given).lower(), valid, likeness=0.5):
        return MistakeError(f"{what}; did you mean {near}?")
    return MistakeError(f"{what}; choose from {', '.join(valid) or 'nothing'}")


def as_list(value: Any) -> list[Any]:
    """Where a list is expected, a single item needs no brackets."""
    return value if isinstance(value, list) else [value]


class Table:
    def __init__(self, name: str, content: object, keys: Collection[str]) -> None:
        if not isinstance(content, dict):
            raise MistakeError(f"{name} must be a table, like [{name}]")
        self._name = name
        self.content: dict[str, Any] = content
        for key in content:
            if key not in keys:
                raise unknown(f"unknown key {self.path(key)}", key, keys)

    def path(self, key: str) -> str:
        return f"{self._name}.{key}" if self._name else key

    def table(self, key: str, keys: Collection[str]) -> "Table":
        return Table(self.path(key), self.content.get(key, {}), keys)

    def text(self, key: str, default: str | None = None) -> str:
        """With no default, the key is required."""
        value = self.content.get(key, default)
        if value is None:
            raise MistakeError(f"{self.path(key)} is missing")
        if not isinstance(value, str):
            raise MistakeError(f"{self.path(key)} must be text in quotes")
        return value

    def choice(self, key: str, valid: Collection[str], default: str) -> str:
        value = self.text(key, default)
        if value not in valid:
            raise unknown(f"{self.path(key)} cannot be {value}", value, valid)
        return value

    def texts(self, key: str, valid: Collection[str] | None = None) -> tuple[str, ...]:
        values = as_list(self.content.get(key, []))
        for each in values:
            if not isinstance(each, str):
                raise MistakeError(f"{self.path(key)} must be a list of text in quotes")
            if valid is not None and each not in valid:
                raise unknown(f"unknown name {each} in {self.path(key)}", each, valid)
        return tuple(values)

    def number(self, key: str, default: float) -> float:
        value = self.content.get(key, default)
        if isinstance(value, bool) or not isinstance(value, (int, float)) or math.isnan(value):
            raise MistakeError(f"{self.path(key)} must be a number, not {value!r}")
        return value

    def amount(self, key: str, default: float) -> float:
        """A positive number: whole if the default is, and at most 1 if it is a share."""
        value = self.number(key, default)
        if not 0 < value < math.inf:
            raise MistakeError(f"{self.path(key)} must be above 0, not {value}")
        if key.endswith("share") and value > 1:
            raise MistakeError(f"{self.path(key)} must be between 0 and 1, not {value}")
        if key in ("ratio", "growth") and value <= 1:
            raise MistakeError(f"{self.path(key)} must be above 1, not {value}")
        if not isinstance(default, int):
            return value
        if value != int(value):
            raise MistakeError(f"{self.path(key)} must be a whole number, not {value}")
        return int(value)

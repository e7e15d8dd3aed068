"""The trainer's arguments, where a script has printed them before training."""

import re

from rlwatch_tui.sources.formats.console.lines import TABLE_EDGE
from rlwatch_tui.sources.formats.console.numbers import NUMBER
from rlwatch_tui.text.patterns import pattern

# `name=value` as in a Namespace or a dataclass, or `'name': value` as pprint lays a dict out.
_SETTING = pattern(
    r"(?:(?<![\w.'\"-])(?P<bare>[A-Za-z_][\w.]{0,100})(?:=|: )"
    r"|['\"](?P<quoted>[\w.-]{1,100})['\"]: )"
    rf"(?:<?\w+(?:Strategy|Type|Names)\.(?P<choice>\w+)|(?P<number>{NUMBER})(?![\w.])"
    r"|(?P<word>True|False|None|true|false|null)\b|['\"](?P<text>[^'\"]{0,200})['\"]"
    r"|(?P<table>\{)|(?P<plain>[A-Za-z][\w-]{0,40})(?=,|$))"
)
_WORDS = {"true": True, "false": False, "none": None, "null": None}
_MAX_SETTINGS = 5000
_MAX_UNREAD_CHARACTERS = 1_000_000


class PrintedSettings:
    def __init__(self) -> None:
        self._found: dict[str, object] = {}
        # Most text lies between two rows and is never asked for settings, so it is read on demand.
        self._unread: list[str] = []
        self._unread_characters = 0
        # The dicts that are open, each as the column of its name and the name.
        self._tables: list[tuple[int, str]] = []

    @property
    def found(self) -> dict[str, object]:
        self._read_lines()
        return self._found

    def add_line(self, text: str) -> None:
        self._unread.append(text)
        self._unread_characters += len(text) + 1
        if self._unread_characters > _MAX_UNREAD_CHARACTERS:
            self._read_lines()

    def _read_lines(self) -> None:
        for text in self._unread:
            self._read_line(text)
        self._unread = []
        self._unread_characters = 0

    def _read_line(self, text: str) -> None:
        """The first value of a name counts: what the model prints comes after the real ones."""
        if text.startswith(TABLE_EDGE) or len(self._found) > _MAX_SETTINGS:
            return
        for match in _SETTING.finditer(text):
            name = match["bare"]
            if name is None:
                name = self._follow_nesting(match, text)
            elif match.start() and text[match.end("bare")] == ":":
                # In the middle of a line, `name: value` is prose or a logger's prefix.
                continue
            if not match["table"]:
                self._found.setdefault(name, _value(match))

    def _follow_nesting(self, match: re.Match[str], text: str) -> str:
        """Note the dicts that an entry opens or closes, and return its dotted name."""
        column = match.start()
        self._tables = [(start, table) for start, table in self._tables if start < column]
        outer_names = [table for _, table in self._tables]
        if match["table"]:
            self._tables.append((column, match["quoted"]))
        elif text.startswith("}", match.end()):
            after = text[match.end() :]
            closing_braces = len(after) - len(after.lstrip("}"))
            del self._tables[-closing_braces:]
        return ".".join((*outer_names, match["quoted"]))


def _value(match: re.Match[str]) -> object:
    if number := match["number"]:
        return int(number) if re.fullmatch(r"-?\d{1,18}", number) else float(number)
    if match["word"]:
        return _WORDS[match["word"].lower()]
    if match["choice"]:
        return match["choice"].lower()
    return match["plain"] or match["text"]

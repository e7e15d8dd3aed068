"""Every command of the screen beneath, by name."""

from typing import NamedTuple

from textual.keys import format_key

from rlwatch_tui.ui.keys import PALETTE, Key
from rlwatch_tui.ui.screens.base import BaseScreen
from rlwatch_tui.ui.screens.picker import PICKER_KEYS, Picker, best_first
from rlwatch_tui.ui.widgets.run_header import Heading
from rlwatch_tui.ui.widgets.table import Column, Content, Entry, Listing

_COLUMNS = (Column("", Content.PROSE, min_width=20), Column("", Content.WORD, expendable=1))


class _Command(NamedTuple):
    name: str
    keys: str
    action: str


def _commands_of(key: Key) -> list[_Command]:
    if key is PALETTE:
        return []
    if not key.names:
        (action,) = key.actions.values()
        return [_Command(key.help, key.shown, action)]
    commands = []
    for name, (keys, action) in zip(key.names, key.actions.items(), strict=True):
        first_key = keys.partition(",")[0]
        commands.append(_Command(name, format_key(first_key), action))
    return commands


class PaletteScreen(Picker):
    KEYS = (Key("Enter", {"enter": "enter"}, "Run this command", ("enter", "run")), *PICKER_KEYS)

    def __init__(self, beneath: BaseScreen) -> None:
        super().__init__(beneath.session, beneath.place, "command")
        self._beneath = beneath
        self._commands = [command for key in beneath.keys for command in _commands_of(key)]

    def heading(self) -> Heading:
        return self._beneath.heading()

    def _matches(self) -> list[_Command]:
        return best_first(self.typed, ((command, [command.name]) for command in self._commands))

    def names(self) -> list[object]:
        return list(self._matches())

    def action_enter(self) -> None:
        if matches := self._matches():
            action = matches[self.selected].action
            self.session.back()
            self._beneath.call_later(self._beneath.run_action, action)

    def fill(self) -> None:
        entries = tuple(Entry(((each.name, ""), (each.keys, "key"))) for each in self._matches())
        self.table.show(
            Listing("commands", _COLUMNS, entries, self.selected, empty="Nothing matches.")
        )

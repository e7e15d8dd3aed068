"""Every command of the screen beneath, by name."""

from typing import NamedTuple

from textual.keys import format_key

from rlwatch_tui.ui.keys import Key
from rlwatch_tui.ui.screens.base import BaseScreen
from rlwatch_tui.ui.screens.picker import PICKER_KEYS, Picker, best_first
from rlwatch_tui.ui.widgets.run_header import Heading
from rlwatch_tui.ui.widgets.table import Column, Entry, Listing

_COLUMNS = (Column("", "prose", least=20), Column("", "word", expendable=1))


class _Command(NamedTuple):
    name: str
    keys: str
    action: str


class PaletteScreen(Picker):
    KEYS = (Key("Enter", {"enter": "enter"}, "Run this command", ("enter", "run")), *PICKER_KEYS)

    def __init__(self, beneath: BaseScreen) -> None:
        super().__init__(beneath.session, beneath.place, "command")
        self._beneath = beneath
        self._commands = [
            _Command(name, format_key(keys.partition(",")[0]) if key.names else key.shown, action)
            for key in beneath.keys
            for name, (keys, action) in zip(
                key.names or [key.help], key.actions.items(), strict=True
            )
            if action != "app.palette"
        ]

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

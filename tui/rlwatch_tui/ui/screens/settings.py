"""A run's hyper-parameters, or those that differ between several runs."""

from collections.abc import Iterable

from textual.widget import Widget

from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.text.formatting import count, listing
from rlwatch_tui.ui.keys import Key
from rlwatch_tui.ui.lines import shorten_name
from rlwatch_tui.ui.screens.picker import PICKER_KEYS, Picker, best_first
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.notes import Notes, Sentences
from rlwatch_tui.ui.widgets.run_header import Heading
from rlwatch_tui.ui.widgets.table import Column, Entry, Listing
from rlwatch_tui.views.comparison import shared_prefix
from rlwatch_tui.views.settings import NONE_LOGGED, Setting, differing, settings_of

_LONGEST_HEADING, _LONGEST_VALUE = 16, 24
_LONGEST_NAME, _MOST_NAMED = 44, 3
_NEXT_RUNS = Key(
    "Tab",
    {"tab": "turn"},
    "Move the runs' columns along, to see those that do not fit",
    ("tab", "next run"),
)


class SettingsScreen(Picker):
    KEYS = (_NEXT_RUNS, *PICKER_KEYS)

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place, "find")
        self._notes, self._turns = Notes(), 0
        self._listed: tuple[object, list[Setting]] | None = None

    @property
    def keys(self) -> tuple[Key, ...]:
        return self.KEYS if self.place.others else PICKER_KEYS

    def widgets(self) -> Iterable[Widget]:
        return *super().widgets(), self._notes

    def heading(self) -> Heading:
        if not self.place.others:
            return super().heading()
        return Heading(count(len(self.runs_here), "run"), "", None, ("paths and names left out",))

    def _runs(self) -> list[Snapshot]:
        runs = self.runs_here
        return runs[self._turns % len(runs) :] + runs[: self._turns % len(runs)]

    def _settings(self) -> list[Setting]:
        runs = self._runs()
        stated = [(run.settings.values, run.settings.changes) for run in runs]
        if self._listed is None or self._listed[0] != stated:
            self._listed = stated, differing(runs) if self.place.others else settings_of(runs[0])
        return self._listed[1]

    def _matches(self) -> list[Setting]:
        return best_first(self.typed, ((each, [each.name]) for each in self._settings()))

    def names(self) -> list[object]:
        return [each.name for each in self._matches()]

    def action_enter(self) -> None:
        """The selected setting is already shown in full."""

    def action_turn(self) -> None:
        self._turns += 1
        self.update()

    def fill(self) -> None:
        runs, matches, selected = self._runs(), self._matches(), self.selected
        several, prefix = len(runs) > 1, shared_prefix([run.name for run in runs])
        names = [run.name.removeprefix(prefix) for run in runs] if several else [""]
        columns = [
            Column("setting" * several, "name", least=22, most=60 if several else _LONGEST_NAME)
        ]
        if several:
            headings = (shorten_name(name, _LONGEST_HEADING) for name in names)
            columns += [Column(heading, "word", 1, noun="more run") for heading in headings]
        else:
            columns += [Column("", "word"), Column("", "prose", expendable=1, least=24)]
        entries = tuple(_entry(each, several) for each in matches)
        every = self._settings()
        bare = [name for name, run in zip(names, runs, strict=True) if not run.settings.values]
        empty = "Nothing matches." if every else "None is known to differ." if several else ""
        title = "settings that differ" if several else "settings"
        note = f"{len(matches)} of {len(every)}" if self.typed else "type to search"
        self.table.show(Listing(title, tuple(columns), entries, selected, note, empty))
        notes = [(_in_full(matches[selected], names), "")] if matches else []
        if bare:
            whose = listing(bare) if len(bare) <= _MOST_NAMED else count(len(bare), "run")
            notes.append((f"{whose}: " * several + NONE_LOGGED, "warning"))
        self._notes.show(Sentences(tuple(notes), self.app.size.height // 6))


def _entry(setting: Setting, several: bool) -> Entry:
    style = "" if setting.is_important or several else "dim"
    values = ((shorten_name(text, _LONGEST_VALUE), style) for text in setting.texts)
    history = [] if several else [(setting.history, "warning")]
    return Entry(((setting.label, style), *values, *history), "◆" if setting.history else " ")


def _in_full(setting: Setting, names: list[str]) -> str:
    if len(names) == 1:
        return "; ".join(filter(None, (f"{setting.label} = {setting.texts[0]}", setting.history)))
    pairs = zip(setting.texts, names, strict=True)
    return f"{setting.label}: {', '.join(f'{text} in {name}' for text, name in pairs)}"

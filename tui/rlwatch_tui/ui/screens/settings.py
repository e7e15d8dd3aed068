"""A run's hyper-parameters, or those that differ between several runs."""

from collections.abc import Iterable

from textual.widget import Widget

from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.text.formatting import count, listing
from rlwatch_tui.ui.keys import BACK, EVERYWHERE, Key, moving
from rlwatch_tui.ui.lines import Span, shorten_name
from rlwatch_tui.ui.screens.base import ListScreen
from rlwatch_tui.ui.screens.picker import best_first
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.notes import Notes, Sentences
from rlwatch_tui.ui.widgets.prompt import closed_prompt
from rlwatch_tui.ui.widgets.run_header import Heading
from rlwatch_tui.ui.widgets.table import Column, Content, Entry, Listing, Table
from rlwatch_tui.views.comparison import shared_prefix
from rlwatch_tui.views.settings import NONE_LOGGED, Setting, differing, settings_of

_MAX_HEADING_LENGTH = 16
_MAX_VALUE_LENGTH = 24
_MAX_NAMED = 3
_COLUMNS_OF_ONE_RUN = (
    Column("", Content.NAME, min_width=22, max_width=44),
    Column("", Content.WORD),
    Column("", Content.PROSE, expendable=1, min_width=24),
)
_NEXT_RUNS = Key(
    "Tab",
    {"tab": "turn"},
    "Move the runs' columns along, to see those that do not fit",
    ("tab", "next run"),
)


class SettingsScreen(ListScreen):
    KEYS = (
        *moving("setting"),
        Key("/", {"slash": "search"}, "Search the settings", ("/", "search")),
        _NEXT_RUNS,
        BACK,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self.chosen = None
        self._prompt = closed_prompt("find")
        self.table = Table()
        self._notes = Notes()
        # The index of the run in the first column.
        self._first_run = 0
        # The settings that are listed, and the runs' values that they were made from.
        self._listed: list[Setting] = []
        self._listed_from: object = None

    @property
    def keys(self) -> tuple[Key, ...]:
        return tuple(key for key in self.KEYS if self.place.others or key is not _NEXT_RUNS)

    @property
    def typed(self) -> str:
        return self._prompt.input.value

    def widgets(self) -> Iterable[Widget]:
        return self._prompt, self.table, self._notes

    def action_search(self) -> None:
        self._prompt.open()

    def on_input_changed(self) -> None:
        self.chosen = None
        self.update()

    def submitted(self, text: str) -> None:
        """What was typed goes on narrowing the list, and letters are keys again."""
        self._prompt.input.disabled = True

    def action_back(self) -> None:
        if self._prompt.display:
            self._prompt.close()
        else:
            super().action_back()

    def heading(self) -> Heading:
        if not self.place.others:
            return super().heading()
        return Heading(count(len(self.runs_here), "run"), facts=("paths and names left out",))

    def _runs(self) -> list[Snapshot]:
        runs = self.runs_here
        return runs[self._first_run :] + runs[: self._first_run]

    def _settings(self) -> list[Setting]:
        runs = self._runs()
        stated = [(run.settings.values, run.settings.changes) for run in runs]
        if stated != self._listed_from:
            self._listed = differing(runs) if self.place.others else settings_of(runs[0])
            self._listed_from = stated
        return self._listed

    def _matches(self) -> list[Setting]:
        return best_first(self.typed, ((each, [each.name]) for each in self._settings()))

    def names(self) -> list[object]:
        return [each.name for each in self._matches()]

    def action_enter(self) -> None:
        """The selected setting is already shown in full."""

    def action_turn(self) -> None:
        self._first_run = (self._first_run + 1) % len(self.runs_here)
        self.update()

    def fill(self) -> None:
        if self.place.others:
            listed, notes = self._of_several_runs()
        else:
            listed, notes = self._of_one_run()
        note = ""
        if self.typed:
            note = f"{len(listed.entries)} of {len(self._settings())}"
        listed = listed._replace(note=note)
        if self._settings():
            listed = listed._replace(empty="Nothing matches.")
        self.table.show(listed)
        self._notes.show(Sentences(tuple(notes), self.app.size.height // 6))

    def _of_one_run(self) -> tuple[Listing, list[Span]]:
        matches = self._matches()
        selected = self.selected
        entries = []
        for setting in matches:
            style = "" if setting.is_important else "dim"
            cells = (*_cells(setting, style), (setting.history, "warning"))
            entries.append(Entry(cells, _mark(setting)))
        notes = []
        if matches:
            setting = matches[selected]
            in_full = (f"{setting.label} = {setting.texts[0]}", setting.history)
            notes.append(("; ".join(filter(None, in_full)), ""))
        if not self.run.settings.values:
            notes.append((NONE_LOGGED, "warning"))
        return Listing("settings", _COLUMNS_OF_ONE_RUN, tuple(entries), selected), notes

    def _of_several_runs(self) -> tuple[Listing, list[Span]]:
        runs = self._runs()
        matches = self._matches()
        selected = self.selected
        prefix = shared_prefix([run.name for run in runs])
        names = [run.name.removeprefix(prefix) for run in runs]
        columns = [Column("setting", Content.NAME, min_width=22, max_width=60)]
        for name in names:
            heading = shorten_name(name, _MAX_HEADING_LENGTH)
            columns.append(Column(heading, Content.WORD, expendable=1, noun="more run"))
        entries = tuple(Entry(_cells(setting, ""), _mark(setting)) for setting in matches)
        notes = []
        if matches:
            setting = matches[selected]
            values = (f"{text} in {name}" for text, name in zip(setting.texts, names, strict=True))
            notes.append((f"{setting.label}: {', '.join(values)}", ""))
        lacking = [name for name, run in zip(names, runs, strict=True) if not run.settings.values]
        if lacking:
            whose = listing(lacking) if len(lacking) <= _MAX_NAMED else count(len(lacking), "run")
            notes.append((f"{whose}: {NONE_LOGGED}", "warning"))
        title = "settings that differ"
        empty = "None is known to differ."
        return Listing(title, tuple(columns), entries, selected, empty=empty), notes


def _cells(setting: Setting, style: str) -> tuple[Span, ...]:
    values = ((shorten_name(text, _MAX_VALUE_LENGTH), style) for text in setting.texts)
    return (setting.label, style), *values


def _mark(setting: Setting) -> str:
    return "◆" if setting.history else " "

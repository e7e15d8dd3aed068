"""Several runs, the worst first."""

import time
from collections.abc import Iterable
from pathlib import Path

from textual.widget import Widget

from rlwatch_tui.alerts.liveness import State
from rlwatch_tui.alerts.verdict import Health
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.text import count, duration, plain
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.ui.keys import ABOUT_A_RUN, EVERYWHERE, Key, entering, moving
from rlwatch_tui.ui.screens.base import ListScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.run_header import Heading
from rlwatch_tui.ui.widgets.table import Cell, Column, Entry, Listing, Spark, Table
from rlwatch_tui.ui.widgets.verdict_bar import Statement, VerdictBar
from rlwatch_tui.views import labels
from rlwatch_tui.views.charts.spans import whole_run

_COLUMNS = (
    Column("health", "word"),
    Column("run", "name", least=14, most=48),
    Column("step", expendable=2),
    Column("reward", "picture", expendable=3, least=8, most=40),
    Column("now", expendable=6),
    Column("worst alert", "word", expendable=1),
    Column("age", expendable=4),
    Column("state", "word", expendable=5),
)
_MOST_COMPARED = 6
_VERDICT_FROM = 14


class RunsScreen(ListScreen):
    KEYS = (
        *moving("run"),
        entering("Open this run", "open"),
        Key(
            "Space",
            {"space": "mark"},
            "Mark this run for comparing, or unmark it",
            ("space", "mark"),
        ),
        Key("o", {"o": "compare"}, "Overlay the marked runs and this one", ("o", "overlay")),
        *ABOUT_A_RUN,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self._marked: list[Path] = []
        self._table, self._verdict = Table(), VerdictBar()

    def widgets(self) -> Iterable[Widget]:
        return self._table, self._verdict

    def _runs(self) -> list[Snapshot]:
        return sorted(self.session.runs, key=lambda run: run.rank)

    def names(self) -> list[object]:
        return [run.path for run in self._runs()]

    def here(self) -> Place:
        return Place(self._runs()[self.selected].path)

    def heading(self) -> Heading:
        tally = labels.tally(self.session.runs)
        return Heading(count(len(self.session.runs), "run"), "", None, tally)

    def action_enter(self) -> None:
        self.chosen = self.here().path
        self.action_open("overview")

    def action_mark(self) -> None:
        path = self.chosen = self.here().path
        if path in self._marked:
            self._marked.remove(path)
        else:
            self._marked = [*self._marked, path][-_MOST_COMPARED:]
        self.update()

    def action_compare(self) -> None:
        paths = [*dict.fromkeys([*self._marked, self.here().path])][:_MOST_COMPARED]
        # The first run's metrics are the ones charted, so the one with the most roles leads.
        first, *others = sorted(
            paths, key=lambda path: -sum(m.role is not None for m in self.session.run(path).metrics)
        )
        self.session.open("compare", Place(first, others=tuple(others)))

    def fill(self) -> None:
        runs, now, selected = self._runs(), time.time(), self.selected
        entries = tuple(
            Entry(_cells(run, now), "•" if run.path in self._marked else " ") for run in runs
        )
        note = f"{len(self._marked)} marked; o overlays them" if self._marked else "worst first"
        self._table.show(Listing("runs", _COLUMNS, entries, selected, note))
        run = runs[selected]
        notices = (*self.session.notices, *(plain(problem.cause) for problem in run.problems))
        self._verdict.display = self.app.size.height >= _VERDICT_FROM
        self._verdict.show(
            Statement(run.health, run.verdict.summary, run.verdict.advice[:1], notices, 4)
        )


def _cells(run: Snapshot, now: float) -> tuple[Cell, ...]:
    reward, cause = run.metric(Role.REWARD), run.verdict.cause
    health = run.health.name if run.health > Health.OK else run.health.word
    style = run.health.word if run.health else "dim"
    return (
        ("reading" if run.loading is not None else health, style),
        (run.name, ""),
        ("" if run.step is None else f"{run.step:,}", ""),
        Spark(reward, whole_run([reward])) if reward else ("", ""),
        (labels.latest(reward) if reward else "", ""),
        (f"{cause.rule} {cause.onset_step:,}" if cause else "", style),
        (duration(now - run.written_at) if run.written_at else "", "dim"),
        ("" if run.state is State.UNKNOWN else run.state.value, "dim"),
    )

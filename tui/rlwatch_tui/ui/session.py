"""What the screens share: the latest snapshots, and what the user has marked."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rlwatch_tui.alerts.alert import Alert
from rlwatch_tui.runs.control import RunControl, StopNews
from rlwatch_tui.runs.keeping import KeepNews
from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.sources.find.checkpoints import Checkpoint
from rlwatch_tui.text.formatting import guess, plain, printable
from rlwatch_tui.trainers.keys import TRAINERS_KEYS
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.ui.saved_marks import Acknowledgement, Pin, SavedMarks
from rlwatch_tui.views.charts.x_axis import Unit
from rlwatch_tui.views.metrics import in_order, minor_keys

if TYPE_CHECKING:
    from rlwatch_tui.sources.completions.prompts import PromptIndex

_ROLE_NAMES = {role.value for role in Role}


class Place(NamedTuple):
    """Where the user is looking, which the next screen starts from."""

    path: Path
    metric: str | None = None
    step: int | None = None
    # Runs to lay over this one.
    others: tuple[Path, ...] = ()
    # The key of the one prompt whose completions are wanted.
    prompt: int | None = None


@dataclass
class Session:
    runs: tuple[Snapshot, ...]
    # Opens a screen, by its name, at a place.
    open: Callable[[str, Place], None]
    back: Callable[[], None]
    # Shows a fault of our own as a notice.
    report_failure: Callable[[str], None]
    control: RunControl
    # Stops a run's job, and calls back from another thread with each piece of news.
    stop: Callable[[Snapshot, Callable[[StopNews], None]], None]
    # Keeps a checkpoint from rotation, and calls back in the same way.
    keep: Callable[[Snapshot, Checkpoint, Callable[[KeepNews], None]], None]
    saved: SavedMarks
    # The config's pins: keys, labels or role names. Taking one off lasts only until the user quits.
    pinned: list[str] = field(default_factory=list)
    # A sweep is still being read, so there will be more than there are now.
    expects_more_runs: bool = False
    unit: Unit = Unit.STEPS
    notices: tuple[str, ...] = ()
    # Kept while their screen is closed, since making one reads every file.
    prompt_indexes: "dict[Path, PromptIndex]" = field(default_factory=dict)

    @property
    def has_table(self) -> bool:
        """Whether the first screen is the table of runs."""
        return len(self.runs) > 1 or self.expects_more_runs or self.runs[0].remote is not None

    def run(self, path: Path) -> Snapshot:
        found = next((run for run in self.runs if run.path == path), None)
        return found or Snapshot(path.name, path)

    def __post_init__(self) -> None:
        self._rank_pins()

    def _rank_pins(self) -> None:
        saved = (mark.key for mark in self.saved.marks if isinstance(mark, Pin))
        pins = dict.fromkeys((*self.pinned, *saved))
        self._ranks = {name: rank for rank, name in enumerate(pins)}
        # The last run whose metrics were put in order. Each key press asks for that several times.
        self._ordered: tuple[Snapshot, tuple[Metric, ...]] | None = None
        self._main: tuple[tuple[Metric, ...], tuple[Metric, ...]] | None = None

    def pin_rank(self, metric: Metric) -> int | None:
        if not self._ranks:
            return None
        ranks = (self._ranks[name] for name in _names(metric) if name in self._ranks)
        return min(ranks, default=None)

    def misspelt_pins(self, run: Snapshot) -> list[str]:
        """A pin that is like nothing here is for other runs, and no mistake."""
        doubtful = [pin for pin in self.pinned if not (pin in _ROLE_NAMES or pin in TRAINERS_KEYS)]
        if not doubtful:
            return []
        names = {name for metric in run.metrics for name in _names(metric)}
        notices = []
        for pin in doubtful:
            if pin not in names and (hint := guess(pin, names, likeness=0.9)):
                notices.append(plain(f"{pin} is pinned, but not logged{hint}"))
        return notices

    def toggle_pin(self, metric: Metric) -> None:
        if self.pin_rank(metric) is None:
            self.saved.set(Pin(metric.key), True)
        else:
            self.pinned = [name for name in self.pinned if name not in _names(metric)]
            for pin in self.saved.marks.keys() & map(Pin, _names(metric)):
                self.saved.set(pin, False)
        self._rank_pins()

    def metrics(self, run: Snapshot) -> tuple[Metric, ...]:
        """A run's metrics, the pinned ones first."""
        if self._ordered is None or self._ordered[0] is not run:
            self._ordered = (run, tuple(sorted(in_order(run), key=self._pinned_first)))
        return self._ordered[1]

    def main_metrics(self, run: Snapshot) -> tuple[Metric, ...]:
        """Those of them that the overview lists."""
        every = self.metrics(run)
        if self._main is None or self._main[0] is not every:
            minor = minor_keys(run)
            main = (e for e in every if e.key not in minor or self.pin_rank(e) is not None)
            self._main = (every, tuple(main))
        return self._main[1]

    def _pinned_first(self, metric: Metric) -> int:
        rank = self.pin_rank(metric)
        return len(self._ranks) if rank is None else rank

    def toggle_acknowledged(self, run: Snapshot, alert: Alert) -> None:
        mark = _acknowledgement(run, alert)
        self.saved.set(mark, mark not in self.saved.marks)

    def acknowledged_ids(self, run: Snapshot) -> frozenset[str]:
        marks = self.saved.marks
        return frozenset(alert.id for alert in run.alerts if _acknowledgement(run, alert) in marks)


def _acknowledgement(run: Snapshot, alert: Alert) -> Acknowledgement:
    # Links are not followed: that asks the disk, which may hang.
    return Acknowledgement(os.path.abspath(run.path), alert.id, alert.severity.word)


def _names(metric: Metric) -> list[str]:
    """All that a pin may call it."""
    names = [metric.key, printable(metric.key), metric.label]
    if metric.role:
        names.append(metric.role.value)
    return names

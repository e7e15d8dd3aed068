"""What the screens share: the latest snapshots, and what the user has marked."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rlwatch_tui.alerts.alert import Alert, Severity
from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.text import guess, plain
from rlwatch_tui.trainers.keys import TRAINERS_KEYS
from rlwatch_tui.trainers.roles import Role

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
    # Keys, labels or role names.
    pinned: list[str] = field(default_factory=list)
    acknowledged: set[tuple[Path, str, Severity]] = field(default_factory=set)
    notices: tuple[str, ...] = ()
    # Kept while their screen is closed, since making one reads every file.
    prompt_indexes: "dict[Path, PromptIndex]" = field(default_factory=dict)

    def run(self, path: Path) -> Snapshot:
        found = next((run for run in self.runs if run.path == path), None)
        return found or Snapshot(path.name, path)

    def pin_rank(self, metric: Metric) -> int | None:
        names = _names(metric)
        return next((index for index, name in enumerate(self.pinned) if name in names), None)

    def misspelt_pins(self, run: Snapshot) -> list[str]:
        """A pin that is like nothing here is for other runs, and no mistake."""
        doubtful = [pin for pin in self.pinned if not (pin in _ROLE_NAMES or pin in TRAINERS_KEYS)]
        if not doubtful:
            return []
        names = {name for metric in run.metrics for name in _names(metric)}
        return [
            plain(f"{pin} is pinned, but not logged{hint}")
            for pin in doubtful
            if pin not in names and (hint := guess(pin, names, likeness=0.9))
        ]

    def toggle_pin(self, metric: Metric) -> None:
        rank = self.pin_rank(metric)
        if rank is None:
            self.pinned.append(metric.key)
        else:
            del self.pinned[rank]

    def metrics(self, run: Snapshot) -> tuple[Metric, ...]:
        """A run's metrics, the pinned ones first."""
        if not self.pinned:
            return run.metrics
        ranks = {metric.key: self.pin_rank(metric) for metric in run.metrics}
        return tuple(sorted(run.metrics, key=lambda m: (ranks[m.key] is None, ranks[m.key])))

    def toggle_acknowledged(self, run: Snapshot, alert: Alert) -> None:
        # With its severity, so that an alert that gets worse asks for attention again.
        self.acknowledged ^= {(run.path, alert.id, alert.severity)}

    def acknowledged_ids(self, run: Snapshot) -> frozenset[str]:
        return frozenset(
            a.id for a in run.alerts if (run.path, a.id, a.severity) in self.acknowledged
        )


def _names(metric: Metric) -> tuple[str, ...]:
    return metric.key, metric.label, *([metric.role.value] if metric.role else [])

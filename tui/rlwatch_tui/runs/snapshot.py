"""A run as it stood at one moment. Frozen, so the screens and commands can use it freely."""

from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from rlwatch_tui.alerts.alert import Alert
from rlwatch_tui.alerts.liveness.checks import State
from rlwatch_tui.alerts.verdict.rollback import SavedCheckpoints
from rlwatch_tui.alerts.verdict.trigger import ChangedSettings
from rlwatch_tui.alerts.verdict.verdict import NO_DATA, Health, Verdict
from rlwatch_tui.sources.jobs.state import Host, ProcessState
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.trainers.roles import Role


class Unchecked(NamedTuple):
    """A check that could not run, and what it needs."""

    rule: str
    needs: str


class Metric(NamedTuple):
    key: str
    label: str
    series: SeriesView
    role: Role | None = None
    # The name of the reward function whose mean this is.
    part: str | None = None
    # It was logged regularly, and no longer is.
    stopped: bool = False
    # It is measured on held-out data.
    is_evaluation: bool = False
    # The keys under which its standard deviation and its evaluation would be logged.
    spread_key: str | None = None
    evaluation_key: str | None = None
    # What the trainer's file says of a key that has no role.
    help: str = ""
    # No trainer's file names its key, so its role was inferred.
    is_inferred: bool = False
    # Every row holds the same value.
    is_constant: bool = False
    # It counts or times the work, and says nothing of learning.
    is_bookkeeping: bool = False
    # It is a share, although it has no role.
    is_fraction: bool = False

    @property
    def is_share(self) -> bool:
        return self.is_fraction or (self.role is not None and self.role.is_share)


class Snapshot(NamedTuple):
    name: str
    path: Path
    state: State = State.WAITING
    verdict: Verdict = NO_DATA
    step: int | None = None
    max_steps: int | None = None
    # Every logged key, those that matter most to an RL run first.
    metrics: tuple[Metric, ...] = ()
    alerts: tuple[Alert, ...] = ()
    unavailable: tuple[Unchecked, ...] = ()
    muted: tuple[str, ...] = ()
    saved: SavedCheckpoints = SavedCheckpoints({})
    # The first step of each resumed attempt.
    resumes: tuple[int, ...] = ()
    # When each log says that its steps were made, and the step before which it counts.
    clocks: tuple[tuple[SeriesView, float], ...] = ()
    trainer: str = ""
    # The run's hyper-parameters, flat, under the trainer's own names.
    settings: Mapping[str, object] = {}
    # What was set differently at each resume.
    changed_settings: ChangedSettings = MappingProxyType({})
    # The files that its rows come from.
    logs: tuple[Path, ...] = ()
    # The kinds of log in use, the most up to date first.
    sources: tuple[str, ...] = ()
    # Whether data comes only when a checkpoint is saved.
    only_at_saves: bool = False
    # Whether the writer holds rows back until a block of them is full.
    is_held_back: bool = False
    written_at: float | None = None
    seconds_per_step: float | None = None
    # Set when data comes only with saves.
    next_save_step: int | None = None
    # How often we have seen new steps arrive at the head of the run, and whether we saw the
    # trainer at work last time that anything changed. History that is read counts for neither.
    arrivals: int = 0
    seen_alive: bool = False
    process: ProcessState | None = None
    host: Host = Host()
    # It was found through its job, and not through a path; or it stands in for such a run.
    is_job: bool = False
    is_placeholder: bool = False
    # The file in which to ask the callback to stop, and the mark of this attempt.
    stop_request: tuple[Path, str] | None = None
    stopped_by_us: bool = False
    # Its job ended and left no error, which is too little to act on.
    has_vanished: bool = False
    # Each log with the console's text, and a way to read its last so many bytes.
    consoles: tuple[tuple[Path, Callable[[int], bytes]], ...] = ()
    problems: tuple[Problem, ...] = ()
    # The share done, while a long read is under way; 1 once the rows are shown but not judged.
    loading: float | None = None

    @property
    def health(self) -> Health:
        return self.verdict.health

    @property
    def rank(self) -> tuple[int, bool, str]:
        """Sorts the worst first, and among equals those that still run."""
        return -self.health, self.state is State.FINISHED, self.name

    @property
    def seconds_left(self) -> float | None:
        if self.state is State.RUNNING and self.seconds_per_step and self.max_steps:
            return max(self.max_steps - (self.step or 0), 0) * self.seconds_per_step
        return None

    @property
    def alerts_by_urgency(self) -> list[Alert]:
        return sorted(self.alerts, key=lambda alert: alert.urgency)

    @property
    def reward_functions(self) -> frozenset[str]:
        return frozenset(metric.part for metric in self.metrics if metric.part is not None)

    def twin_of(self, metric: Metric) -> Metric | None:
        """This run's counterpart of another run's metric."""
        if metric.role:
            return self.metric(metric.role)
        return self.by_key(metric.key)

    def by_key(self, key: str | None) -> Metric | None:
        return next((metric for metric in self.metrics if metric.key == key), None)

    def metric(self, role: Role) -> Metric | None:
        return next((metric for metric in self.metrics if metric.role is role), None)

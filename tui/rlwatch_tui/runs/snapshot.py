"""A run as it stood at one moment. Frozen, so the screens and commands can use it freely."""

import math
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.alerts.alert import Alert
from rlwatch_tui.alerts.bottleneck import bottleneck
from rlwatch_tui.alerts.held_out import Evaluation
from rlwatch_tui.alerts.liveness.checks import State
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.verdict.rollback import SavedCheckpoints
from rlwatch_tui.alerts.verdict.verdict import NO_DATA, Health, Verdict
from rlwatch_tui.sources.find.checkpoints import Checkpoint
from rlwatch_tui.sources.jobs.status import Host, JobStatus
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.sources.run_data import Console, RunData, StopRequest
from rlwatch_tui.store.gauges import Gauges, Readings
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.store.slurm import SlurmJob
from rlwatch_tui.store.text import TextFindings
from rlwatch_tui.store.timing import Timing, split_step
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.work import Gauge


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


class Origin(Enum):
    """How a run came to be shown."""

    PATH = "path"
    # It was found through its job.
    JOB = "job"
    # It stands in while there is no job to show.
    PLACEHOLDER = "placeholder"


class Progress(NamedTuple):
    step: int | None = None
    max_steps: int | None = None
    seconds_per_step: float | None = None
    # The first step of each resumed attempt.
    resumes: tuple[int, ...] = ()
    # When each log says that its steps were made, and the step before which it counts.
    clocks: tuple[tuple[SeriesView, float], ...] = ()
    # Set when data comes only with saves.
    next_save_step: int | None = None

    @classmethod
    def of(cls, data: RunData, seconds_per_step: float | None, state: State) -> "Progress":
        facts = data.facts
        timed = [log for log in data.used_logs if log.times]
        # A progress bar's times are whole seconds, so they serve only if no log has a clock.
        clocked = [log for log in timed if log.has_clock] or timed
        next_save = None
        if data.comes_only_at_saves and facts.save_steps and not state.has_ended:
            next_save = ((facts.step or 0) // facts.save_steps + 1) * facts.save_steps
            next_save = min(next_save, facts.max_steps or next_save)
        return cls(
            step=facts.step,
            max_steps=facts.max_steps,
            seconds_per_step=seconds_per_step,
            resumes=data.resumes,
            clocks=tuple((log.times, log.used_until or 0) for log in clocked),
            next_save_step=next_save,
        )


class Workload(NamedTuple):
    """Where the time goes, and what the rollouts do."""

    timing: Timing = Timing()
    # A sentence on the largest phase, and one on what to do about it.
    bottleneck: str = ""
    gauges: Mapping[Gauge, Readings] = {}
    environments: Mapping[str, Gauges] = {}

    @classmethod
    def of(cls, history: History) -> "Workload":
        timing = split_step(history)
        sentence = bottleneck(timing, Past(history, history.store.last_step or 0))
        return cls(timing, sentence, history.instruments.gauges, history.instruments.environments)


class EarlierAlert(NamedTuple):
    """An alert of an attempt that was abandoned. It is history, and never fires."""

    alert: Alert
    # The first step that the next attempt made again.
    resumed_at: int


class Judgement(NamedTuple):
    verdict: Verdict = NO_DATA
    alerts: tuple[Alert, ...] = ()
    unavailable: tuple[Unchecked, ...] = ()
    muted: tuple[str, ...] = ()
    earlier_alerts: tuple[EarlierAlert, ...] = ()


class LivenessStatus(NamedTuple):
    state: State = State.WAITING
    # When the trainer last made progress.
    written_at: float | None = None
    # How often we have seen new steps arrive at the head of the run. History does not count.
    arrivals: int = 0
    # We saw the trainer at work when the logs last changed, and can still read them.
    seen_alive: bool = False
    # All that has been read of the run was there before watching began.
    is_history: bool = False
    stopped_by_us: bool = False
    # Its job ended and left no error, which is too little to act on.
    has_vanished: bool = False


class RunSettings(NamedTuple):
    trainer: str = ""
    # The run's hyper-parameters, flat, under the trainer's own names.
    values: Mapping[str, object] = {}
    # What was set differently at each resume.
    changes: Mapping[int, Mapping[str, tuple[object, object]]] = {}


class Logs(NamedTuple):
    """Where the rows come from, and how reading them goes."""

    paths: tuple[Path, ...] = ()
    # The kinds of log in use, the most up to date first.
    formats: tuple[str, ...] = ()
    # Data comes only when a checkpoint is saved.
    only_at_saves: bool = False
    # The writer holds rows back until a block of them is full.
    is_held_back: bool = False
    consoles: tuple[Console, ...] = ()
    stop_request: StopRequest | None = None
    problems: tuple[Problem, ...] = ()
    # The share done, until the run has been read and judged for the first time.
    loading: float | None = None
    # The run has ended, and its last completions are still being read.
    awaits_text: bool = False

    @classmethod
    def of(cls, data: RunData, problems: tuple[Problem, ...]) -> "Logs":
        formats = dict.fromkeys(log.format for log in data.current_logs)
        return cls(
            paths=tuple(log.path for log in data.used_logs),
            formats=tuple(each.name for each in sorted(formats, key=lambda each: each.delay)),
            only_at_saves=data.comes_only_at_saves,
            is_held_back=data.proven_silence < math.inf,
            consoles=data.consoles,
            stop_request=data.stop_request,
            problems=problems,
        )


class Remote(NamedTuple):
    """Where a run is that another host's rlwatch tells us of."""

    # As the user gave it to ssh.
    host: str
    # The run's path there.
    path: Path
    # When the host was last heard from, while it cannot be reached.
    lost_at: float | None = None


class Snapshot(NamedTuple):
    name: str
    path: Path
    origin: Origin = Origin.PATH
    progress: Progress = Progress()
    # Every logged key, those that matter most to an RL run first.
    metrics: tuple[Metric, ...] = ()
    evaluation: Evaluation = Evaluation()
    text: TextFindings = TextFindings()
    workload: Workload = Workload()
    judgement: Judgement = Judgement()
    liveness: LivenessStatus = LivenessStatus()
    settings: RunSettings = RunSettings()
    saved: SavedCheckpoints = SavedCheckpoints({})
    # The same checkpoints as in `saved`, in order, with their layouts and kept copies.
    checkpoints: tuple[Checkpoint, ...] = ()
    job: JobStatus | None = None
    # The job's machine, or else what a tracker recorded of it.
    host: Host = Host()
    logs: Logs = Logs()
    remote: Remote | None = None

    @property
    def own_path(self) -> Path:
        """Its path on the machine that it is on."""
        return self.remote.path if self.remote else self.path

    @property
    def slurm(self) -> SlurmJob | None:
        return self.job.slurm if self.job else None

    @property
    def step(self) -> int | None:
        return self.progress.step

    @property
    def state(self) -> State:
        return self.liveness.state

    @property
    def verdict(self) -> Verdict:
        return self.judgement.verdict

    @property
    def alerts(self) -> tuple[Alert, ...]:
        return self.judgement.alerts

    @property
    def problems(self) -> tuple[Problem, ...]:
        return self.logs.problems

    @property
    def health(self) -> Health:
        return self.verdict.health

    @property
    def rank(self) -> tuple[int, bool, bool, str]:
        """Sorts the worst first, and among equals those that still run. Other work comes last."""
        is_other_work = bool(self.job and not (self.job.trains or self.metrics))
        return -self.health, is_other_work, self.state is State.FINISHED, self.name

    @property
    def seconds_left(self) -> float | None:
        progress = self.progress
        if self.state is State.RUNNING and progress.seconds_per_step and progress.max_steps:
            return max(progress.max_steps - (self.step or 0), 0) * progress.seconds_per_step
        return None

    @property
    def alerts_by_urgency(self) -> list[Alert]:
        return sorted(self.alerts, key=lambda alert: alert.urgency)

    @property
    def last_good_checkpoint(self) -> Checkpoint | None:
        named = self.verdict.last_good_checkpoint
        return next((each for each in self.checkpoints if each.path == named), None)

    def checkpoint_at(self, step: int | None) -> Checkpoint | None:
        return next((each for each in self.checkpoints if each.step == step), None)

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

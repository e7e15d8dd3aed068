"""The host's memory or a GPU's, logged or sampled, climbs steadily.

A warning; info if the run is known to end before the memory does.
"""

import math
from typing import ClassVar

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Finding, NoFinding, Rule
from rlwatch_tui.stats.climb import Climb, steady_climb
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.text.formatting import from_to, number
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.work import Gauge

# A climb is sought in the whole run, and in so many of the latest rows, for one that began late.
_WHOLE_RUN_ROWS = 300
_LATEST_ROWS = (480, 120, 60, 30, 18)
_LEAST_GB = 1.0
_PRESENT_ROWS = 5
_LENGTH_ROWS = 10


class MemoryGrowth(Rule[Climb]):
    name = "memory-growth"
    traits = Traits(
        "Memory climbs from step to step and does not level off. That is likely a leak, and the "
        "job will be killed when there is no more.",
        "memory climbed",
    )
    settings = ("growth",)
    follows = ()
    applies_to_supervised = True
    is_optional = True
    evaluations_to_fire = 2
    max_stride = 25

    gauge: ClassVar[Gauge]
    subject: ClassVar[str]
    remedy: ClassVar[str]
    # The share by which it must have grown.
    growth: float = 0.2

    def room(self, past: Past, used: float) -> float | None:
        """The GB that are left, if the limit is known."""
        raise NotImplementedError

    def is_explained(self, climb: Climb, past: Past) -> bool:
        return False

    def followed(self, history: History) -> tuple[str, SeriesView] | None:
        readings = history.instruments.gauges.get(self.gauge)
        return readings[:2] if readings else None

    def judge(self, past: Past) -> Finding[Climb] | NoFinding:
        readings = past.instruments.gauges[self.gauge]
        # Once it is known, any climb keeps the alert on: a share of a larger level takes longer.
        growth = 0 if self.active_finding else self.growth
        least = _LEAST_GB * self.hysteresis_factor
        latest = readings.last_rows(_LATEST_ROWS[0], past.step)
        whole = readings.sample(_WHOLE_RUN_ROWS, past.step)
        for rows in (whole, *(latest[-rows:] for rows in _LATEST_ROWS if rows < past.row_count)):
            climb = steady_climb(rows)
            if climb is None or climb.after - climb.before < max(growth * climb.before, least):
                continue
            if not self.is_explained(climb, past):
                return self._finding(climb, past)
        return FINE

    def _finding(self, climb: Climb, past: Past) -> Finding[Climb]:
        active = self.active_finding
        if active and active.evidence.first_step < climb.first_step:
            climb = climb._replace(
                first_step=active.evidence.first_step, before=active.evidence.before
            )
        ends_first = (past.planned_steps or math.inf) < (self._last_step(climb, past) or 0)
        return Finding(Severity.INFO if ends_first else Severity.WARNING, climb.first_step, climb)

    def _used(self, past: Past) -> float:
        return past.gauge_rows(self.gauge, _PRESENT_ROWS).median

    def _last_step(self, climb: Climb, past: Past) -> int | None:
        room = self.room(past, self._used(past))
        return None if room is None else past.step + int(max(room, 0) / climb.per_step)

    def explain(self, finding: Finding[Climb], past: Past) -> Wording:
        climb = finding.evidence
        change = f"{from_to(climb.before, self._used(past))} GB"
        message = (
            f"Since step {finding.onset:,} {self.subject} has climbed {change}, "
            f"by {number(climb.per_step, 2)} GB a step."
        )
        advice = [
            self.remedy,
            "Until it is found, save more often ({save_interval}), and restart from a save.",
        ]
        if last_step := self._last_step(climb, past):
            message += f" It will run out near step {last_step:,}{_last_save(last_step, past)}."
        return Wording(
            message,
            f"{self.subject} climbed {change}",
            advise(past, *advice),
            wasted=0,
            clause=f"{self.subject} climbed {change}",
        )


def _last_save(last_step: int, past: Past) -> str:
    if past.planned_steps and past.planned_steps < last_step:
        return ", after the run has ended"
    if not past.save_steps:
        return ""
    save = last_step // past.save_steps * past.save_steps
    return f"; the last save before that is at step {save:,}" if save else ", before the first save"


class HostMemoryGrowth(MemoryGrowth):
    gauge = Gauge.HOST_MEMORY
    subject = "the host's memory"
    remedy = (
        "Find the process that grows (top): often a reward function, a tool or a logger's cache."
    )

    def room(self, past: Past, used: float) -> float | None:
        return past.memory.host_room


class GpuMemoryGrowth(MemoryGrowth):
    gauge = Gauge.GPU_MEMORY
    subject = "GPU memory"
    remedy = "Look for tensors that are kept from step to step, as by a callback or a metric."

    def room(self, past: Past, used: float) -> float | None:
        return None if past.memory.gpu_size is None else past.memory.gpu_size - used

    def is_explained(self, climb: Climb, past: Past) -> bool:
        """Longer completions need more, and stop at their cap."""
        before = past.first_rows(Role.LENGTH, _LENGTH_ROWS, since=climb.first_step)
        now = past.last_rows(Role.LENGTH, _LENGTH_ROWS)
        return bool(before and now) and now.mean * climb.before >= before.mean * climb.after

"""One environment's reward, or one evaluation set's score, drops to nothing while others go on.

A warning.
"""

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.dead_environments import (
    DeadEnvironment,
    dead_in_evaluation,
    dead_in_training,
)
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Finding, NoFinding, Rule
from rlwatch_tui.alerts.rules.tool_errors import quoted_error
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.text.formatting import from_to, listing, plain
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.work import Gauge

_LATEST_ROWS = 10

DeadEnvironments = tuple[DeadEnvironment, ...]


class EnvironmentFailure(Rule[DeadEnvironments]):
    name = "environment-failure"
    traits = Traits(
        "One environment or data source suddenly scores nothing, while the others go on. Its "
        "sandbox, tools or grader has likely broken.",
        "an environment failed",
        leads_to=(
            "tool-errors",
            "reward-collapse",
            "zero-std",
            "plateau",
            "slowdown",
            "dead-reward",
        ),
    )
    follows = (Role.REWARD,)
    reads_text = True
    is_optional = True
    evaluations_to_resolve = 3

    def followed(self, history: History) -> tuple[str, SeriesView] | None:
        if max(len(history.instruments.environments), len(history.evaluation.sets)) < 2:
            return None
        return super().followed(history)

    def prepare(self, past: Past) -> None:
        self._evaluations = 0
        self._dead_sets: list[DeadEnvironment] = []

    def judge(self, past: Past) -> Finding[DeadEnvironments] | NoFinding:
        evaluations = past.evaluation.steps.count_through(past.step)
        if evaluations != self._evaluations:
            self._evaluations = evaluations
            self._dead_sets = dead_in_evaluation(past)
        dead = (*dead_in_training(past), *self._dead_sets)
        if dead:
            return Finding(Severity.WARNING, min(each.onset for each in dead), dead)
        # In time its earlier level leaves the rows that are looked at.
        active = self.active_finding
        if active and any(_has_not_risen(each, past) for each in active.evidence):
            return active
        return FINE

    def explain(self, finding: Finding[DeadEnvironments], past: Past) -> Wording:
        first = finding.evidence[0]
        name = plain(first.name)
        subject = f"the evaluation on {name}" if first.is_evaluation else f"the reward of {name}"
        drop = f"dropped {from_to(first.before, first.now)}"
        others = [
            each for each in dict.fromkeys(plain(e.name) for e in finding.evidence) if each != name
        ]
        also = f", as did {listing(others)}" if others else ""
        message = (
            f"At step {first.onset:,} {subject} {drop}{also}, while the others went on. "
            f"Its sandbox or grader has likely broken.{quoted_error(past, first.name)}"
        )
        advice = (
            "Run one task of {name} by hand: is its sandbox, tool or grader up?",
            "Until it is mended, leave {name} out, or mask its failed rollouts.",
        )
        return Wording(
            message,
            f"{name} {drop}",
            advise(past, *advice, name=name),
            wasted=0,
            states_cause=True,
            clause=f"{name} dropped to nothing",
            gauge_key=first.key,
        )


def _has_not_risen(dead: DeadEnvironment, past: Past) -> bool:
    gauges = past.instruments.environments.get(dead.name)
    latest = gauges[Gauge.REWARD].last_rows(_LATEST_ROWS, past.step) if gauges else None
    return bool(latest and latest.mean < dead.now + (dead.before - dead.now) / 4)

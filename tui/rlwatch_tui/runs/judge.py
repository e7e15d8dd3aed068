"""Runs the rules on a run's data. It touches no file and no clock."""

from collections.abc import Iterator
from typing import NamedTuple

from rlwatch_tui.alerts.alert import Alert
from rlwatch_tui.alerts.engine import Engine
from rlwatch_tui.alerts.held_out import Evaluation, evaluate
from rlwatch_tui.alerts.overruling import overruled
from rlwatch_tui.alerts.rules.custom import Custom
from rlwatch_tui.alerts.rules.held_out_fall import HeldOutFall
from rlwatch_tui.config.config import Config
from rlwatch_tui.runs.earlier_alerts import EarlierJudge
from rlwatch_tui.runs.memory import MemoryRecorder
from rlwatch_tui.runs.metrics import list_metrics
from rlwatch_tui.runs.snapshot import EarlierAlert, Metric, Unchecked, Workload
from rlwatch_tui.sources.jobs.status import Host
from rlwatch_tui.sources.run_data import RunData
from rlwatch_tui.store.history import History
from rlwatch_tui.store.text import TextFindings
from rlwatch_tui.text.formatting import guess
from rlwatch_tui.trainers.roles import Role


class Findings(NamedTuple):
    """What the rules made of a run's rows."""

    trainer: str = ""
    metrics: tuple[Metric, ...] = ()
    alerts: tuple[Alert, ...] = ()
    evaluation: Evaluation = Evaluation()
    text: TextFindings = TextFindings()
    workload: Workload = Workload()
    earlier_alerts: tuple[EarlierAlert, ...] = ()
    unavailable: tuple[Unchecked, ...] = ()
    # Some rule could judge the run, and none failed.
    checks_ran: bool = False
    # Faults of our own in a rule, and keys that the config names in vain.
    notices: tuple[str, ...] = ()


class RunJudge:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.history = History(config.roles)
        self._engine = self._new_engine(reads_text=False)
        self._text_engine = self._new_engine(reads_text=True)
        self._memory = MemoryRecorder()
        self._earlier = EarlierJudge(config)
        # Those of the last data that was judged to its end.
        self.findings = Findings()

    def update(self, data: RunData, text: TextFindings, host: Host) -> Iterator[None]:
        """Judge what differs from the last data. It yields between batches of rows.

        After an error, nothing counts as judged, so the next call starts from the first row.
        """
        try:
            memory = self._memory.update(data, host)
            changed_from = self.history.update(
                data.store, data.clock, data.facts.settings, data.facts.max_steps, memory
            )
            self.history.save_steps = data.facts.save_steps
            self.history.why_incomplete = _why_incomplete(data)
            yield from self._engine.catch_up(self.history, changed_from)
            changed_from = min(changed_from, self.history.take_text(text))
            yield from self._text_engine.catch_up(self.history, changed_from)
            yield from self._earlier.update(data)
            self.findings = self._collect()
        except Exception:
            self.history = History(self._config.roles)
            self._engine = self._new_engine(False, self.findings.alerts)
            self._text_engine = self._new_engine(True, self.findings.alerts)
            raise

    def _new_engine(self, reads_text: bool, earlier: tuple[Alert, ...] = ()) -> Engine:
        rules = [rule for rule in self._config.rules() if rule.reads_text == reads_text]
        names = {rule.name for rule in rules}
        return Engine(rules, tuple(alert for alert in earlier if alert.rule in names))

    def _alerts(self) -> tuple[Alert, ...]:
        """Two witnesses of a hack that speak at the same step are one alert."""
        by_id = {alert.id: alert for alert in self._text_engine.alerts}
        alerts = [alert for alert in self._engine.alerts if alert.id not in by_id]
        return overruled(sorted((*alerts, *by_id.values()), key=lambda alert: alert.fired_step))

    def _unavailable(self) -> tuple[Unchecked, ...]:
        of_text = [rule for rule in self._text_engine.unavailable if isinstance(rule, Custom)]
        rules = (*self._engine.unavailable, *of_text)
        return tuple(
            Unchecked(rule.name, rule.lacks(self.history)) for rule in rules if not rule.is_optional
        )

    def _collect(self) -> Findings:
        engine = self._engine
        history = self.history
        evaluation = self._evaluation()
        return Findings(
            trainer=history.trainer.name,
            metrics=list_metrics(history, evaluation),
            alerts=self._alerts(),
            evaluation=evaluation,
            text=history.text,
            workload=Workload.of(history),
            earlier_alerts=self._earlier.alerts,
            unavailable=self._unavailable(),
            checks_ran=engine.checks_ran and not self._text_engine.failures,
            notices=(*engine.notices, *self._text_engine.notices, *self._unlogged_roles()),
        )

    def _evaluation(self) -> Evaluation:
        rule = HeldOutFall(**self._config.thresholds.get(HeldOutFall.name, {}))
        return evaluate(self.history.evaluation, least_fall=rule.least_eval_fall)

    def _unlogged_roles(self) -> Iterator[str]:
        """Warn when a key named under [roles] is not logged, and the default is used."""
        logged = self.history.store.series
        for role, key in self._config.roles.items():
            awaits_evaluation = role is Role.EVAL_REWARD and role not in self.history.keys
            if logged and key not in logged and not awaits_evaluation:
                yield f"the config's {role.value} key {key} is not logged{guess(key, logged)}"


def _why_incomplete(data: RunData) -> str | None:
    problem = next((problem for problem in data.problems if problem.hides_latest), None)
    return f"{problem.path.name}: {problem.cause}" if problem else None

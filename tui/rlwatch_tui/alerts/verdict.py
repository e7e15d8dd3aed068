"""The one or two sentences that say how a run is doing."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from rlwatch_tui.alerts.alert import Alert, Severity
from rlwatch_tui.alerts.progress import describe_progress
from rlwatch_tui.store.history import History


class Health(IntEnum):
    UNKNOWN = 0
    OK = 1
    WARNING = 2
    CRITICAL = 3

    @property
    def word(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Verdict:
    health: Health
    summary: str
    cause: Alert | None = None

    @property
    def advice(self) -> tuple[str, ...]:
        return self.cause.wording.advice if self.cause else ()


NO_DATA = Verdict(Health.UNKNOWN, "No metrics have been logged yet.")


def reach_verdict(history: History, alerts: Sequence[Alert], checks_ran: bool) -> Verdict:
    loud = [alert for alert in alerts if alert.current and alert.current > Severity.INFO]
    if not loud:
        if not history.store:
            return NO_DATA
        return Verdict(Health.OK if checks_ran else Health.UNKNOWN, describe_progress(history))
    cause = min(loud, key=lambda alert: alert.urgency)
    return Verdict(Health(cause.current or 0), cause.wording.message, cause)

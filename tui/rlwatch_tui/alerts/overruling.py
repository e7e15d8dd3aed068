"""Broken text overrules what the metrics alone suggest, such as that the task is solved."""

from collections.abc import Sequence

from rlwatch_tui.alerts.alert import Alert
from rlwatch_tui.alerts.rules.degenerate_text import DegenerateText
from rlwatch_tui.store.text import Fault

# Their diagnosis and advice assume that the model still writes sense.
_OVERRULED = ("zero-std", "plateau", "dead-reward", "length-shift", "entropy-collapse")
_TRUNCATION = "truncation"
# The faults that keep a completion from ending.
_ENDLESS = (Fault.LOOP.key, Fault.GIBBERISH.key)


def broken_text(alerts: Sequence[Alert]) -> Alert | None:
    firing = (each for each in alerts if each.needs_attention and each.wording.text_key)
    return next((each for each in firing if each.rule == DegenerateText.name), None)


def overruled(alerts: Sequence[Alert]) -> tuple[Alert, ...]:
    """The same alerts. Those that broken text explains keep their evidence and take its advice."""
    broken = broken_text(alerts)
    if broken is None:
        return tuple(alerts)
    rules = (*_OVERRULED, _TRUNCATION) if broken.metric in _ENDLESS else _OVERRULED
    return tuple(
        _explained_by(broken, alert) if alert.current and alert.rule in rules else alert
        for alert in alerts
    )


def _explained_by(broken: Alert, alert: Alert) -> Alert:
    evidence = alert.wording.message.partition(". ")[0].rstrip(".")
    wording = alert.wording._replace(
        message=f"{evidence}. The text is broken.",
        advice=broken.wording.advice,
        states_cause=False,
        weights_unharmed=False,
    )
    return alert._replace(wording=wording)

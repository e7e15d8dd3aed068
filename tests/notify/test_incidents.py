"""Events and incidents, from a real run read a few rows at a time."""

import json
import time

import pytest

from rlwatch_tui.alerts.alert import Severity
from rlwatch_tui.notify.events import Changes, alert_events
from rlwatch_tui.notify.incidents import Incidents
from rlwatch_tui.notify.message import message_for
from tests.support.logs import as_json_lines
from tests.support.recorded import last_state
from tests.support.runs import DirectRun, changed, dead, healthy

ROWS = healthy(300)


def watch(tmp_path, batches, told):
    """What `told` makes of each change, as (event, rule) pairs."""
    run, changes, seen = DirectRun(tmp_path / "log"), Changes(), []
    for rows in batches:
        with (tmp_path / "log").open("ab") as file:
            file.write(as_json_lines(rows))
        run.refresh(time.time())
        for change in changes.since_last([run.snapshot]):
            seen += [(event.kind, event.alert and event.alert.rule) for event in told(change)]
    return seen


def in_batches(rows, size=1):
    return [rows[start : start + size] for start in range(0, len(rows), size)]


@pytest.mark.parametrize("size", [1, 7, 50])
def test_a_blow_up_is_one_incident(tmp_path, recorded, size):
    rows = json.loads(last_state(recorded("kl-blowup")).read_text())["log_history"]
    seen = watch(tmp_path, in_batches(rows, size), Incidents(Severity.CRITICAL).events)
    assert seen == [("raised", "kl-explosion")]


def test_it_can_be_limited_to_named_rules(tmp_path, recorded):
    rows = json.loads(last_state(recorded("kl-blowup")).read_text())["log_history"]
    seen = watch(tmp_path, in_batches(rows, 5), Incidents(Severity.CRITICAL, ["zero-std"]).events)
    assert seen == [("raised", "zero-std")]


def test_escalation_and_recovery(tmp_path):
    rows = dead(changed(ROWS, 100, 180, completions__clipped_ratio=1.0), 150, 180)
    seen = watch(tmp_path, in_batches(rows, 5), Incidents(Severity.WARNING).events)
    assert [kind for kind, _ in seen] == ["raised", "escalated", "resolved"]


def test_an_unrelated_critical_is_an_incident_of_its_own(tmp_path):
    rows = changed(dead(ROWS, 100, reward=2.0), 280, grad_norm=float("nan"))
    seen = watch(tmp_path, in_batches(rows, 5), Incidents(Severity.CRITICAL).events)
    assert seen == [("raised", "zero-std"), ("raised", "non-finite")]


def test_each_alert_is_announced_once_at_each_turn(tmp_path):
    rows = changed(ROWS, 100, 110, grad_norm=float("nan"))
    assert watch(tmp_path, in_batches(rows[:130]), alert_events) == [
        (kind, "non-finite") for kind in ("raised", "escalated", "resolved")
    ]


def test_a_resume_from_before_the_onset_resolves_it(tmp_path):
    batches = [ROWS[:100], dead(ROWS, 120, reward=2.0)[100:150], ROWS[100:105]]
    assert watch(tmp_path, batches, alert_events) == [
        ("raised", "zero-std"),
        ("resolved", "zero-std"),
    ]


@pytest.mark.parametrize(("then", "word"), [(ROWS[:5], "Restarted"), (ROWS[150:], "Recovered")])
def test_a_restart_is_not_called_a_recovery(tmp_path, then, word):
    incidents, titles = Incidents(Severity.CRITICAL), []

    def told(change):
        titles.extend(message_for(event).title.split()[0] for event in incidents.events(change))
        return []

    watch(tmp_path, [changed(ROWS, 140, grad_norm=float("nan"))[:150], then], told)
    assert titles == ["CRITICAL", word]

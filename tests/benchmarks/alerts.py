"""False alarms and detection delays: `python -m tests.benchmarks.alerts [HEALTHY_RUN ...]`.

The noise comes from our recorded healthy runs, and from any others given.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median

from rlwatch_tui.alerts.alert import Severity
from tests.support.recorded import HEALTHY, unpack
from tests.support.runs import Judge
from tests.support.simulation import FAULTS, FORMS, delay, noise_of, simulate, with_evaluations

RUNS, STEPS = 200, 5000
FAULTY_RUNS, FAULTY_STEPS, FAULT_STEP = 20, 1500, 1001


def false_alarms(noises):
    print(f"| {RUNS} runs of {STEPS:,} steps | With a critical | With a warning |\n|---|---|---|")
    for name, form in FORMS.items():
        runs = {severity: Counter() for severity in (Severity.CRITICAL, Severity.WARNING)}
        for seed in range(RUNS):
            rows = form(simulate(noises[seed % len(noises)], STEPS, seed), seed)
            alerts = Judge().add(with_evaluations(rows, seed))
            for severity, counter in runs.items():
                rules = {alert.rule for alert in alerts if alert.severity is severity}
                counter.update([*rules, "any"] if rules else [])
        cells = (
            f"{counter.pop('any', 0)} {dict(counter.most_common()) or ''}"
            for counter in runs.values()
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def delays(noises):
    print(
        f"\n| Median delay in steps (worst) | {' | '.join(FORMS)} |\n|{'---|' * (len(FORMS) + 1)}"
    )
    healthy = [simulate(noises[s % len(noises)], FAULTY_STEPS, s) for s in range(FAULTY_RUNS)]
    for rule, (_, fault) in FAULTS.items():
        cells = []
        for form in FORMS.values():
            runs = (form(fault(rows, FAULT_STEP), seed) for seed, rows in enumerate(healthy))
            judges = [(judge := Judge(), judge.add(rows))[0] for rows in runs]
            able = [judge for judge in judges if judge.was_checked(rule, FAULT_STEP)]
            found = [d for j in able if (d := delay(j.engine.alerts, rule, FAULT_STEP)) is not None]
            missed = f", {len(able) - len(found)} of {len(able)} missed" * (len(found) < len(able))
            cells.append(f"{median(found or [0]):.0f} ({max(found, default=0)}){missed}")
        print(f"| `{rule}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        paths = [*(unpack(name, Path(scratch)) for name in HEALTHY), *map(Path, sys.argv[1:])]
        real = [noise_of(path) for path in paths]
    false_alarms(real)
    delays(real)

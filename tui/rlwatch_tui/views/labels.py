"""Short phrases about a run that the screens and the commands share."""

import os
from collections import Counter
from collections.abc import Iterable

from rlwatch_tui.alerts.alert import Alert, Severity
from rlwatch_tui.alerts.liveness.checks import State
from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.sources.formats.format import ROLLOUTS
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.text.formatting import count, duration, listing, number, percent, plain, seconds
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.spelling import words

PER_STEP_WAYS = 'report_to="tensorboard", --log FILE, or the LiveLog callback'
_MAX_LATEST = 7
# Before an age, "events" would read as a count.
_SOURCE_WORDS = {"events": "TensorBoard"}


def freshness_hint(run: Snapshot) -> str | None:
    """How to get data sooner, for a run whose rows come late or only with each save."""
    if run.logs.is_held_back and run.state in (State.RUNNING, State.UNKNOWN, State.WAITING):
        return (
            "W&B before 0.31 writes 32 kB at a time, so rows come late. Upgrade, or add --log FILE."
        )
    if not run.logs.only_at_saves or run.state is not State.RUNNING:
        return None
    return f"Checkpoints only. For every step: {PER_STEP_WAYS}."


def progress(run: Snapshot) -> str:
    if run.step is None:
        return ""
    if run.progress.max_steps:
        return f"step {run.step:,} / {run.progress.max_steps:,}"
    return f"step {run.step:,}"


def time_left(run: Snapshot, now: float) -> str:
    """Until Slurm's limit."""
    left = run.slurm.seconds_left(now) if run.slurm else None
    return "" if left is None else duration(left)


def place(run: Snapshot, now: float) -> str:
    """Where it runs, if not simply on this machine."""
    facts = [run.remote.host if run.remote else ""]
    if run.slurm:
        left = time_left(run, now)
        facts += [f"job {run.slurm.id}", run.slurm.nodes, left and f"{left} left"]
    return dotted(facts)


def state(run: Snapshot) -> str:
    if run.slurm and (run.state is State.WAITING or not run.metrics):
        return run.slurm.state_words
    return "" if run.state is State.UNKNOWN else run.state.value


def outline(run: Snapshot) -> str:
    """What stays true of a run in a report that is read later."""
    facts = [progress(run), state(run)]
    if run.settings.trainer != "unknown":
        facts.append(run.settings.trainer)
    return dotted(facts)


def dotted(phrases: Iterable[str | None]) -> str:
    """Those that are not empty, on one line."""
    return " · ".join(filter(None, phrases))


def share_done(run: Snapshot) -> float | None:
    if run.step is None or not run.progress.max_steps:
        return None
    return min(run.step / run.progress.max_steps, 1.0)


def status(run: Snapshot, now: float) -> list[str]:
    """The run's state and how fresh the data is, the most important first."""
    facts = [f"on {run.remote.host}"] if run.remote else []
    if run.state not in (State.RUNNING, State.UNKNOWN):
        by_whom = " by rlwatch" if run.liveness.stopped_by_us else ""
        facts.append(state(run) + by_whom)
    if run.liveness.written_at is not None:
        source = next(iter(run.logs.formats), "data")
        facts.append(
            f"{_SOURCE_WORDS.get(source, source)} {duration(now - run.liveness.written_at)} old"
        )
    if run.progress.next_save_step is not None:
        facts.append(f"next save {run.progress.next_save_step:,}")
    if run.seconds_left is not None:
        facts.append(f"eta {duration(run.seconds_left)}")
    if left := time_left(run, now):
        facts.append(f"{left} left")
    if run.job and run.job.alive:
        facts.append(run.job.label.lower())
    if run.progress.seconds_per_step and run.state is State.RUNNING:
        facts.append(f"{seconds(run.progress.seconds_per_step)}/step")
    return facts


def severity(alert: Alert) -> str:
    """Capitals mean that it needs attention now."""
    if alert.current and alert.needs_attention:
        return alert.current.name
    return alert.severity.word


def span(alert: Alert) -> str:
    # A spike is over at once, although its alert stays on for a while.
    if alert.current and not alert.momentary:
        return f"{alert.onset_step:,} → now"
    if alert.momentary and alert.last_step == alert.onset_step:
        return f"{alert.onset_step:,}"
    return f"{alert.onset_step:,}–{alert.last_step:,}"


def alert_cells(alert: Alert) -> tuple[str, str, str]:
    """How an alert's row begins, in every table of alerts."""
    return severity(alert), alert.rule, span(alert)


def alert_style(alert: Alert) -> str:
    return (alert.current or alert.severity).word


def notice(run: Snapshot, problem: Problem) -> str:
    """A problem, with its file named as briefly as is clear within the run."""
    name = problem.path.name or str(problem.path)
    if problem.path != run.path and problem.path.is_relative_to(run.path):
        name = str(problem.path.relative_to(run.path))
    return plain(f"{name}: {problem.cause}")


def earlier_incident(run: Snapshot) -> str | None:
    """The worst alert of the last abandoned attempt that had any."""
    earlier = [each for each in run.judgement.earlier_alerts if each.alert.severity > Severity.INFO]
    if not earlier:
        return None
    resumed_at = earlier[-1].resumed_at
    alerts = (each.alert for each in earlier if each.resumed_at == resumed_at)
    worst = min(alerts, key=lambda alert: (-alert.severity, alert.onset_step))
    return f"Resumed at step {resumed_at:,}, after {worst.rule} at {worst.onset_step:,}."


def without_alerts(run: Snapshot) -> str:
    if incident := earlier_incident(run):
        return f"None now. {incident}"
    if has_unchecked(run):
        checks = count(len(run.judgement.unavailable), "check")
        return f"None. {checks} could not run; press a to see why."
    if run.judgement.muted:
        return f"None. Muted: {', '.join(run.judgement.muted)}."
    return "None."


def value(metric: Metric, amount: float) -> str:
    return percent(amount) if metric.is_share else number(amount)


def latest(metric: Metric) -> str:
    return "no data" if metric.stopped else value(metric, metric.series.last_value)


def latest_values(run: Snapshot) -> str:
    main = [metric for metric in run.metrics if metric.role] or run.metrics
    return ", ".join(f"{metric.label} {latest(metric)}" for metric in main[:_MAX_LATEST])


def has_unchecked(run: Snapshot) -> bool:
    """With no reward most checks cannot run, and a summary gains nothing by listing them."""
    return bool(run.judgement.unavailable and run.metric(Role.REWARD))


def unchecked(run: Snapshot) -> str:
    """The checks that could not run, by what they need."""
    rules: dict[str, list[str]] = {}
    for rule, needs in run.judgement.unavailable:
        rules.setdefault(needs or "a fix in rlwatch", []).append(rule)
    clauses = []
    for need, names in rules.items():
        verb = "needs" if len(names) == 1 else "need"
        clauses.append(f"{listing(names)} {verb} {need}")
    return "; ".join(clauses) + "."


def tally(runs: Iterable[Snapshot]) -> tuple[str, ...]:
    """How many runs have each health, the worst first."""
    counts = Counter(run.health for run in runs)
    return tuple(f"{counts[health]} {health.word}" for health in sorted(counts, reverse=True))


def inferred_key(metric: Metric) -> str:
    """The key that was taken for a role by its words, if it reads otherwise."""
    if metric.is_inferred and metric.role and words(metric.key) != words(metric.role.value):
        return plain(metric.key)
    return ""


def inferred(run: Snapshot) -> str:
    if ROLLOUTS.name in run.logs.formats:
        return "reward is worked out from the completions, since no log gives it"
    named = (metric for metric in run.metrics if inferred_key(metric))
    return ", ".join(f"{metric.label} is {inferred_key(metric)}" for metric in named)


def common_start(names: list[str]) -> str:
    return os.path.commonprefix(names)  # noqa: RUF071 (these are no paths)

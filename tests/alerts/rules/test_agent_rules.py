"""Environments, tools, lag, memory and gross slowdowns."""

import random

import pytest

from rlwatch_tui.alerts.alert import Severity
from rlwatch_tui.alerts.rules.environment_failure import EnvironmentFailure
from rlwatch_tui.alerts.rules.memory_growth import GpuMemoryGrowth, HostMemoryGrowth
from rlwatch_tui.alerts.rules.slowdown import Slowdown
from rlwatch_tui.alerts.rules.staleness import Staleness
from rlwatch_tui.alerts.rules.tool_errors import ToolErrors
from rlwatch_tui.config.config import DEFAULTS
from rlwatch_tui.runs.judge import RunJudge
from rlwatch_tui.sources.facts import RunFacts
from rlwatch_tui.sources.jobs.status import FREE_MEMORY_MB, MEMORY_MB, Host
from rlwatch_tui.sources.rows import add_records
from rlwatch_tui.sources.run_data import RunData
from rlwatch_tui.store.series import Series
from rlwatch_tui.store.store import Store
from rlwatch_tui.store.text import TextFindings
from tests.support.logs import as_json_lines
from tests.support.runs import Judge, alerts_of, changed, healthy, read

RUN = healthy(160)


def share(chance, samples=16, seed=0):
    rng = random.Random(f"{chance} {seed}")
    return lambda _: sum(rng.random() < chance for _ in range(samples)) / samples


def mixed(seed=0, **chances):
    keys = {f"env/{name}/reward": share(p, seed=f"{seed}{name}") for name, p in chances.items()}
    return changed(RUN, 1, **keys)


def evaluated(**scores):
    rows = [
        {"step": 10 * (index + 1), f"eval_{name}_reward": value}
        for name, values in scores.items()
        for index, value in enumerate(values)
    ]
    return sorted([*RUN, *rows], key=lambda row: row["step"])


def test_one_environment_that_drops_to_nothing_is_named():
    (alert,) = Judge().add(changed(mixed(math=0.6, swe=0.3), 80, env__swe__reward=0.0))
    assert (alert.rule, alert.onset_step, alert.metric) == (
        "environment-failure",
        80,
        "env/swe/reward",
    )
    assert alert.fired_step <= 90
    assert "the reward of swe dropped from 0.28 to 0" in alert.wording.message


def test_an_environment_whose_failures_are_paid_below_zero_is_found():
    rows = changed(mixed(math=0.6, swe=0.5), 80, env__swe__reward=-1.0)
    assert alerts_of(EnvironmentFailure, rows)[0].onset_step == 80


def test_a_dead_environment_stays_dead_and_a_mended_one_resolves():
    rows = changed(healthy(900), 1, env__a__reward=share(0.5), env__b__reward=share(0.4))
    (dead,) = alerts_of(EnvironmentFailure, changed(rows, 50, env__b__reward=0.0))
    (mended,) = alerts_of(EnvironmentFailure, changed(rows, 50, 80, env__b__reward=0.0))
    assert dead.current is Severity.WARNING
    assert 81 < mended.resolved_step < 95


@pytest.mark.parametrize("seed", range(10))
def test_hard_environments_that_often_score_nothing_are_healthy(seed):
    assert not alerts_of(EnvironmentFailure, mixed(seed, a=0.01, b=0.04, c=0.1, d=0.7))


def test_when_all_environments_drop_none_is_blamed():
    rows = changed(mixed(a=0.6, b=0.4), 80, env__a__reward=0.0, env__b__reward=0.0)
    assert not alerts_of(EnvironmentFailure, rows)


RISING = [0.4 + 0.02 * index for index in range(12)]


def test_a_set_that_drops_to_nothing_is_a_broken_grader_and_no_overfitting():
    (alert,) = Judge().add(evaluated(math=RISING, swe=[0.3, 0.31, 0.33, 0.32, 0.35, *[0.0] * 7]))
    assert (alert.rule, alert.fired_step) == ("environment-failure", 60)


def test_a_set_that_is_slowly_forgotten_is_no_broken_grader():
    forgotten = [0.6, 0.6, 0.61, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.02, 0.0, 0.0]
    alerts = Judge().add(evaluated(math=RISING, swe=forgotten))
    assert [alert.rule for alert in alerts] == ["reward-hacking"]


def test_a_small_hard_set_may_score_nothing_by_chance():
    rows = evaluated(math=RISING, aime=[1 / 30] * 4 + [0.0, 0.0, 2 / 30, 0.1, 0.1, 0.0])
    assert not alerts_of(EnvironmentFailure, rows)


@pytest.mark.parametrize(
    ("key", "before", "after"),
    [
        ("tools/failure_frequency", 0.05, 0.6),
        ("sandbox/timeout_rate", 0.05, 0.6),
        ("rollout/tool_success_rate", 0.95, 0.4),
    ],
)
def test_tool_calls_that_begin_to_fail_are_a_warning(key, before, after):
    rows = changed(changed(RUN, 1, **{key: share(before, 64)}), 100, **{key: share(after, 64)})
    (alert,) = alerts_of(ToolErrors, rows)
    assert (alert.onset_step, alert.metric) == (100, key)
    assert alert.fired_step <= 110
    assert "up from 5%" in alert.wording.message


def test_tool_calls_that_nearly_always_fail_are_a_warning_from_the_start():
    (alert,) = alerts_of(ToolErrors, changed(RUN, 1, tools__failure_frequency=0.98))
    assert (alert.onset_step, alert.wording.brief) == (1, "98% of tool calls fail")


@pytest.mark.parametrize(
    "rows",
    [
        changed(RUN, 1, tools__failure_frequency=share(0.4)),
        changed(RUN, 1, tool_errors=lambda row: row["step"]),
        changed(
            changed(RUN, 1, tool_success_rate=0.9, tool_calls=2.0),
            80,
            tool_success_rate=0.0,
            tool_calls=0.0,
        ),
    ],
    ids=["steady", "a count", "no calls"],
)
def test_steady_failures_counts_and_steps_without_calls_are_no_tool_errors(rows):
    assert not alerts_of(ToolErrors, rows)


def test_tool_use_that_dies_out_is_said_without_an_alarm(tmp_path):
    rows = changed(changed(RUN, 1, tools__call_frequency=1.5), 90, tools__call_frequency=0.0)
    (tmp_path / "log").write_bytes(as_json_lines(rows))
    run = read(tmp_path / "log").snapshot
    assert not run.alerts
    assert "Tool use has died out since step 90, from 1.5 to 0 calls" in run.verdict.summary


def test_work_that_is_thrown_away_as_stale_is_a_warning():
    rows = changed(changed(RUN, 1, async__rejected_rate=0.01), 40, async__rejected_rate=0.2)
    (alert,) = alerts_of(Staleness, rows)
    assert (alert.onset_step, alert.severity) == (40, Severity.WARNING)
    assert alert.wording.brief == "20% of the sampled work is thrown away as stale"


def test_a_lag_that_grows_is_a_warning():
    rows = changed(changed(RUN, 1, staleness_mean=1.5), 100, staleness_mean=9.0)
    (alert,) = alerts_of(Staleness, rows)
    assert (alert.onset_step, alert.wording.brief) == (
        100,
        "the lag has grown from 1.5 to 9 updates",
    )


@pytest.mark.parametrize("lag", [lambda step: min(step, 8), lambda step: step % 16])
def test_a_lag_that_settles_or_follows_the_syncs_is_healthy(lag):
    assert not alerts_of(Staleness, changed(RUN, 1, staleness_mean=lambda row: lag(row["step"])))


def with_memory(key, level, **others):
    rng = random.Random(1)
    return changed(RUN, 1, **{key: lambda row: level(row["step"]) + rng.gauss(0, 0.5)}, **others)


@pytest.mark.parametrize(
    ("key", "unit"), [("perf/cpu_memory_used_gb", 1), ("system/ram_used_mb", 1024)]
)
def test_host_memory_that_climbs_is_a_warning(key, unit):
    (alert,) = alerts_of(HostMemoryGrowth, with_memory(key, lambda step: (100 + 2 * step) * unit))
    assert alert.fired_step < 40
    assert alert.current is Severity.WARNING
    assert alert.wording.message.endswith("GB, by 2 GB a step.")


@pytest.mark.parametrize(
    "level",
    [
        lambda step: 100 + 80 * (step > 70),
        lambda step: 200 - 100 * 0.95**step,
        lambda step: 100 + 5 * (step % 10),
        lambda step: 100 + step / 20,
    ],
    ids=["one step up", "levels off", "freed again", "slight"],
)
def test_memory_that_does_not_climb_steadily_is_healthy(level):
    assert not alerts_of(HostMemoryGrowth, with_memory("cpu_memory_gb", level))


def test_a_gpus_peak_may_grow_with_length_but_not_without():
    def peak(step):
        return 30 + min(step, 100) * 0.4

    longer = {"completions/mean_length": lambda row: 200 + min(row["step"], 100) * 8}
    assert not alerts_of(GpuMemoryGrowth, with_memory("gpu_memory_gb", peak, **longer))
    (alert,) = alerts_of(GpuMemoryGrowth, with_memory("gpu_memory_gb", peak))
    assert "GPU memory has climbed" in alert.wording.message


@pytest.mark.parametrize(
    ("planned", "severity", "ending"),
    [
        (1000, Severity.WARNING, "near step 156; the last save before that is at step 150."),
        (120, Severity.INFO, "near step 156, after the run has ended."),
    ],
)
def test_sampled_memory_says_when_it_runs_out(tmp_path, planned, severity, ending):
    judge = RunJudge(DEFAULTS)
    store = Store()
    samples = {MEMORY_MB: Series(), FREE_MEMORY_MB: Series()}
    for row in RUN[:60]:
        add_records(store, [dict(row)])
        used = 100 + row["step"]
        samples[MEMORY_MB].put(5 * row["step"], used * 1024)
        samples[FREE_MEMORY_MB].put(5 * row["step"], (256 - used) * 1024)
        facts = RunFacts(row["step"], max_steps=planned, save_steps=50)
        data = RunData(tmp_path, tmp_path, store=store.view(), facts=facts)
        host = Host({key: series.view() for key, series in samples.items()})
        list(judge.update(data, TextFindings(), host))
    (alert,) = judge.findings.alerts
    assert (alert.rule, alert.current) == ("memory-growth", severity)
    assert alert.wording.message.endswith(ending)


def timed(rows, **phases):
    rows = changed(rows, 1, **{f"time/{name}": value for name, value in phases.items()})
    return changed(rows, 1, step_time=lambda row: sum(row.get(f"time/{p}", 0) for p in phases))


def from_step(first, before, after, last=10**6):
    return lambda row: after if first <= row["step"] <= last else before


def test_a_gross_slowing_fires_at_once_and_names_its_phase():
    rows = timed(healthy(900), generate=100, train=80, reward=from_step(803, 4, 9000))
    (alert,) = alerts_of(Slowdown, rows)
    assert (alert.fired_step, alert.onset_step, alert.current) == (803, 803, Severity.WARNING)
    assert alert.wording.message.endswith(
        "Most of that is scoring rewards (time/reward). Longer completions do not explain it."
    )


def test_a_gross_slowing_with_no_phases_needs_a_second_step():
    (alert,) = alerts_of(Slowdown, changed(RUN, 1, step_time=from_step(100, 60, 4000)))
    assert (alert.fired_step, alert.onset_step) == (101, 100)


def test_a_long_save_is_no_slowing():
    rows = timed(RUN, generate=100, train=80, save=from_step(100, None, 9000, last=100))
    assert not alerts_of(Slowdown, rows)


def test_a_slowing_that_length_explains_says_so():
    rows = timed(RUN, generate=from_step(100, 100, 400), train=50)
    rows = changed(rows, 100, completions__mean_length=700)
    (alert,) = alerts_of(Slowdown, rows)
    assert "sampling (time/generate). Completions are 3.5x as long." in alert.wording.message

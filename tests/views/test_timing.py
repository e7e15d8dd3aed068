"""A step is split into phases that do not overlap, for every trainer and for people's own keys."""

import random

import pytest

from rlwatch_tui.trainers.registry import TRAINERS
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.work import Gauge
from rlwatch_tui.views.json_report import run_as_json
from rlwatch_tui.views.timing import speed_figures
from tests.support.logs import as_json_lines
from tests.support.runs import read

VERL = {"critic/score/mean": 0.5, "actor/grad_norm": 1.0, "response_length/mean": 100}
SLIME = {"rollout/raw_reward": 0.5, "rollout/repetition_frac": 0, "train/grad_norm": 1.0}


@pytest.fixture
def run_of(tmp_path):
    def run_of(row, every_tenth=None):
        rows = [{"step": step, **row} for step in range(1, 41)]
        for each in rows[9::10]:
            each.update(every_tenth or {})
        (tmp_path / "log").write_bytes(as_json_lines(rows))
        return read(tmp_path / "log").snapshot

    return run_of


def shares(timing, kind="phases"):
    return {phase["key"]: round(phase["share"], 2) for phase in timing[kind]}


def verl(**seconds):
    return {f"timing_s/{name}": value for name, value in seconds.items()}


def test_nested_timers_and_those_of_single_samples_are_no_phases(run_of):
    row = verl(step=100, gen=60, generate_sequences=9, update_actor=30)
    row |= {"timing_s/agent_loop/tool_calls/mean": 2, "timing_per_token_ms/gen": 0.1}
    timing = run_as_json(run_of({**VERL, **row, "perf/time_per_step": 100}))["timing"]
    assert shares(timing) == {"timing_s/gen": 0.6, "timing_s/update_actor": 0.3}
    assert shares(timing, "nested") == {"timing_s/generate_sequences": 0.09}
    assert (timing["step_seconds"], timing["unaccounted_seconds"], timing["apart"]) == (100, 10, [])
    assert timing["bottleneck"].startswith(
        "The bottleneck is sampling, 60% of a step. Raise actor_"
    )


@pytest.mark.parametrize(("step", "kind"), [(100, "apart"), (120, "phases")])
def test_an_evaluation_is_a_phase_only_if_it_lengthens_its_step(run_of, step, kind):
    run = run_of({**VERL, **verl(step=100, gen=60)}, verl(step=step, testing=20))
    assert "timing_s/testing" in shares(run_as_json(run)["timing"], kind)


def test_a_long_evaluation_outside_the_step_is_the_bottleneck(run_of):
    run = run_of({**VERL, **verl(step=100, gen=90)}, verl(testing=3000))
    assert run.workload.bottleneck == (
        "The bottleneck is evaluation, which adds 5m00s to a step of 100s. "
        "Raise trainer.test_freq, or evaluate on fewer prompts."
    )


def test_sampling_that_runs_beside_the_training_is_set_apart(run_of):
    row = {"reward": 0.5, "actor_lr": 1e-6, "ppo_kl": 0, "policy_loss": 0, "ppo_clip_ratio": 0}
    row |= {"timing/step_total": 50, "timing/generation": 45, "timing/ppo_train": 40}
    timing = run_as_json(run_of(row))["timing"]
    assert shares(timing) == {"timing/ppo_train": 0.8}
    assert shares(timing, "apart") == {"timing/generation": 0.9}


def test_the_bottleneck_is_followed_into_the_timer_that_holds_it(run_of):
    row = {"step_time": 100, "train_wait_time": 70, "train_time": 30, "save_model_time": 60}
    run = run_of({**SLIME, **{f"perf/{name}": value for name, value in row.items()}})
    assert "70% of a step, mostly for saving. Raise --save-interval" in run.workload.bottleneck


def test_ones_own_timers_are_named_by_their_words(run_of):
    row = {"reward": 0.5, "step_seconds": 10, "rollout_seconds": 2, "backward_time": 1}
    run = run_of({**row, "tokens_per_second": 5, "elapsed_seconds": 3})
    assert [phase.name for phase in run.workload.timing.phases] == ["sampling", "training"]
    assert (
        run.workload.bottleneck == "70% of a step is in no timed phase, more than in any that is."
    )


def test_a_run_that_times_nothing_has_no_timing(run_of):
    assert run_as_json(run_of({"reward": 0.5, "train_speed(iter/s)": 0.1}))["timing"] is None


@pytest.mark.parametrize(
    ("trainer", "sampler", "sentence"),
    [
        (0.7, 0.05, "The trainer waits for the sampler, 70% of the time."),
        (0.02, 0.4, "The sampler waits for the trainer, 40% of the time."),
    ],
)
def test_it_says_which_side_waits(run_of, trainer, sampler, sentence):
    row = {"fully_async/trainer/idle_ratio": trainer, "fully_async/rollouter/idle_ratio": sampler}
    run = run_of({**VERL, **verl(step=100, gen=70), **row})
    assert run_as_json(run)["timing"]["waiting"] == sentence


def test_speed_is_given_with_units(run_of):
    row = {"perf/throughput": 850, "perf/mfu/actor": 0.31}
    row |= {
        f"timing_s/agent_loop/generate_sequences/{k}": v for k, v in (("mean", 20), ("max", 90))
    }
    assert dict(speed_figures(run_of({**VERL, **row}).workload)) == {
        "throughput": "850 tokens/s",
        "MFU": "31%",
        "slowest rollout": "90s, 4.5x the mean",
    }


@pytest.mark.parametrize("trainer", [t for t in TRAINERS if t.timers], ids=lambda t: t.name)
def test_whatever_is_logged_the_shares_add_up_to_no_more_than_the_whole(run_of, trainer):
    rng = random.Random(trainer.name)
    inner = [key for keys in trainer.nested_timers.values() for key in keys]
    for _ in range(3):
        keys = [*(keys[0] for keys in trainer.keys.values()), *trainer.other_keys]
        row = {key.replace("*", "x"): 0.5 for key in keys}
        row |= {key.replace("*", "x"): rng.uniform(0, 30) for key in (*trainer.timers, *inner)}
        row |= dict.fromkeys(trainer.keys.get(Role.STEP_TIME, ())[:1], 60)
        timing = run_as_json(run_of(row))["timing"]
        assert 0 < sum(phase["share"] for phase in timing["phases"]) <= 1


@pytest.mark.parametrize(
    ("reward", "turns", "others"),
    [
        (
            "env/{}/reward/total",
            "env/{}/turns_per_episode",
            {"env/all/reward/total": 0.5, "env/all/total_episodes": 8, "progress/done_frac": 0.1},
        ),
        (
            "train/{}/all/agent/reward/mean",
            "train/{}/all/agent/num_turns/mean",
            {"train/agg/all/agent/reward/mean": 0.5, "time/wait_for_batch": 1, "time/step": 2},
        ),
        ("reward_by_task/{}", "task/{}/turns", {"reward": 0.5}),
    ],
    ids=["tinker", "prime-rl", "own"],
)
def test_environments_are_found_in_the_metrics(run_of, reward, turns, others):
    row = {reward.format("math"): 0.7, reward.format("swe"): 0.2, turns.format("swe"): 12}
    found = run_as_json(run_of({**others, **row}))["environments"]
    assert [(each["name"], round(each["reward"], 2), each["turns"]) for each in found] == [
        ("math", 0.7, None),
        ("swe", 0.2, 12),
    ]


def test_a_percentage_is_read_as_one(run_of):
    row = {"train/agg/all/agent/reward/mean": 0.5, "time/wait_for_batch": 1, "perf/mfu": 0.8}
    assert run_of(row).workload.gauges[Gauge.MFU].present == pytest.approx(0.008)

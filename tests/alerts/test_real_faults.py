"""Kinds of fault that real runs showed in the verdict."""

import math
import random

import pytest

from tests.support.logs import as_events
from tests.support.runs import changed, dead, healthy, read, save_checkpoint, write_state

LENGTH, CUT = "completions/mean_length", "completions/clipped_ratio"
ROWS = healthy(300)
LEVEL = changed(ROWS, 1, reward=lambda row: row["reward"] - 0.002 * row["step"] + 0.6, kl=0.02)


def judged(tmp_path, rows, **settings):
    if settings:
        (tmp_path / "log").write_bytes(
            as_events(rows, settings={"max_steps": len(rows), **settings})
        )
        return read(tmp_path / "log").snapshot
    return read(write_state(tmp_path / "log", rows)).snapshot


def raised(run, rule):
    found = (alert for alert in run.alerts if alert.rule == rule)
    return {severity.word: step for alert in found for severity, step in alert.raised.items()}


def rambling(rows, first):
    return changed(dead(rows, first), first, **{CUT: 1.0, LENGTH: 512.0})


@pytest.mark.parametrize(("every", "fall", "in_time"), [(1, 7, 40), (5, 20, 60), (10, 200, 260)])
def test_a_collapse_is_the_headline_however_early_or_sparse(tmp_path, every, fall, in_time):
    rows = changed(healthy(300 // every, every=every), 1, reward=lambda row: 0.9 + row["loss"])
    run = judged(tmp_path, rambling(rows, fall))
    assert run.verdict.summary.startswith("Reward has fallen from 0.")
    assert raised(run, "reward-collapse")["critical"] <= in_time
    words = f"{run.verdict.summary} {' '.join(run.verdict.advice)}"
    assert "Raise max_completion_length" not in words
    assert "too hard" not in " ".join(alert.wording.message for alert in run.alerts)


def test_what_came_just_before_is_told(tmp_path):
    rows = changed(rambling(LEVEL, 200), 170, entropy=5.0)
    verdict = judged(tmp_path, rows).verdict
    assert verdict.cause.rule == "entropy-explosion"
    assert verdict.summary.index("Reward has fallen") < verdict.summary.index("since step 170")


def test_the_gravest_leads_and_an_old_spike_leaves(tmp_path):
    rows = changed(LEVEL, 1, rewards__a=0.5, rewards__format=0.0)
    for step in (40, 70, 130, 240):
        rows = changed(rows, step, step, kl=1e7)
    assert judged(tmp_path, rows[:245]).verdict.cause.rule == "kl-spike"
    run = judged(tmp_path, rows)
    assert "KL" not in run.verdict.summary
    assert {alert.severity.word for alert in run.alerts if alert.rule == "kl-spike"} == {"warning"}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (changed(dead(ROWS, 1), 1, grad_norm=0.0, **{CUT: 1.0}), "truncation"),
        (changed(ROWS, 1, grad_norm=math.nan), "non-finite"),
        (changed(ROWS, 1, grad_norm=0.0), "no-gradient"),
        (
            changed(ROWS, 1, grad_norm=0.0, reward=0.0, reward_std=None, frac_reward_zero_std=None),
            "no-gradient",
        ),
    ],
)
def test_a_run_that_is_dead_from_the_start_is_named_by_its_tenth_row(tmp_path, rows, cause):
    assert judged(tmp_path, rows[:10]).verdict.cause.rule == cause


def test_at_one_group_a_row_hard_prompts_and_noisy_entropy_are_quiet(tmp_path):
    rng = random.Random(0)
    rows = changed(
        LEVEL,
        1,
        reward=lambda _: rng.choice((0, 0.5, 1, 1)),
        entropy=lambda _: 10 ** rng.uniform(-3, 0),
    )
    rows = changed(rows, 1, frac_reward_zero_std=lambda row: float(row["reward"] != 0.5))
    run = judged(tmp_path, dead(rows, 100, 107)[:190])
    assert run.alerts == ()


def creeping(row):
    return row["reward"] + 0.02 * min(row["step"] / 200, 1)


@pytest.mark.parametrize(
    ("rows", "rule"),
    [
        (
            changed(LEVEL, 1, reward=creeping, kl=lambda row: min(row["step"] ** 2 / 500, 2.7)),
            "kl-drift",
        ),
        (changed(changed(LEVEL, 1, reward=creeping), 150, **{LENGTH: 600.0}), "length-shift"),
        (
            changed(LEVEL, 1, kl=lambda row: math.nan if row["step"] % 4 else 0.0, loss=400.0),
            "non-finite",
        ),
        (
            changed(LEVEL, 1, **{CUT: None, LENGTH: lambda row: min(row[LENGTH] + 15, 200)}),
            "truncation",
        ),
        (
            changed(LEVEL, 9, frac_reward_zero_std=lambda row: float(row["step"] % 9 > 0)),
            "zero-std",
        ),
    ],
)
def test_green_that_an_expert_would_refuse(tmp_path, rows, rule):
    assert raised(judged(tmp_path, rows), rule).keys() - {"info"}


def test_format_up_and_accuracy_down_is_hacking_however_early(tmp_path):
    def accuracy(row):
        return 0.16 * 0.6 ** (row["step"] / 5)

    def style(row):
        return 1 - 0.5 * 0.5 ** (row["step"] / 5)

    rows = changed(healthy(12, every=5), 1, rewards__accuracy=accuracy, rewards__format=style)
    rows = changed(rows, 1, reward=lambda row: accuracy(row) + style(row) + row["loss"] / 4)
    assert judged(tmp_path, rows).verdict.cause.rule == "reward-hacking"


def test_a_reward_that_fell_is_never_ok(tmp_path):
    run = judged(tmp_path, changed(ROWS[:100], 1, reward=lambda row: 0.5 - row["step"] / 1000))
    assert (run.health.word, "reward fell" in run.verdict.summary) == ("unknown", True)


def test_the_end_of_the_gain_is_estimated(tmp_path):
    rows = changed(ROWS, 1, reward=lambda row: min(row["step"], 70) / 100 + row["loss"])
    summary = judged(tmp_path, rows).verdict.summary
    assert 55 <= int(summary.rpartition("since step ")[2][:-1]) <= 80


def test_advice_quotes_settings_and_leaves_out_what_is_set_or_lacking(tmp_path):
    known = {"learning_rate": 1e-5, "num_generations": 8, "beta": 0.04, "max_grad_norm": 1.0}
    advice = judged(tmp_path, changed(LEVEL, 200, kl=30.0), **known).verdict.advice
    assert [each.partition(")")[0] for each in advice] == [
        "Lower learning_rate (now 1e-5",
        "Raise beta (now 0.04",
    ]
    exploded = changed(LEVEL, 200, entropy=6.0)
    for bonus, is_advised in (
        ({}, False),
        ({"entropy_coef": 0}, False),
        ({"entropy_coef": 1}, True),
    ):
        assert (
            "entropy_coef" in str(judged(tmp_path, exploded, **known, **bonus).verdict.advice)
        ) == is_advised


def test_cut_off_at_half_the_cap_is_an_eos_fault(tmp_path):
    advice = judged(
        tmp_path, changed(ROWS, 1, **{CUT: 0.97}), max_completion_length=512
    ).verdict.advice
    assert ["EOS" in each for each in advice] == [True]


def test_answers_of_a_fixed_length_are_not_cut_off_in_verl(tmp_path):
    keys = {"critic/score/mean": 0.5, "response_length/mean": 4, "response_length/clip_ratio": 1}
    assert judged(tmp_path, [{"step": step, **keys} for step in range(1, 60)]).alerts == ()


def test_a_low_sequence_ratio_is_a_mismatch_only_if_tokens_are_not_known_to_agree(tmp_path):
    rows = changed(ROWS, 1, sampling__importance_sampling_ratio__mean=0.5)
    assert judged(tmp_path, rows).health.word == "warning"
    run = judged(tmp_path, changed(rows, 1, sampling__sampling_logp_difference__mean=0.012))
    assert (run.health.word, "over a sequence" in run.alerts[0].wording.message) == ("ok", True)


@pytest.mark.parametrize("first", [1, 100])
def test_a_reward_that_is_all_none_is_dead(tmp_path, first):
    rows = changed(ROWS, 1, rewards__a__mean=lambda row: row["reward"], rewards__b__mean=0.5)

    def nulled(*keys, **others):
        gone = {**dict.fromkeys(keys), **others}
        return [{**row, **gone} if row["step"] >= first else row for row in rows]

    run = judged(tmp_path, nulled("rewards/b/mean"))
    assert run.verdict.summary.startswith(
        f"The reward function b has returned nothing since step {first}"
    )
    run = judged(tmp_path, nulled("rewards/a/mean", "rewards/b/mean", "reward", grad_norm=0.0))
    assert (run.health.word, [alert.rule for alert in run.alerts]) == ("critical", ["dead-reward"])


def test_a_mastered_penalty_is_not_dead(tmp_path):
    rows = changed(ROWS, 1, rewards__a=0.5, rewards__tidy=lambda row: min(row["step"] / 100 - 1, 0))
    assert judged(tmp_path, rows).alerts == ()


def test_weak_signs_together_warn_and_name_the_checkpoint_to_keep(tmp_path):
    def times(key, factor):
        return {key: lambda row: row[key] * factor}

    rows = LEVEL[:130]
    for sign in (times("entropy", 1.8), times(LENGTH, 0.58), times("grad_norm", 3)):
        assert judged(tmp_path, changed(rows, 115, **sign)).alerts == ()
    both = changed(rows, 115, **times(LENGTH, 0.58), **times("grad_norm", 3))
    assert judged(tmp_path, changed(both, 115, **times("reward", 1.5))).alerts == ()
    save_checkpoint(tmp_path / "run", both[:100], age=60, save_steps=100)
    save_checkpoint(tmp_path / "run", both, save_steps=100)
    verdict = read(tmp_path / "run").snapshot.verdict
    assert (verdict.cause.rule, verdict.cause.onset_step) == ("instability", 115)
    assert verdict.way_back == "Keep checkpoint-100, in case it gets worse."
    assert verdict.summary.endswith("grad norm from 1 to 3.1.")

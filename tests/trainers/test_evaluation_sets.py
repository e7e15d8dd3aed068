"""Which keys are taken for held-out scores, and of which set."""

import json

import pytest

from rlwatch_tui.config.config import DEFAULTS
from rlwatch_tui.trainers.roles import Role
from tests.support.logs import WRITERS, as_events
from tests.support.runs import changed, healthy, read, write_state

TRL = "reward reward_std frac_reward_zero_std rewards/accuracy/mean rewards/style/mean kl"
VERL = "critic/score/mean actor/pg_loss actor/grad_norm response_length/mean timing_s/step"
OWN = "reward loss"
# The keys of training rows, those of evaluations, each set's key, and the trainer's overall one.
CASES = {
    "TRL": (
        TRL,
        "eval_reward eval_reward_std eval_rewards/accuracy/mean eval_rewards/style/mean eval_loss",
        {"evaluation": "eval_rewards/accuracy/mean"},
        None,
    ),
    "verl": (
        VERL,
        "val-core/org/gsm8k/acc/mean@1 val-aux/org/gsm8k/reward/mean@1 "
        "val-core/a/b/c/reward/mean@8 val-core/a/b/c/reward/best@8/mean "
        "val-aux/a/b/c/reward/std@8 val-aux/a/b/c/search_correct/mean@8 val-aux/num_turns/mean",
        {
            "a/b/c": "val-core/a/b/c/reward/mean@8",
            "org/gsm8k": "val-core/org/gsm8k/acc/mean@1",
        },
        None,
    ),
    "verl-agent": (
        VERL,
        "val/nq/test_score val/nq_success_rate val/hotpot_success_rate val/success_rate",
        {"hotpot": "val/hotpot_success_rate", "nq": "val/nq_success_rate"},
        "val/success_rate",
    ),
    "OpenRLHF": (
        "reward policy_loss actor_lr response_length timing/step_total ppo_clip_ratio",
        "eval_math_pass1 eval_math_pass8 eval_math_truncated_rate eval_code_pass1",
        {"code": "eval_code_pass1", "math": "eval_math_pass1"},
        None,
    ),
    "slime": (
        "rollout/raw_reward rollout/response_lengths rollout/truncated perf/step_time",
        "eval/dap eval/dap-truncated_ratio eval/dap/response_len/mean eval/dap-pass@4 eval/gpqa",
        {"dap": "eval_dap", "gpqa": "eval_gpqa"},
        None,
    ),
    "prime-rl": (
        "train/agg/all/agent/reward/mean entropy/all/mean optim/grad_norm time/wait_for_batch",
        "eval/wordle/all/agent/avg@4 eval/wordle/effective/agent/pass@4",
        {"wordle": "eval_wordle/all/agent/avg@4"},
        None,
    ),
    "SkyRL": (
        "reward/avg_raw_reward policy/policy_entropy timing/step generate/avg_num_tokens",
        "eval/all/avg_score eval/all/pass_at_4 eval/sql/avg_score eval/web/avg_score",
        {"sql": "eval_sql/avg_score", "web": "eval_web/avg_score"},
        "eval_all/avg_score",
    ),
    "tinker-cookbook": (
        "env/all/reward/total env/all/by_group/frac_mixed optim/entropy",
        "test/env/all/reward/total test/env/all/correct test/env/all/format",
        {"evaluation": "test_env/all/correct"},
        None,
    ),
    "NeMo-RL": (OWN, "validation/accuracy validation/avg_length", "validation/accuracy", None),
    "AReaL": (OWN, "eval-rollout/reward", "eval-rollout/reward", None),
    "ART": (OWN, "val/reward val/reward_std_dev val/correct", "val/correct", None),
    "open-instruct": (OWN, "eval/scores eval/pass_at_1 eval/pass_at_8", "eval_pass_at_1", None),
    "ROLL": (
        "critic/score/mean actor_train/grad_norm token/response_length/mean time/step_total",
        "val_correct/all/mean val_correct/math/mean val_correct/code/mean",
        {"code": "val_correct/code/mean", "math": "val_correct/math/mean"},
        "val_correct/all/mean",
    ),
    "own names": (
        OWN,
        "eval/math500 gsm8k_acc heldout/sudoku/success_rate eval/sudoku/format_rate eval/loss",
        {"gsm8k": "gsm8k_acc", "math500": "eval_math500", "sudoku": "heldout/sudoku/success_rate"},
        None,
    ),
    "two splits": (OWN, "val_acc test_acc", {"evaluation": "val_acc", "test": "test_acc"}, None),
    "tests that are paid": (f"{OWN} test_pass_rate valid_json_reward gsm8k_reward", "", {}, None),
    "no score": (OWN, "eval_loss eval_runtime eval_mean_token_accuracy val/ratio", {}, None),
}


def logged(folder, training, held_out):
    rows = []
    for step in range(1, 31):
        keys = training.split() + held_out.split() * (step % 10 == 0)
        rows.append({"step": step, **dict.fromkeys(keys, 0.1 + step / 100)})
    path = folder / "metrics.jsonl"
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


@pytest.mark.parametrize("name", CASES)
def test_each_set_is_found_once_with_its_best_kind_of_score(name, tmp_path):
    training, held_out, sets, overall = CASES[name]
    if isinstance(sets, str):
        sets = {"evaluation": sets}
    evaluation = read(logged(tmp_path, training, held_out)).snapshot.evaluation
    assert {each.name: each.key for each in evaluation.sets} == sets
    if overall:
        assert evaluation.overall.key == overall


def test_no_single_set_stands_for_several(tmp_path):
    rows = changed(healthy(40), 1, eval__a__acc=0.2, eval__b__acc=lambda row: row["step"] / 100)
    run = read(write_state(tmp_path / "trainer_state.json", rows)).snapshot
    assert run.metric(Role.EVAL_REWARD).series.last_value == pytest.approx(0.3)


def test_the_config_names_the_overall_score(tmp_path):
    config = DEFAULTS._replace(roles={Role.EVAL_REWARD: "elo"})
    run = read(logged(tmp_path, OWN, "elo eval_reward"), config=config).snapshot
    assert [each.key for each in run.evaluation.sets] == ["elo"]


@pytest.mark.parametrize("kind", ["state", *WRITERS])
def test_trls_dict_of_sets_is_told_apart_by_the_timers(kind, tmp_path):
    rows = []
    for row in healthy(20):
        rows.append({**row, "rewards/correct/mean": 0.5, "rewards/style/mean": 0.1})
        for name, score in {"arith": 0.75, "svamp": 0.25, "words": 0.5}.items():
            if row["step"] % 10 == 0:
                timed = {"step": row["step"], f"eval_{name}_loss": 0.0, f"eval_{name}_runtime": 2.0}
                scores = {"eval_rewards/correct/mean": score, "eval_rewards/style/mean": 0.1}
                rows.append({**timed, "eval_num_tokens": 9.0, **scores, "eval_reward": score + 1})
    path = tmp_path / ("events.out.tfevents.1" if WRITERS.get(kind) is as_events else f"a.{kind}")
    if kind == "state":
        path = write_state(tmp_path / "trainer_state.json", rows)
    else:
        path.write_bytes(WRITERS[kind](rows))
    sets = read(path).snapshot.evaluation.sets
    assert {each.name: each.values for each in sets} == {
        "arith": (0.75, 0.75),
        "svamp": (0.25, 0.25),
        "words": (0.5, 0.5),
    }

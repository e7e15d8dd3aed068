import math

import pytest

from rlwatch_tui.trainers.choice import choose
from rlwatch_tui.trainers.registry import TRAINERS
from tests.support.logs import as_events, as_json_lines
from tests.support.runs import changed, healthy, read, save_checkpoint, write_state

ROWS = healthy(120)
PPO = [
    {
        "step": row["step"],
        "objective/scores": row["reward"],
        "objective/kl": 15 + row["kl"] * 50,
        "loss/policy_avg": row["loss"],
        "lr": 1e-6,
    }
    for row in ROWS
]
FOREIGN_KEYS = sorted(
    {keys[0].replace("*", "x") for each in TRAINERS for keys in each.keys.values()}
    - {"entropy/mean", "rollout_correction/log_ppl_abs_diff"}
)


def snapshot_of(tmp_path, rows):
    return read(write_state(tmp_path / "log", rows)).snapshot


def test_no_single_key_makes_a_trl_log_another_trainers():
    keys = ROWS[0].keys() - {"step"}
    for foreign in FOREIGN_KEYS:
        choice = choose([*keys, foreign])
        assert set(choice.keys.values()) >= keys, foreign


def test_many_keys_of_one_family_do_not_either():
    assert choose([*ROWS[0], *(f"timing_s/{n}" for n in range(99))]).trainer.name == "TRL"


def test_nan_gradients_stay_critical_when_actor_lr_turns_up(tmp_path):
    rows = changed(changed(ROWS, 100, grad_norm=math.nan), 110, actor_lr=1e-6)
    run = snapshot_of(tmp_path, rows)
    assert (run.settings.trainer, run.health.word) == ("TRL", "critical")


def test_ppo_is_recognised_and_its_summed_kl_is_no_explosion(tmp_path):
    run = snapshot_of(tmp_path, PPO)
    assert (run.settings.trainer, run.health.word, run.alerts) == ("TRL PPO", "ok", ())


def test_ppos_kl_still_explodes(tmp_path):
    verdict = snapshot_of(tmp_path, changed(PPO, 100, objective__kl=900.0)).verdict
    assert (verdict.cause.rule, "kl_coef" in " ".join(verdict.advice)) == ("kl-explosion", True)


def test_llama_factorys_counter_and_learning_rate(tmp_path):
    rows = [{"current_steps": 5, "total_steps": 9, "loss": 1.0, "lr": 0.5}]
    (tmp_path / "log").write_bytes(as_json_lines(rows))
    assert dict(read(tmp_path / "log").data.store.rows()) == {5: {"loss": 1, "learning_rate": 0.5}}


@pytest.mark.parametrize("with_checkpoint", [False, True])
def test_settings_reach_the_snapshot(tmp_path, with_checkpoint):
    settings = {"beta": 0.04, "max_steps": 1000, "generation_kwargs": {"temperature": 0.8}}
    (tmp_path / "events.out.tfevents.1").write_bytes(as_events(ROWS, settings=settings))
    if with_checkpoint:
        save_checkpoint(tmp_path, ROWS)
    known = read(tmp_path).snapshot.settings.values
    assert (known["beta"], known["generation_kwargs.temperature"]) == (0.04, 0.8)
    assert ("save_steps" in known) == with_checkpoint

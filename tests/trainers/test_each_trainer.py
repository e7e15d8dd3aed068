"""A small log in each trainer's own names and format, which goes wrong at step 41."""

import json
import math
import os
import pprint
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from rlwatch_tui.alerts.verdict import rollback
from rlwatch_tui.runs import keeping
from rlwatch_tui.trainers.choice import apply_settings, choose
from rlwatch_tui.trainers.registry import TRAINERS
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.views.resume import resume_of
from tests.support.logs import as_events, as_json_lines, event
from tests.support.runs import changed, healthy, read

FIXTURES = Path(__file__).parents[1] / "fixtures" / "trainers"
ONSET, LAST = 41, 80
GOOD = changed(
    healthy(LAST),
    1,
    tied=lambda row: row["frac_reward_zero_std"],
    mixed=lambda row: 1 - row["frac_reward_zero_std"],
    length=lambda row: row["completions/mean_length"],
    truncated=lambda row: row["completions/clipped_ratio"],
    spread=1.5,
    negative=-1.5,
    lr=1e-6,
)
TIED = changed(
    GOOD, ONSET, reward=0.0, reward_std=0.0, tied=1.0, mixed=0.0, spread=0.0, negative=0.0
)
NAN = changed(GOOD, ONSET, grad_norm=math.nan)


def lines(line_of):
    return lambda rows: "".join(f"{line_of(dict(row))}\n" for row in rows).encode()


def untouched_events(rows):
    return b"".join(
        event(row["step"], 1.7e9 + row["step"], key, simple=value)
        for row in rows
        for key, value in row.items()
        if key != "step"
    )


@lines
def megatron_lines(row):
    return json.dumps({"iteration": f"{row.pop('step')}/400", **row, "elapsed_time": "1m 2s"})


@lines
def nested_lines(row):
    tree = {}
    for key, value in row.items():
        *sections, last = key.split("/")
        table = tree
        for section in sections:
            table = table.setdefault(section, {})
        table[last] = value
    return json.dumps(tree)


@lines
def slime_console(row):
    """With two optimizer steps for each rollout."""
    step, start = row.pop("step"), "(MegatronTrainRayActor pid=7) [2026-01-01 08:00:00]"
    rollout = {key: value for key, value in row.items() if key.startswith("rollout/")}
    train = {key: value for key, value in row.items() if key not in rollout}
    updates = ({**train, "train/step": 2 * step + each} for each in (0, 1))
    return f"{start} data.py:1 - rollout {step}: {rollout}\n" + "\n".join(
        f"{start} model.py:1 - step {each['train/step']}: {each}" for each in updates
    )


@lines
def nemo_console(row):
    banner = f"\n{'=' * 25} Step {row.pop('step')}/400 {'=' * 25}\n\n📊 Training Results:\n"
    return banner + "\n".join(f"  • {key}: {value:.4f}" for key, value in row.items())


@lines
def areal_console(row):
    step, start = row.pop("step"), "20260101-08:00:00.000 StatsLogger INFO:"
    table = "\n├──┼──┤\n".join(f"│ {key} │ {value:.4e} │" for key, value in row.items())
    heading = f"{start} Epoch 1/1 Step {step}/400 Train step {step}/400 done."
    return f"{heading}\n{start} Stats (1/1):\n{start}\n╒══╤══╕\n{table}\n╘══╧══╛"


@lines
def skyrl_console(row):
    heading = f"2026-01-01 08:00:00.000 | INFO | tracking:log:1 - Step {row.pop('step')}: \n"
    return heading + pprint.pformat({key: f"{value:.4f}" for key, value in row.items()})


@lines
def prime_lines(row):
    """The orchestrator and the trainer each write their own rows."""
    start = {"step": row["step"], "time": 1.7e9 + row.pop("step")}
    sampled = {key: value for key, value in row.items() if key.startswith("train/")}
    trained = ({key: value} for key, value in row.items() if key not in sampled)
    return "\n".join(json.dumps(start | each) for each in (sampled, *trained))


@lines
def exported_history(row):
    return json.dumps({"_step": row["step"], "training_step": row.pop("step"), **row})


@lines
def art_lines(row):
    step = row.pop("step")
    sampled = {key: value for key, value in row.items() if not key.startswith("loss/")}
    trained = {key: value for key, value in row.items() if key not in sampled}
    end = {"training_step": step, "step": step, "recorded_at": "2026-01-01T08:00:00"}
    return "\n".join(json.dumps(each | end) for each in (sampled, trained))


class Log(NamedTuple):
    trainer: str
    write: object
    # Each key, with the field of a made-up row or the number that it holds.
    keys: dict
    # What its advice must name when groups tie, and when the gradient is NaN.
    on_ties: str = ""
    on_nan: str = ""

    def read(self, folder, rows):
        named = [
            {"step": row["step"], **{key: row.get(each, each) for key, each in self.keys.items()}}
            for row in rows
        ]
        (folder / self.file_name).write_bytes(self.write(named))
        return read(folder)

    @property
    def file_name(self):
        if self.write in (as_events, untouched_events):
            return "events.out.tfevents.1"
        return "log.jsonl" if self.write([{"step": 1}]).startswith(b"{") else "train.log"


def same(*names):
    return {name: name for name in names}


def under(prefix, keys):
    return {f"{prefix}/{key}": value for key, value in keys.items()}


ADVANTAGES = {"advantages/min": "negative", "advantages/max": "spread"}
SWIFT = {
    **same("reward", "reward_std", "kl", "grad_norm", "loss", "learning_rate"),
    "frac_reward_zero_std": "tied",
    "completions/mean_length": "length",
    "completions/max_length": 512,
    "memory(GiB)": 60,
    "train_speed(s/it)": 9,
}
LOGS = {
    "async-grpo": Log(
        "TRL AsyncGRPO",
        as_events,
        {
            **same("reward", "entropy", "grad_norm", "loss", "learning_rate"),
            "rewards/solved/mean": "reward",
            "rewards/solved/group_std": "reward_std",
            "reward_group_std": "reward_std",
            "frac_zero_std_groups": "tied",
            "completions/mean_length": "length",
            "perf/step_s": 1,
        },
        "log_completions=True",
        "learning_rate",
    ),
    "online-dpo": Log(
        "TRL Online DPO",
        as_events,
        {
            **same("grad_norm", "loss", "learning_rate"),
            **under("objective", {"scores": "reward", "scores_margin": "reward_std", "kl": "kl"}),
            "objective/entropy": 90,
            "val/contain_eos_token": 1,
            "rewards/chosen": 0.1,
        },
        "reward functions",
        "learning_rate",
    ),
    "ms-swift": Log(
        "ms-swift",
        as_json_lines,
        {**SWIFT, "completions/clipped_ratio": "truncated", "entropy/mean": "entropy"},
        "--log_completions true",
        "--learning_rate",
    ),
    "megatron": Log(
        "ms-swift Megatron",
        megatron_lines,
        {**SWIFT, "entropy/entropy_mean": "entropy"},
        "--log_completions true",
        "--lr",
    ),
    "verl": Log(
        "verl",
        as_json_lines,
        {
            **under("critic", {"score/mean": "reward", **ADVANTAGES}),
            **under("actor", {**same("grad_norm", "entropy", "lr"), "kl_loss": "kl"}),
            # A key like this one is the user's own, and does not make the log EasyR1's.
            "response_length/mean": "length",
            "reward/format": 1,
        },
        "trainer.rollout_data_dir",
        "actor_rollout_ref.actor.optim.lr",
    ),
    "openrlhf": Log(
        "OpenRLHF",
        untouched_events,
        {
            **under("train", {**same("reward", "kl"), "group_reward_std": "reward_std"}),
            **under("train", {"actor_grad_norm": "grad_norm", "actor_lr": "lr", "vllm_kl": 0.001}),
        },
        "--logger.tensorboard_dir",
        "--actor.adam.lr",
    ),
    "easyr1": Log(
        "EasyR1",
        nested_lines,
        {
            **under("critic", {"score/mean": "reward", **ADVANTAGES}),
            **under("actor", {**same("grad_norm", "lr"), "kl_loss": "kl", "pg_clipfrac_higher": 0}),
            **under("reward", {"overall": "reward", "solved": "reward"}),
            "response_length/mean": "length",
        },
        "trainer.val_generations_to_log",
        "worker.actor.optim.lr",
    ),
    "slime": Log(
        "slime",
        slime_console,
        {
            **under("rollout", {"raw_reward": "reward", "response_lengths": "length"}),
            **under("rollout", {"rewards": 0.0, "advantages": 0.0, "truncated": "truncated"}),
            **under("train", {"kl_loss": "kl", "ppo_kl": 0.0, "entropy_loss": "entropy"}),
            **under("train", {"grad_norm": "grad_norm", "pg_loss": "loss", "lr-pg_0": "lr"}),
        },
        on_nan="--lr",
    ),
    "nemo-console": Log(
        "NeMo-RL",
        nemo_console,
        {
            "Loss": "loss",
            "Generation KL Error": 0.0006,
            "Avg Reward": "reward",
            "Mean Generation Length": "length",
        },
    ),
    "nemo": Log(
        "NeMo-RL",
        as_events,
        {
            **same("reward", "grad_norm", "loss", "lr"),
            "kl_penalty": "kl",
            "approx_entropy": "entropy",
            "gen_kl_error": 0.0006,
            "mean_gen_tokens_per_sample": "length",
            "truncation_rate": "truncated",
            **ADVANTAGES,
        },
        "train_data_stepN.jsonl",
        "policy.optimizer.kwargs.lr",
    ),
    **{
        name: Log(
            "AReaL",
            areal_console,
            {
                **under(batch, {"task_reward/avg": "reward", **ADVANTAGES}),
                **under(batch, {"seq_len/avg": "length", "prompt_len/avg": 50}),
                **under(update, {**same("grad_norm", "lr"), "entropy/avg": "entropy"}),
                f"{batch}/no_eos_ratios/avg": 0.9,
            },
            "rollout.dump_to_file",
            "actor.optimizer.lr",
        )
        for name, batch, update in (
            ("areal", "ppo_actor", "ppo_actor/update"),
            ("older-areal", "grpo_actor", "grpo_actor"),
        )
    },
    "skyrl": Log(
        "SkyRL",
        skyrl_console,
        {
            "reward/avg_raw_reward": "reward",
            "loss/avg_raw_advantages_abs": "spread",
            **under("policy", {"policy_kl": "kl", "policy_entropy": "entropy"}),
            "policy/grad_norm": "grad_norm",
            "generate/avg_num_tokens": "length",
        },
        "trainer.num_logger_train_samples",
        "trainer.policy.optimizer_config.lr",
    ),
    "prime-rl": Log(
        "prime-rl",
        prime_lines,
        {
            **under("train/agg/all/agent", {"reward/mean": "reward", "solved_none": "tied"}),
            **under("train/agg/all/agent", {"solved_all": 0, "reward/min": 0, "reward/max": 1}),
            "train/agg/all/agent/metrics/format_reward/mean": 1,
            "train/agg/all/num_output_tokens/mean": "length",
            "entropy/all/mean": "entropy",
            "mismatch_kl/all/mean": 0.001,
            **under("optim", same("grad_norm", "lr")),
        },
        "rollouts/",
    ),
    "roll": Log(
        "ROLL",
        untouched_events,
        {
            **under("critic", {"score/mean": "reward", "entropy/mean": "entropy", **ADVANTAGES}),
            **under("actor", {"kl_loss": "kl", "pg_loss": "loss", "lr": "lr"}),
            **under("token", {"response_length/mean": "length", "total_response_length/clip": 7}),
            "actor_train/grad_norm": "grad_norm",
        },
        "rollout_dump_dir",
        "actor_train.training_args.learning_rate",
    ),
    "open-instruct": Log(
        "open-instruct",
        exported_history,
        {
            "scores": "reward",
            "batch/filtered_prompts_pct": "tied",
            "lr": "lr",
            "objective/kl2_avg": "kl",
            "objective/kl0_avg": -0.01,
            "loss/policy_avg": "loss",
            "val/sequence_lengths": "length",
            "val/stop_rate": 1,
            "val/ratio": 1,
            "optim/grad_norm": "grad_norm",
            "policy/entropy_avg": "entropy",
        },
        "--with_tracking",
        "--beta 0",
    ),
    "art": Log(
        "ART",
        art_lines,
        {
            **under("train", {"reward": "reward", "reward_std_dev": "reward_std"}),
            "data/step_num_groups_trainable": "mixed",
            "data/step_num_groups_submitted": 1,
            **under("loss", {**same("grad_norm", "entropy"), "train": "loss", "kl_div": 0}),
        },
        "trajectories/",
    ),
    "tinker": Log(
        "tinker-cookbook",
        as_json_lines,
        {
            **under("env/all", {"reward/total": "reward", "by_group/frac_mixed": "mixed"}),
            "env/all/ac_tokens_per_turn": "length",
            "kl_policy_base": "kl",
            **under("optim", {**same("entropy", "lr"), "kl_sample_train_v1": 0.001}),
        },
        "num_groups_to_log",
    ),
}
# The role that each field of a made-up row must end up in.
ROLES = {
    "reward": Role.REWARD,
    "kl": Role.KL,
    "entropy": Role.ENTROPY,
    "length": Role.LENGTH,
    "truncated": Role.TRUNCATED,
    "grad_norm": Role.GRAD_NORM,
    "loss": Role.LOSS,
    "tied": Role.TIED,
}


def cause_and_advice(run):
    verdict = run.snapshot.verdict
    return verdict.cause and verdict.cause.rule, " ".join(verdict.advice)


@pytest.mark.parametrize("name", LOGS)
def test_a_healthy_log_is_read_with_its_trainer_step_and_roles(tmp_path, name):
    log = LOGS[name]
    run = log.read(tmp_path, GOOD)
    shown = run.snapshot
    assert (shown.settings.trainer, shown.step, shown.progress.resumes) == (log.trainer, LAST, ())
    assert (shown.alerts, shown.problems, run.history.inferred) == ((), (), frozenset())
    for field, role in ROLES.items():
        if field in log.keys.values():
            prompt = 50 if (log.trainer, role) == ("AReaL", Role.LENGTH) else 0
            wanted = [row[field] - prompt for row in GOOD]
            assert list(run.history.roles[role].values) == pytest.approx(wanted, 1e-3, 1e-4), role
        elif role is Role.KL:
            assert role not in run.history.roles


@pytest.mark.parametrize("name", [name for name, log in LOGS.items() if log.on_ties])
def test_ties_raise_the_alert_in_the_trainers_own_words(tmp_path, name):
    rule, advice = cause_and_advice(LOGS[name].read(tmp_path, TIED))
    assert rule == "zero-std"
    assert LOGS[name].on_ties in advice


@pytest.mark.parametrize("name", [name for name, log in LOGS.items() if log.on_nan])
def test_a_nan_gradient_raises_the_alert_in_the_trainers_own_words(tmp_path, name):
    rule, advice = cause_and_advice(LOGS[name].read(tmp_path, NAN))
    assert rule == "non-finite"
    assert f" {LOGS[name].on_nan}." in advice


@pytest.mark.parametrize("name", ["async-grpo", "easyr1"])
def test_a_spread_or_a_total_is_no_reward_function(tmp_path, name):
    assert list(LOGS[name].read(tmp_path, GOOD).history.parts) == ["solved"]


def test_slimes_ties_show_as_a_gradient_of_zero(tmp_path):
    run = LOGS["slime"].read(tmp_path, changed(TIED, ONSET, grad_norm=0.0))
    rule, advice = cause_and_advice(run)
    assert (rule, "--dump-details" in advice) == ("zero-std", True)


def test_rolls_keys_are_known_with_the_tags_that_its_console_keeps():
    choice = choose([key + "@sum" * key.endswith("_loss") for key in LOGS["roll"].keys])
    assert (choice.trainer.name, choice.keys[Role.KL]) == ("ROLL", "actor/kl_loss@sum")


@pytest.mark.parametrize(
    ("file", "trainer", "step", "roles", "cause"),
    [
        ("tinker-cookbook.jsonl", "tinker-cookbook", 29, "length learning_rate", "zero-std"),
        ("art.jsonl", "ART", 29, "reward_std eval_reward", "zero-std"),
        ("easyr1.jsonl", "EasyR1", 30, "grad_norm loss advantage_max", "zero-std"),
        ("trl-online-dpo.json", "TRL Online DPO", 4, "kl grad_norm loss truncated_share", None),
        ("ms-swift.jsonl", "ms-swift", 4, "kl entropy grad_norm truncated_share step_time", None),
    ],
)
def test_a_log_that_the_trainers_own_code_wrote(file, trainer, step, roles, cause):
    run = read(FIXTURES / file)
    assert (run.snapshot.settings.trainer, run.snapshot.step, run.snapshot.progress.resumes) == (
        trainer,
        step,
        (),
    )
    assert run.history.roles.keys() >= {Role.REWARD, Role.TIED, *map(Role, roles.split())}
    assert len(run.history.roles[Role.REWARD]) >= step
    assert cause_and_advice(run)[0] == cause


# A checkpoint's folder, the file that ends its saving, and a file that then names its step.
CHECKPOINTS = {
    "async-grpo": ("checkpoint-{}", "trainer_state.json", ""),
    "online-dpo": ("checkpoint-{}", "trainer_state.json", ""),
    "megatron": ("checkpoint-{}", "latest_checkpointed_iteration.txt", ""),
    "verl": ("global_step_{}", "actor/weights", "latest_checkpointed_iteration.txt"),
    "openrlhf": ("_actor/global_step{}", "weights", "_actor/latest"),
    "easyr1": ("global_step_{}", "dataloader.pt", ""),
    "slime": ("iter_{:07}", "weights", "latest_checkpointed_iteration.txt"),
    "nemo": ("step_{}", "training_info.json", ""),
    "areal": ("default/epoch0epochstep{0}globalstep{0}", "tokenizer_config.json", ""),
    "skyrl": ("global_step_{}", "trainer_state.pt", "latest_ckpt_global_step.txt"),
    "prime-rl": ("checkpoints/step_{}", "trainer/.metadata", ""),
    "roll": ("checkpoint-{}", "pipeline/worker_state_pipeline.json", ""),
    "open-instruct": ("step_{}", ".checkpoint_complete", ""),
    "art": ("checkpoints/{:04}", "adapter_model.safetensors", ""),
}


def save(folder, name, step, whole=True):
    layout, last_file, marker = CHECKPOINTS[name]
    path = folder / layout.format(step) / (last_file if whole or marker else "weights")
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps({"global_step": step, "log_history": []}))
    if whole and marker:
        (folder / marker).write_text(f"global_step{step}" if name == "openrlhf" else str(step))


def way_back(folder, name):
    rows = NAN if LOGS[name].on_nan else TIED
    return LOGS[name].read(folder, rows).snapshot.verdict.last_good_checkpoint


@pytest.mark.parametrize("name", CHECKPOINTS)
@pytest.mark.parametrize(("whole", "step"), [(True, 30), (False, 20)])
def test_the_last_whole_checkpoint_before_the_trouble_is_offered(tmp_path, name, whole, step):
    save(tmp_path, name, 20)
    save(tmp_path, name, 30, whole)
    if whole:
        save(tmp_path, name, 60)
    assert way_back(tmp_path, name) == tmp_path / CHECKPOINTS[name][0].format(step)


def resume_in(folder, name):
    rows = NAN if LOGS[name].on_nan else TIED
    return resume_of(LOGS[name].read(folder, rows).snapshot)


# With the run's folder for RUN and the checkpoint for PATH.
RESUMES = {
    "async-grpo": 'trainer.train(resume_from_checkpoint="PATH")',
    "online-dpo": 'trainer.train(resume_from_checkpoint="PATH")',
    "megatron": "--mcore_model 'PATH' --finetune false",
    "verl": "trainer.resume_mode=resume_path trainer.resume_from_path='PATH'",
    "openrlhf": "--ckpt.load_enable --ckpt.path 'RUN'",
    "easyr1": "trainer.load_checkpoint_path='PATH'",
    "slime": "--load 'RUN' --ckpt-step 30",
    "nemo": "checkpointing.checkpoint_dir='RUN-from-30'",
    "areal": "actor.path='PATH'  # weights only",
    "skyrl": "trainer.resume_mode=from_path trainer.resume_path='PATH'",
    "prime-rl": "--resume.step 30",
    "roll": "resume_from_checkpoint='PATH'",
    "open-instruct": "--model_name_or_path 'PATH'  # weights only",
    "art": 'await backend._experimental_fork_checkpoint(model, from_model="my $run", not_after',
}


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_what_to_set_to_resume(tmp_path, name):
    run = tmp_path / "my $run"
    save(run, name, 30)
    save(run, name, 60)
    path = run / CHECKPOINTS[name][0].format(30)
    expected = RESUMES[name].replace("PATH", str(path)).replace("RUN", str(run))
    assert resume_in(run, name).lines[-1].startswith(expected)


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_kept_copy_is_resumed_from_after_rotation(tmp_path, name, monkeypatch):
    monkeypatch.setattr(keeping, "_QUIET_SECONDS", 0)
    run = tmp_path / "my $run"
    save(run, name, 30)
    save(run, name, 60)
    snapshot = LOGS[name].read(run, NAN if LOGS[name].on_nan else TIED).snapshot
    original = snapshot.last_good_checkpoint
    (news,) = keeping.keep(snapshot, original, 1)
    shutil.rmtree(original.path)
    assert way_back(run, name) == news.copy.path == run / "rlwatch-kept" / original.path.name

    *commands, setting = resume_in(run, name).lines
    for command in commands:
        subprocess.run(command, shell=True, check=True)
    if name == "nemo":
        assert os.listdir(f"{run}-from-30") == ["step_30"]
    elif commands:
        assert original.path.is_dir()
    else:
        assert str(news.copy.path) in setting
    if name == "openrlhf":
        assert (run / "_actor" / "latest").read_text() == "global_step30\n"


def test_a_remote_checkpoint_is_looked_up_by_the_user(tmp_path):
    resume = resume_in(tmp_path, "tinker")
    assert resume.lines[0].startswith("load_checkpoint_path=")
    assert f"from before step {ONSET} in checkpoints.jsonl" in resume.note


def test_open_instruct_saves_beside_its_output_folder(tmp_path):
    (tmp_path / "out").mkdir()
    save(tmp_path / "out_checkpoints", "open-instruct", 30)
    assert way_back(tmp_path / "out", "open-instruct") == tmp_path / "out_checkpoints" / "step_30"


def test_openrlhfs_best_checkpoint_is_offered_and_never_rotated(tmp_path):
    (tmp_path / "_actor" / "best_global_step30").mkdir(parents=True)
    save(tmp_path, "openrlhf", 60)
    run = LOGS["openrlhf"].read(tmp_path, TIED).snapshot
    assert run.verdict.last_good_checkpoint.name == "best_global_step30"
    assert run.saved._replace(limit=1).saves_until_deleted(30) is None


def test_nemo_may_delete_any_checkpoint_but_open_instruct_none(tmp_path):
    for name in ("nemo", "open-instruct"):
        for step in (10, 20, 30):
            save(tmp_path / name, name, step)
    nemo, open_instruct = (
        LOGS[name].read(tmp_path / name, TIED).snapshot.saved._replace(limit=3, still_saving=True)
        for name in ("nemo", "open-instruct")
    )
    assert "rotation may delete it after the next save" in rollback.way_back(nemo, ONSET)
    assert rollback.way_back(open_instruct, 11) == "Go back to step_10."


def test_the_advice_names_the_checkpoint(tmp_path):
    save(tmp_path, "slime", 30)
    assert LOGS["slime"].read(tmp_path, NAN).snapshot.verdict.way_back == "Go back to iter_0000030."


def test_areals_checkpoint_holds_the_step_after_its_number(tmp_path):
    for step in (30, ONSET - 1):
        save(tmp_path, "areal", step)
    assert way_back(tmp_path, "areal").name == "epoch0epochstep30globalstep30"


def test_a_checkpoint_that_verl_has_rotated_away_is_not_offered(tmp_path):
    (tmp_path / "global_step_30").mkdir()
    (tmp_path / "global_step_30" / "data.pt").touch()
    save(tmp_path, "verl", 60)
    assert way_back(tmp_path, "verl") is None


def keys_of(name):
    trainer = next(each for each in TRAINERS if each.name == name)
    return [keys[0].removeprefix("train/").replace("*", "x") for keys in trainer.keys.values()]


def meaning(choice):
    """What a variant can change, by role or option."""
    roles = {role: "summed" if role in choice.trainer.summed else "mean" for role in choice.keys}
    return {**roles, **choice.trainer.options}


VERL_MODE = "actor_rollout_ref.actor.loss_agg_mode"


@pytest.mark.parametrize(
    ("trainer", "settings", "changes"),
    [
        ("TRL", {"scale_rewards": "group", "loss_type": "grpo"}, {}),
        ("TRL", {"scale_rewards": "batch"}, {Role.TIED: None}),
        ("TRL", {"multi_objective_aggregation": "normalize_then_sum"}, {Role.TIED: None}),
        ("TRL", {"vllm_importance_sampling_mode": "sequence_mask"}, {Role.SAMPLER_RATIO: None}),
        ("TRL", {"loss_type": "dapo"}, {"token_loss": None}),
        (
            "TRL",
            {"normalize_advantages": False},
            dict.fromkeys(("entropy_bonus", "token_loss", "correct_sampler")),
        ),
        ("ms-swift", {"scale_rewards": "batch", "kl_in_reward": False}, {}),
        ("ms-swift", {"kl_in_reward": True}, {Role.KL: "summed"}),
        ("verl", {VERL_MODE: "seq-mean-token-sum-norm", "critic.loss_agg_mode": "token-sum"}, {}),
        ("verl", {VERL_MODE: "seq-mean-token-sum"}, {Role.KL: "summed", Role.ENTROPY: "summed"}),
        ("verl", {VERL_MODE: "token-sum"}, {Role.KL: None, Role.ENTROPY: None}),
        ("verl", {VERL_MODE: "token-mean"}, {"token_loss": None}),
        ("EasyR1", {"worker.actor.loss_avg_mode": "token"}, {"token_loss": None}),
        ("NeMo-RL", {"loss_fn.sequence_level_importance_ratios": True}, {Role.SAMPLER_RATIO: None}),
        ("ROLL", {"loss_agg_mode": "seq-mean-token-sum"}, {Role.KL: "summed"}),
        ("ROLL", {"use_kl_loss": False}, {"kl_weight": "init_kl_coef", "no_kl": "init_kl_coef=0"}),
    ],
)
def test_what_a_setting_changes(trainer, settings, changes):
    choice = choose([*keys_of(trainer), *["actor/pg_clipfrac_higher"] * (trainer == "EasyR1")])
    assert choice.trainer.name == trainer
    before, after = meaning(choice), meaning(apply_settings(choice, settings))
    assert {name: after.get(name) for name in before if before[name] != after.get(name)} == changes


@pytest.mark.parametrize(
    ("name", "key", "option"),
    [
        ("verl", "actor/kl_loss", "actor_rollout_ref.actor.use_kl_loss=False"),
        ("verl", "actor/reward_kl_penalty", "algorithm.use_kl_in_reward=False"),
        ("skyrl", "policy/policy_kl", "trainer.algorithm.use_kl_loss=false"),
        ("skyrl", "loss/avg_kl", "trainer.algorithm.use_kl_in_reward=false"),
    ],
)
def test_the_kl_option_follows_where_the_kl_comes_from(name, key, option):
    others = [each for each, field in LOGS[name].keys.items() if field != "kl"]
    assert apply_settings(choose([*others, key]), {}).trainer.options["no_kl"] == option


@pytest.mark.parametrize(("in_reward", "is_healthy"), [(True, True), (False, False)])
def test_ms_swifts_saved_arguments_say_whether_its_kl_is_summed(tmp_path, in_reward, is_healthy):
    (tmp_path / "args.json").write_text(json.dumps({"kl_in_reward": in_reward}))
    run = LOGS["ms-swift"].read(tmp_path, changed(GOOD, 1, kl=lambda row: 200 * row["kl"] + 10))
    assert (run.snapshot.alerts == ()) == is_healthy


@pytest.mark.parametrize(
    ("none", "every", "lowest", "highest", "share"),
    [(0.25, 0.5, 0, 1, 0.75), (0.25, 0.5, -1, 1, 0.5), (0, 0, 0.3, 0.3, 1)],
)
def test_prime_rls_ties_are_never_overstated(none, every, lowest, highest, share):
    keys = [key.removeprefix("train/") for key in LOGS["prime-rl"].keys]
    assert choose(keys).formulas[Role.TIED].compute(none, every, lowest, highest) == share


@pytest.mark.parametrize(
    "keys",
    [
        "reward loss lr advantages/min advantages/max validation/accuracy",
        "reward kl loss completions/max_length",
        "reward/total optim/lr optim/entropy time/total",
        "reward/overall reward/format loss/train val/reward",
        "avg_reward kl_penalty kl_loss pg_loss eval_score",
    ],
)
def test_keys_that_anyone_logs_do_not_name_a_trainer(keys):
    assert choose(keys.split()).trainer.name in ("TRL", "unknown")

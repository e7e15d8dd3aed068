"""verl. Checked against verl 0.9."""

from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import (
    CheckpointLayout,
    Records,
    Restart,
    RolloutLayout,
    Trainer,
    Variant,
)
from rlwatch_tui.trainers.work import Gauge, Work

_UID = pattern(r"(.+)_[0-9]+_[0-9]+")
_ACTOR = "actor_rollout_ref.actor"
_ROLLOUT = "actor_rollout_ref.rollout"


def _samples(records: Records) -> Records:
    """A `uid` reads PROMPT_ROLLOUT_OUTPUT, and a rollout has a record for each of its outputs."""
    rollouts: dict[object, Records] = {}
    for index, record in enumerate(records):
        uid = str(record.get("uid", ""))
        if not uid.startswith("pad"):
            key = uid.rpartition("_")[0] if _UID.fullmatch(uid) else index
            rollouts.setdefault(key, []).append(record)
    return list(map(_whole_rollout, rollouts.values()))


def _whole_rollout(outputs: Records) -> dict[str, object]:
    uid = _UID.fullmatch(str(outputs[0].get("uid", "")))
    if uid is None:
        return outputs[0]
    first, *later = sorted(outputs, key=lambda each: int(each["uid"].rpartition("_")[2]))
    text = first["output"]
    for each in later:
        # A later input usually repeats all that came before, and adds a tool's result.
        so_far = first["input"] + text
        text += each["input"][len(so_far) :] if each["input"].startswith(so_far) else "\n"
        text += each["output"]
    return {**first, "output": text, "group_id": uid[1]}


TRAINER = Trainer(
    "verl",
    keys={
        # The score is the reward before any KL penalty.
        Role.REWARD: ("critic/score/mean", "critic/rewards/mean"),
        # `actor/ppo_kl` compares with the previous policy, not with the reference.
        Role.KL: ("actor/kl_loss", "actor/reward_kl_penalty", "critic/kl"),
        Role.ENTROPY: ("actor/entropy", "actor/entropy_loss"),
        Role.LENGTH: ("response_length/mean",),
        Role.TRUNCATED: ("response_length/clip_ratio",),
        Role.GRAD_NORM: ("actor/grad_norm",),
        Role.LOSS: ("actor/pg_loss",),
        Role.EVAL_REWARD: ("val-core/*/reward/mean@*", "val-core/*/mean@*", "val/test_score/*"),
        Role.LEARNING_RATE: ("actor/lr",),
        Role.CLIPPED: ("actor/pg_clipfrac",),
        Role.STEP_TIME: ("timing_s/step", "perf/time_per_step"),
        Role.SAMPLER_PROBABILITY_GAP: ("training/rollout_probs_diff_mean",),
        Role.ADVANTAGE_MIN: ("critic/advantages/min",),
        Role.ADVANTAGE_MAX: ("critic/advantages/max",),
    },
    other_keys=("actor/*", "critic/*", "timing_s/*", "prompt_length/*", "response_length/*"),
    evaluation_scores=(
        r"val-core/(?P<set>.+)/(?P<score>[^/]+)/mean.\d+",
        r"val-aux/(?P<set>.+)/(?P<score>[^/]+)/mean.\d+",
        r"val/test_score/(?P<set>.+)",
        r"test_score/(?P<set>.+)",
    ),
    evaluation_prefixes=("val-core/", "val-aux/", "val/test_score"),
    # It writes with orjson, which has no NaN.
    null_is_nan=("actor/grad_norm", "actor/pg_loss", "critic/score/mean"),
    key_help={"timing*": "Time taken by one part of a step. Healthy: steady."},
    key_names={
        "response_length/max": "max length",
        "response_length/min": "min length",
        "prompt_length/mean": "prompt length",
        "critic/score/max": "max reward",
        "critic/score/min": "min reward",
        "critic/advantages/mean": "advantage",
        "actor/ppo_kl": "update KL",
    },
    bookkeeping=("timing_*", "perf/*", "global_seqlen/*", "training/epoch", "training/global_step"),
    step_token_keys=("perf/total_num_tokens",),
    pads_to_longest=True,
    timers={
        "timing_s/gen": Work.SAMPLING,
        "timing_s/reward": Work.SCORING,
        "timing_s/old_log_prob": Work.LOG_PROBS,
        "timing_s/ref": Work.REFERENCE,
        "timing_s/values": Work.CRITIC,
        "timing_s/adv": Work.ADVANTAGES,
        "timing_s/update_critic": Work.CRITIC,
        "timing_s/update_actor": Work.TRAINING,
        "timing_s/update_weights": Work.WEIGHT_SYNC,
        "timing_s/save_checkpoint": Work.SAVING,
        "timing_s/testing": Work.EVALUATION,
    },
    nested_timers={
        "timing_s/gen": ("timing_s/generate_sequences", "timing_s/reshard"),
    },
    gauges={
        Gauge.THROUGHPUT: ("perf/throughput",),
        Gauge.MFU: ("perf/mfu/actor", "mfu/actor"),
        Gauge.MEAN_ROLLOUT: (
            "timing_s/agent_loop/generate_sequences/mean",
            "fully_async/processing_time/avg",
        ),
        Gauge.SLOWEST_ROLLOUT: (
            "timing_s/agent_loop/generate_sequences/max",
            "fully_async/processing_time/max",
        ),
        Gauge.TOOL_TIME: ("timing_s/agent_loop/tool_calls/mean",),
        Gauge.TRAINER_IDLE: ("fully_async/trainer/idle_ratio",),
        Gauge.SAMPLER_IDLE: ("fully_async/rollouter/idle_ratio",),
        Gauge.TURNS: ("num_turns/mean", "training/num_turns/mean"),
        Gauge.TOOL_CALLS: ("tool_call_counts/mean",),
        Gauge.ABORTED: ("response/aborted_ratio",),
        Gauge.LAG: ("training/off_policy/trajectory_staleness/mean",),
        Gauge.HOST_MEMORY: ("actor/perf/cpu_memory_used_gb", "perf/cpu_memory_used_gb"),
        Gauge.GPU_MEMORY: ("actor/perf/max_memory_allocated_gb", "perf/max_memory_allocated_gb"),
    },
    options={
        "learning_rate": f"{_ACTOR}.optim.lr",
        "temperature": f"{_ROLLOUT}.temperature",
        "gradient_clip": f"{_ACTOR}.optim.clip_grad",
        "bf16": "bfloat16",
        "checkpoints_kept": "trainer.max_actor_ckpt_to_keep",
        "micro_batch": f"{_ACTOR}.ppo_micro_batch_size_per_gpu",
        "kl_weight": f"{_ACTOR}.kl_loss_coef",
        "no_kl": f"{_ACTOR}.use_kl_loss=False",
        "group_size": f"{_ROLLOUT}.n",
        "length_cap": "data.max_response_length",
        "upper_clip": f"{_ACTOR}.clip_ratio_high",
        "reuse": f"{_ACTOR}.ppo_epochs",
        "top_p": f"{_ROLLOUT}.top_p",
        "sampler_memory": f"{_ROLLOUT}.gpu_memory_utilization",
        "show_completions": "trainer.rollout_data_dir",
        "drop_tied": "algorithm.filter_groups.enable=True",
        "entropy_bonus": f"{_ACTOR}.entropy_coeff",
        "token_loss": f"{_ACTOR}.loss_agg_mode=token-mean",
        "correct_sampler": "algorithm.rollout_correction.rollout_is=token",
        "pack": f"{_ACTOR}.use_dynamic_bsz=True",
        "log_prob_batch": f"{_ROLLOUT}.log_prob_micro_batch_size_per_gpu",
        "save_interval": "trainer.save_freq",
        "eval_interval": "trainer.test_freq",
    },
    variants=(
        Variant("actor.loss_agg_mode", ("seq-mean-token-sum",), summed=(Role.KL, Role.ENTROPY)),
        # Sums over a whole batch have no scale to judge them by.
        Variant("actor.loss_agg_mode", ("token-sum",), without=(Role.KL, Role.ENTROPY)),
        Variant("actor.loss_agg_mode", ("token-mean",), options={"token_loss": ""}),
        # These are logged when KL is a penalty on the reward, and not a term of the loss.
        Variant(
            Role.KL,
            ("actor/reward_kl_penalty", "critic/kl"),
            options={
                "kl_weight": "algorithm.kl_ctrl.kl_coef",
                "no_kl": "algorithm.use_kl_in_reward=False",
            },
        ),
    ),
    how_to_log={
        Role.KL: f"{_ACTOR}.use_kl_loss=True",
        Role.SAMPLER_GAP: f"{_ROLLOUT}.calculate_log_probs=True",
        Role.EVAL_REWARD: "trainer.test_freq",
    },
    schedule_names={
        "total_training_steps": "max_steps",
        "save_freq": "save_steps",
        "test_freq": "eval_steps",
        "max_actor_ckpt_to_keep": "save_total_limit",
    },
    text_settings=(
        "loss_agg_mode",
        "adv_estimator",
        "kl_loss_type",
        "rollout_is",
        "experiment_name",
        "rollout_data_dir",
        "validation_data_dir",
    ),
    output_settings=("trainer.default_local_dir",),
    rollouts=(RolloutLayout(r"(\d+)\.jsonl", _samples, is_held_out=None),),
    rollout_settings=("rollout_data_dir",),
    held_out_rollout_settings=("validation_data_dir",),
    # Rotation removes `actor` and leaves the folder around it.
    checkpoints=(
        CheckpointLayout(
            r"global_step_(\d+)",
            "actor",
            "latest_checkpointed_iteration.txt",
            resume=Restart(
                "trainer.resume_mode=resume_path trainer.resume_from_path={path}",
                "The default mode, auto, takes the latest.",
            ),
        ),
    ),
)

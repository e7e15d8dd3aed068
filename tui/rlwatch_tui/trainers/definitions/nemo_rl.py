"""NeMo-RL, in its loggers' names and its console's. Checked against commit 7ea279abf."""

from itertools import cycle

from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import (
    CheckpointLayout,
    Records,
    Restart,
    RolloutLayout,
    Rotation,
    Trainer,
    Variant,
)
from rlwatch_tui.trainers.work import Gauge, Work

_SAMPLING = "policy.generation"
_REFIT = "prepare_for_generation"
_PHASES = {
    "data_processing": Work.DATA,
    f"{_REFIT}/total": Work.WEIGHT_SYNC,
    "weight_sync": Work.WEIGHT_SYNC,
    "generation": Work.SAMPLING,
    "exposed_generation": Work.WAITING,
    "reward_calculation": Work.SCORING,
    "logprob_inference_prep": Work.OFFLOAD,
    "policy_and_reference_logprobs": Work.LOG_PROBS,
    "advantage_calculation": Work.ADVANTAGES,
    "training_prep": Work.OFFLOAD,
    "policy_training": Work.TRAINING,
    "checkpointing": Work.SAVING,
}


def _samples(records: Records) -> Records:
    """Each value is wrapped in a list of one. Training logs its messages without their roles."""
    samples = []
    for record in records:
        messages = record["content"][0]
        if all(isinstance(each, str) for each in messages):
            roles = cycle(("user", "assistant"))
            messages = [{"role": next(roles), "content": text} for text in messages]
        samples.append({"messages": messages, "reward": record["rewards"][0]})
    return samples


TRAINER = Trainer(
    "NeMo-RL",
    keys={
        Role.REWARD: ("train/reward", "Avg Total Reward", "Avg Reward"),
        Role.KL: ("train/kl_penalty",),
        Role.ENTROPY: ("train/approx_entropy",),
        Role.LENGTH: ("train/mean_gen_tokens_per_sample", "Mean Generation Length"),
        Role.TRUNCATED: ("train/truncation_rate",),
        Role.GRAD_NORM: ("train/grad_norm",),
        Role.LOSS: ("train/loss",),
        Role.EVAL_REWARD: ("validation accuracy", "eval_Accuracy"),
        Role.LEARNING_RATE: ("train/lr",),
        Role.STEP_TIME: ("timing/train/total_step_time", "Total step time"),
        # A KL between the two, which a few tokens can dominate in a single step.
        Role.SAMPLER_GAP: ("train/gen_kl_error", "Generation KL Error"),
        Role.SAMPLER_RATIO: ("train/sampling_importance_ratio",),
        # Ties come from these. `baseline_reward/pct_0` also counts a lone success, whose
        # leave-one-out baseline is 0.
        Role.ADVANTAGE_MIN: ("advantages min",),
        Role.ADVANTAGE_MAX: ("advantages max",),
    },
    other_keys=("train/token_mult_prob_error",),
    evaluation_prefixes=("validation/", "timing/validation/"),
    key_help={"token_mult_prob_error": "Sampler against trainer, at best 1. Healthy: under 1.05."},
    # Its console leaves the section out.
    timers={
        f"{section}{name}": work
        for section in ("timing/train/", "")
        for name, work in _PHASES.items()
    }
    | dict.fromkeys(
        ("timing/validation/total_validation_time", "eval_Total validation time"), Work.EVALUATION
    ),
    nested_timers={
        f"{section}{_REFIT}/total": (f"{section}{_REFIT}/transfer_and_update_weights",)
        for section in ("timing/train/", "")
    },
    gauges={
        Gauge.THROUGHPUT: ("performance/tokens_per_sec_per_gpu",),
        Gauge.MFU: ("performance/train_fp_utilization",),
        Gauge.TRAINER_IDLE: ("timing/train/exposed_generation", "exposed_generation"),
        Gauge.TURNS: ("train/avg_turns_per_sample",),
        Gauge.LAG: ("train/avg_trajectory_age",),
    },
    options={
        "learning_rate": "policy.optimizer.kwargs.lr",
        "temperature": f"{_SAMPLING}.temperature",
        "gradient_clip": "policy.max_grad_norm",
        "bf16": "policy.precision=bfloat16",
        "checkpoints_kept": "checkpointing.keep_top_k",
        "micro_batch": "policy.train_micro_batch_size",
        "kl_weight": "loss_fn.reference_policy_kl_penalty",
        "no_kl": "loss_fn.reference_policy_kl_penalty=0",
        "group_size": "grpo.num_generations_per_prompt",
        "length_cap": f"{_SAMPLING}.max_new_tokens",
        "upper_clip": "loss_fn.ratio_clip_max",
        "top_p": f"{_SAMPLING}.top_p",
        "sampler_memory": f"{_SAMPLING}.vllm_cfg.gpu_memory_utilization",
        "show_completions": "train_data_stepN.jsonl in the log folder",
        "drop_tied": "grpo.use_dynamic_sampling=true",
        "mask_truncated": "grpo.overlong_filtering=true",
        "token_loss": "loss_fn.token_level_loss=true",
        "correct_sampler": "loss_fn.use_importance_sampling_correction=true",
        "pack": "policy.sequence_packing.enabled=true",
        "max_lag": "grpo.async_grpo.max_trajectory_age_steps",
        "save_interval": "checkpointing.save_period",
        "eval_interval": "grpo.val_period",
    },
    variants=(Variant("sequence_level_importance_ratios", (True,), without=(Role.SAMPLER_RATIO,)),),
    how_to_log={
        **dict.fromkeys(
            (Role.TIED, Role.KL, Role.ENTROPY, Role.TRUNCATED, Role.GRAD_NORM),
            "logger.tensorboard_enabled=true",
        ),
        Role.EVAL_REWARD: "grpo.val_period",
    },
    schedule_names={
        "save_period": "save_steps",
        "val_period": "eval_steps",
        "keep_top_k": "save_total_limit",
    },
    text_settings=("precision", "reference_policy_kl_type"),
    output_settings=("checkpointing.checkpoint_dir",),
    rollouts=(
        RolloutLayout(r"train_data_step(\d+)\.jsonl", _samples),
        RolloutLayout(r"val_data_step(\d+)\.jsonl", _samples, is_held_out=True),
    ),
    # The folder is `tmp_step_N` until it is whole.
    checkpoints=(
        CheckpointLayout(
            r"step_(\d+)",
            "training_info.json",
            rotation=Rotation.WORST_SCORE,
            resume=Restart(
                "checkpointing.checkpoint_dir={new_run}",
                "It always takes the latest in its folder, so this one needs a folder of its own.",
                preparation="mkdir {new_run} && cp -a {path} {new_run}",
            ),
        ),
    ),
)

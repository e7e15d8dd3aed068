"""open-instruct's GRPO. Checked against commit e6c3044aa."""

from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import CheckpointLayout, Formula, Restart, Rotation, Trainer
from rlwatch_tui.trainers.work import Gauge, Work

TRAINER = Trainer(
    "open-instruct",
    keys={
        Role.REWARD: ("scores",),
        # Of its four estimators, this one is never negative.
        Role.KL: ("objective/kl2_avg",),
        # It drops tied groups by default, and logs their share.
        Role.TIED: ("batch/filtered_prompts_pct",),
        Role.ENTROPY: ("policy/entropy_avg",),
        Role.LENGTH: ("val/sequence_lengths",),
        Role.GRAD_NORM: ("optim/grad_norm",),
        Role.LOSS: ("loss/policy_avg",),
        Role.EVAL_REWARD: ("eval/scores",),
        Role.LEARNING_RATE: ("lr",),
        Role.CLIPPED: ("policy/clipfrac_avg",),
        Role.STEP_TIME: ("time total",),
        Role.SAMPLER_GAP: ("debug/vllm_vs_local_logprob_diff_mean",),
        Role.ADVANTAGE_MIN: ("val/advantages_min",),
        Role.ADVANTAGE_MAX: ("val/advantages_max",),
    },
    formulas={Role.TRUNCATED: (Formula("1 - {}", ("val/stop_rate",), lambda x: 1 - x),)},
    other_keys=("real_batch_size_ratio", "unsolved_batch_size_ratio", "loss/kl_avg"),
    # Its `val/` keys are values from training, and not from validation.
    training_prefixes=("val/",),
    timers={
        "time/training": Work.TRAINING,
        "time/trainer_waiting_for_data": Work.WAITING,
        "time/saving": Work.SAVING,
        "time/weight_sync": Work.WEIGHT_SYNC,
    },
    gauges={
        Gauge.THROUGHPUT: ("learner_tokens_per_second_step",),
        Gauge.MFU: ("learner_mfu",),
        Gauge.MEAN_ROLLOUT: ("time/group_generation_mean",),
        Gauge.SLOWEST_ROLLOUT: ("time/group_generation_max",),
        Gauge.TOOL_TIME: ("tools/aggregate/avg_runtime",),
        Gauge.TRAINER_IDLE: ("time/trainer_waiting_for_data",),
        Gauge.SAMPLER_IDLE: ("time/generation_waiting_for_trainer",),
        Gauge.TOOL_CALLS: ("tools/aggregate/avg_calls_per_rollout",),
        Gauge.TOOL_ERRORS: ("tools/aggregate/failure_rate",),
        Gauge.DROPPED_COUNT: ("stale_results_dropped",),
    },
    percentages=("learner_mfu",),
    environment_keys=(r"objective/(?P<name>(?!verifiable_|non_score_|rlhf_).+)_(?P<gauge>reward)",),
    options={
        "learning_rate": "--learning_rate",
        "temperature": "--temperature",
        "gradient_clip": "--max_grad_norm",
        "micro_batch": "--per_device_train_batch_size",
        "kl_weight": "--beta",
        "no_kl": "--beta 0",
        "group_size": "--num_samples_per_prompt_rollout",
        "length_cap": "--response_length",
        "upper_clip": "--clip_higher",
        "reuse": "--num_epochs",
        "top_p": "--vllm_top_p",
        "sampler_memory": "--vllm_gpu_memory_utilization",
        "show_completions": "--with_tracking, which logs those of evaluations to W&B",
        "drop_tied": "--active_sampling",
        "mask_truncated": "--mask_truncated_completions",
        "correct_sampler": "--use_rho_correction",
        "max_lag": "--async_steps",
        "save_interval": "--save_freq",
        "eval_interval": "--local_eval_every",
    },
    how_to_log={
        Role.KL: "--load_ref_policy true",
        Role.ENTROPY: "--record_entropy",
        Role.EVAL_REWARD: "--local_eval_every",
    },
    schedule_names={"local_eval_every": "eval_steps"},
    text_settings=("exp_name", "advantage_normalization_type"),
    checkpoints=(
        CheckpointLayout(
            r"step_(\d+)",
            ".checkpoint_complete",
            rotation=Rotation.NONE,
            from_weights=Restart(
                "--model_name_or_path {path}",
                "Use a new --checkpoint_state_dir, or it resumes from the latest state there.",
            ),
        ),
    ),
    checkpoint_folder_suffix="_checkpoints",
    # It shares some keys with TRL's PPO.
    rank=2,
)

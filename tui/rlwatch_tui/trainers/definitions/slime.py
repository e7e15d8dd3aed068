"""slime. Checked against commit 624b824a8."""

from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import CheckpointLayout, Formula, Restart, Trainer
from rlwatch_tui.trainers.work import Gauge, Work

_TIE_FILTER = "slime.rollout.filter_hub.dynamic_sampling_filters.check_reward_nonzero_std"

TRAINER = Trainer(
    "slime",
    keys={
        # `rollout/rewards` is centred in each group, so its mean is 0.
        Role.REWARD: ("rollout/raw_reward",),
        # `train/ppo_kl` compares with the previous policy, not with the reference.
        Role.KL: ("train/kl_loss",),
        Role.ENTROPY: ("train/entropy_loss",),
        Role.LENGTH: ("rollout/response_lengths", "rollout/response_len/mean"),
        Role.TRUNCATED: ("rollout truncated", "rollout/truncated_ratio"),
        Role.GRAD_NORM: ("train/grad_norm",),
        Role.LOSS: ("train/pg_loss", "train/loss"),
        Role.EVAL_REWARD: ("eval/*",),
        Role.LEARNING_RATE: ("train/lr-pg_0",),
        Role.CLIPPED: ("train/pg_clipfrac",),
        Role.STEP_TIME: ("perf/step_time",),
        Role.SAMPLER_GAP: ("train/train_rollout_logprob_abs_diff",),
    },
    # It logs no spread of rewards, and counts tied groups without a total. But a mean of 0 or 1
    # with no gradient shows that every completion failed, or that every one passed.
    formulas={
        Role.TIED: (
            Formula(
                "{} at 0 or 1, {} = 0",
                ("rollout/raw_reward", "train/grad_norm"),
                lambda reward, gradient: float(reward in (0, 1) and gradient == 0),
            ),
        )
    },
    other_keys=("rollout/rollout_log_probs", "rollout/repetition_frac", "perf/actor_train_time"),
    step_keys=("rollout/step",),
    other_counters=("train/step",),
    key_help={"rollout/zero_std/count_*": "Groups in which every completion got this reward."},
    evaluation_scores=(r"eval[/_](?!step$)(?P<set>[^/@]+)(?<!-truncated_ratio)",),
    timers={
        "perf/train_wait_time": Work.WAITING,
        "perf/train_time": Work.TRAINING,
    },
    nested_timers={
        "perf/train_wait_time": (
            "perf/rollout_time",
            "perf/update_weights_time",
            "perf/save_model_time",
            "perf/sleep_time",
            "perf/wake_up_time",
            "perf/data_preprocess_time",
        ),
        "perf/train_time": (
            "perf/ref_log_probs_time",
            "perf/log_probs_time",
            "perf/actor_train_time",
        ),
    },
    gauges={
        Gauge.THROUGHPUT: ("perf/actor_train_tok_per_s",),
        Gauge.TURNS: ("multi_turn/multi_turn_metric/round_number_mean",),
    },
    options={
        "learning_rate": "--lr",
        "temperature": "--rollout-temperature",
        "gradient_clip": "--clip-grad",
        "bf16": "--bf16",
        "micro_batch": "--max-tokens-per-gpu or --micro-batch-size",
        "kl_weight": "--kl-loss-coef",
        "no_kl": "--kl-loss-coef 0",
        "group_size": "--n-samples-per-prompt",
        "length_cap": "--rollout-max-response-len",
        "upper_clip": "--eps-clip-high",
        "reuse": "--num-steps-per-rollout",
        "top_p": "--rollout-top-p",
        "sampler_memory": "--sglang-mem-fraction-static",
        "show_completions": "--dump-details",
        "drop_tied": f"--dynamic-sampling-filter-path {_TIE_FILTER}",
        "entropy_bonus": "--entropy-coef",
        "token_loss": "--calculate-per-token-loss",
        "correct_sampler": "--use-tis",
        "pack": "--use-dynamic-batch-size",
        "save_interval": "--save-interval",
        "eval_interval": "--eval-interval",
    },
    how_to_log={Role.KL: "--use-kl-loss", Role.EVAL_REWARD: "--eval-interval"},
    schedule_names={"num_rollout": "max_steps"},
    text_settings=("advantage_estimator", "kl_loss_type", "hf_checkpoint"),
    output_settings=("save",),
    checkpoints=(
        CheckpointLayout(
            r"iter_(\d{7})",
            marker="latest_checkpointed_iteration.txt",
            resume=Restart(
                "--load {run} --ckpt-step {number}", "Without --ckpt-step it takes the latest."
            ),
            weights_only_setting="no_save_optim",
            from_weights=Restart("--load {run} --ckpt-step {number} --no-load-optim"),
        ),
    ),
)

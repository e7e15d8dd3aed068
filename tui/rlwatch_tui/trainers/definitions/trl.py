"""TRL's GRPOTrainer and RLOOTrainer, and Unsloth, which patches them. Checked against TRL 1.20."""

from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import CheckpointLayout, Restart, RolloutLayout, Trainer, Variant
from rlwatch_tui.trainers.work import Gauge, Work

# The options of every trainer that is built on transformers.
TRANSFORMERS_OPTIONS = {
    "learning_rate": "learning_rate",
    "temperature": "temperature",
    "gradient_clip": "max_grad_norm",
    "bf16": "bf16=True",
    "checkpoints_kept": "save_total_limit",
    "micro_batch": "per_device_train_batch_size",
    "save_interval": "save_steps",
    "eval_interval": "eval_steps",
}
GRPO_OPTIONS = {
    **TRANSFORMERS_OPTIONS,
    "kl_weight": "beta",
    "no_kl": "beta=0.0",
    "group_size": "num_generations",
    "length_cap": "max_completion_length",
    "reward_weights": "reward_weights",
    "upper_clip": "epsilon_high",
    "reuse": "num_iterations",
    "top_p": "top_p",
    "sampler_memory": "vllm_gpu_memory_utilization",
    "show_completions": "log_completions=True",
    "fast_sampler": "use_vllm=True",
}
# Advice to set an option to the value that it has is of no use.
ALREADY_BY_TOKEN = Variant("loss_type", ("dapo",), options={"token_loss": ""})

CHECKPOINT = CheckpointLayout(
    r"checkpoint-(\d+)",
    "trainer_state.json",
    resume=Restart(
        "trainer.train(resume_from_checkpoint={path})",
        "Passing True would take the latest. The checkpoint's learning rate overrules a new one.",
        is_python=True,
    ),
    weights_only_setting="save_only_model",
    from_weights=Restart("model={path}", is_python=True),
)

TRAINER = Trainer(
    "TRL",
    keys={
        Role.REWARD: ("reward",),
        Role.KL: ("kl",),
        Role.TIED: ("frac_reward_zero_std",),
        Role.REWARD_STD: ("reward_std",),
        Role.ENTROPY: ("entropy",),
        Role.LENGTH: ("completions/mean_length", "completion_length"),
        Role.TRUNCATED: ("completions/clipped_ratio",),
        Role.GRAD_NORM: ("grad_norm",),
        Role.LOSS: ("loss", "Training Loss"),
        Role.EVAL_REWARD: ("eval_reward",),
        Role.LEARNING_RATE: ("learning_rate", "lr"),
        Role.CLIPPED: ("clip_ratio/region_mean", "clip_ratio"),
        Role.STEP_TIME: ("step_time",),
        Role.SAMPLER_GAP: ("sampling/sampling_logp_difference/mean",),
        Role.SAMPLER_RATIO: ("sampling/importance_sampling_ratio/mean",),
    },
    # ms-swift on Megatron scores a point for this key, and would otherwise win TRL's logs by it.
    other_keys=("completions/max_length",),
    reward_parts=("rewards/*/mean", "rewards/*"),
    reward_part_spread="rewards/*/std",
    evaluation_prefixes=("eval_", "eval/", "test_"),
    key_help={
        "rewards/*/std": "Spread of one reward function over the batch. At 0 it teaches nothing.",
        "clip_ratio/*": (
            "Tokens clipped at one bound. Healthy: small; 0 unless rollouts are reused."
        ),
        "completions/*": (
            "Tokens in completions. A maximum that stays at the cap means truncation."
        ),
        "epoch*": "Passes over the prompts so far.",
        "num_tokens*": "Tokens seen so far.",
    },
    key_names={
        "completions/max_length": "max length",
        "completions/min_length": "min length",
        # Of the completions that ended by themselves, and were not cut off.
        "completions/mean_terminated_length": "ended length",
        "completions/max_terminated_length": "max ended",
        "completions/min_terminated_length": "min ended",
        "clip_ratio/high_mean": "clipped high",
        "clip_ratio/high_max": "max clip high",
        "clip_ratio/low_mean": "clipped low",
        "clip_ratio/low_min": "min clip low",
        "sampling/sampling_logp_difference/max": "max sampler gap",
        "sampling/importance_sampling_ratio/max": "max sampler ratio",
        "sampling/importance_sampling_ratio/min": "min sampler ratio",
        "num_tokens": "tokens",
    },
    bookkeeping=(
        "epoch",
        "*num_tokens",
        "num_input_tokens_seen",
        "total_flos",
        "train_loss",
        "*_runtime",
        "*_per_second",
        "profiling/*",
    ),
    total_token_keys=("num_tokens", "num_input_tokens_seen"),
    longest_key="completions/max_length",
    hides_nan_loss=True,
    # Only trackers get these. The timers around them are logged once for each micro-batch.
    timers={
        "profiling/Time taken: *.sync_weights": Work.WEIGHT_SYNC,
        "profiling/Time taken: *.generate": Work.SAMPLING,
        "profiling/Time taken: *._calculate_rewards": Work.SCORING,
    },
    gauges={
        Gauge.TOOL_CALLS: ("tools/call_frequency",),
        Gauge.TOOL_ERRORS: ("tools/failure_frequency",),
    },
    options={
        **GRPO_OPTIONS,
        "no_dropout": "disable_dropout=True",
        "entropy_bonus": "entropy_coef",
        "mask_truncated": "mask_truncated_completions=True",
        "token_loss": 'loss_type="dapo"',
        "correct_sampler": 'vllm_importance_sampling_mode="token_truncate"',
    },
    variants=(
        # With these it tests the whole batch for a tie, and not each group.
        Variant("scale_rewards", ("batch",), without=(Role.TIED,)),
        Variant("multi_objective_aggregation", ("normalize_then_sum",), without=(Role.TIED,)),
        # A whole sequence's ratio is far from 1 even while its tokens agree.
        Variant(
            "vllm_importance_sampling_mode",
            ("sequence_mask", "sequence_truncate"),
            without=(Role.SAMPLER_RATIO,),
        ),
        ALREADY_BY_TOKEN,
        # RLOO logs GRPO's keys. Only its config has this setting.
        Variant(
            "normalize_advantages",
            (True, False),
            options={"entropy_bonus": "", "token_loss": "", "correct_sampler": ""},
        ),
    ),
    how_to_log={
        Role.KL: "beta above 0",
        Role.ENTROPY: "TRL 0.20+",
        Role.TRUNCATED: "TRL 0.17+",
        Role.STEP_TIME: 'report_to="tensorboard"',
        Role.SAMPLER_GAP: "only with vLLM",
        Role.EVAL_REWARD: "eval_strategy",
    },
    output_settings=("output_dir",),
    resume_settings=("resume_from_checkpoint",),
    rollouts=(RolloutLayout(r"completions/completions_(\d+)\.parquet", is_overwritten=True),),
    checkpoints=(CHECKPOINT,),
    rank=0,
)

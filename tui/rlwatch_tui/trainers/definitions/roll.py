"""ROLL's RLVR pipeline. Checked against commit 8eb27cc2."""

from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import CheckpointLayout, Restart, Trainer, Variant
from rlwatch_tui.trainers.work import Gauge, Work

_TRAINING = "actor_train.training_args"
_SAMPLING = "actor_infer.generating_args"


def _with_tag(key: str) -> tuple[str, ...]:
    """Its console keeps the tag that says how workers' values are joined; its trackers do not."""
    return key, f"{key}@sum"


TRAINER = Trainer(
    "ROLL",
    keys={
        Role.REWARD: ("critic/score/mean",),
        Role.KL: (*_with_tag("actor/kl_loss"), "critic/kl"),
        Role.ENTROPY: ("critic/entropy/mean",),
        Role.LENGTH: ("token/response_length/mean",),
        Role.GRAD_NORM: ("actor_train/grad_norm",),
        Role.LOSS: _with_tag("actor/pg_loss"),
        Role.EVAL_REWARD: ("val_correct/all/mean",),
        Role.LEARNING_RATE: ("actor/lr",),
        Role.CLIPPED: _with_tag("actor/ppo_ratio_clipfrac"),
        Role.STEP_TIME: ("time/step_total",),
        Role.SAMPLER_RATIO: _with_tag("actor/train_infer_ratio_token_mean"),
        Role.ADVANTAGE_MIN: ("critic/advantages/min",),
        Role.ADVANTAGE_MAX: ("critic/advantages/max",),
    },
    other_keys=(
        # A count of completions, and not a share.
        "token/total_response_length/clip",
        "token/prompt_length/mean",
        "time/step_generate",
        "system/tps_gpu",
    ),
    evaluation_scores=(r"val_correct/(?P<set>.+)/mean",),
    evaluation_prefixes=("val_correct/",),
    timers={
        "time/step_generate": Work.SAMPLING,
        "time/step_model_update": Work.WEIGHT_SYNC,
        "time/step_train": Work.TRAINING,
    },
    gauges={
        Gauge.THROUGHPUT: ("system/tps_gpu",),
    },
    environment_keys=(r"(?P<name>[^/]+)/critic/(?P<gauge>score)/mean",),
    options={
        "learning_rate": f"{_TRAINING}.learning_rate",
        "temperature": f"{_SAMPLING}.temperature",
        "gradient_clip": "max_grad_norm",
        "bf16": "bf16",
        "checkpoints_kept": "max_ckpt_to_keep",
        "micro_batch": f"{_TRAINING}.per_device_train_batch_size",
        "kl_weight": "kl_loss_coef",
        "no_kl": "use_kl_loss=false",
        "group_size": "num_return_sequences_in_group",
        "length_cap": "response_length",
        "upper_clip": "pg_clip_high",
        "reuse": "ppo_epochs",
        "top_p": f"{_SAMPLING}.top_p",
        "sampler_memory": "actor_infer.strategy_args.strategy_config.gpu_memory_utilization",
        "show_completions": "rollout_dump_dir",
        "entropy_bonus": "entropy_loss_coef",
        "mask_truncated": "max_len_mask=true",
        "token_loss": "loss_agg_mode=token-mean",
        "correct_sampler": "train_infer_correction.is_weight.enabled=true",
        "save_interval": "save_steps",
        "eval_interval": "eval_steps",
    },
    variants=(
        Variant("loss_agg_mode", ("seq-mean-token-sum",), summed=(Role.KL,)),
        # It logs the loss's KL also when the penalty is on the reward.
        Variant(
            "use_kl_loss",
            (False,),
            options={"kl_weight": "init_kl_coef", "no_kl": "init_kl_coef=0"},
        ),
    ),
    how_to_log={Role.EVAL_REWARD: "eval_steps"},
    schedule_names={"max_ckpt_to_keep": "save_total_limit"},
    text_settings=("loss_agg_mode", "adv_estimator", "exp_name"),
    output_settings=("checkpoint_config.output_dir",),
    checkpoints=(
        CheckpointLayout(
            r"checkpoint-(\d+)",
            "pipeline/worker_state_pipeline.json",
            resume=Restart("resume_from_checkpoint={path}"),
        ),
    ),
    # It shares some of verl's keys.
    rank=2,
)

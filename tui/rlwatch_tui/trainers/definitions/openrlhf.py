"""OpenRLHF. Checked against OpenRLHF 0.11."""

from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import CheckpointLayout, Restart, Rotation, Trainer
from rlwatch_tui.trainers.work import Work

# DeepSpeed names the last whole checkpoint in `latest`.
_CHECKPOINT = CheckpointLayout(
    r"global_step(\d+)",
    marker="latest",
    folder="_actor",
    rotation=Rotation.WORST_SCORE,
    resume=Restart(
        "--ckpt.load_enable --ckpt.path {run}",
        "It takes the one that _actor/latest names. A critic has its own, in _critic.",
        preparation="echo {name} > {parent}/latest",
    ),
)

TRAINER = Trainer(
    "OpenRLHF",
    keys={
        Role.REWARD: ("reward", "rollout/reward_mean"),
        Role.KL: ("kl",),
        Role.REWARD_STD: ("group_reward_std", "rollout/reward_std"),
        Role.ENTROPY: ("entropy_loss",),
        Role.LENGTH: ("rollout/response_length_mean", "response_length"),
        Role.TRUNCATED: ("rollout/truncated_rate",),
        Role.GRAD_NORM: ("actor_grad_norm",),
        Role.LOSS: ("policy_loss",),
        Role.EVAL_REWARD: ("eval_*_pass1",),
        Role.LEARNING_RATE: ("actor_lr",),
        Role.CLIPPED: ("ppo_clip_ratio",),
        Role.STEP_TIME: ("timing/step_total",),
        # A signed mean, so it can understate the gap but never overstate it.
        Role.SAMPLER_GAP: ("vllm_kl",),
    },
    other_keys=("ppo_kl", "return", "total_length", "critic_lr", "critic_loss"),
    key_help={"timing*": "Time taken by one part of a step. Healthy: steady."},
    # Its group filter goes by the mean reward and not by ties, so it is not advised.
    evaluation_scores=(r"eval_(?P<set>.+)_(?P<score>pass1)",),
    timers={
        "timing/make_experience": Work.LOG_PROBS,
        "timing/ppo_train": Work.TRAINING,
        "timing/broadcast": Work.WEIGHT_SYNC,
        "timing/generation": Work.SAMPLING,
    },
    options={
        "learning_rate": "--actor.adam.lr",
        "temperature": "--rollout.temperature",
        "gradient_clip": "--actor.max_norm",
        "bf16": "--ds.param_dtype bf16",
        "micro_batch": "--train.micro_batch_size",
        "kl_weight": "--algo.kl.init_coef",
        "no_kl": "--algo.kl.init_coef 0",
        "group_size": "--rollout.n_samples_per_prompt",
        "length_cap": "--rollout.max_new_tokens",
        "upper_clip": "--actor.eps_clip_low_high",
        "reuse": "--train.max_epochs",
        "top_p": "--rollout.top_p",
        "sampler_memory": "--vllm.gpu_memory_utilization",
        "show_completions": "--logger.tensorboard_dir",
        "entropy_bonus": "--actor.entropy_coef",
        "correct_sampler": "--algo.advantage.is_correction_level token",
    },
    how_to_log={
        Role.ENTROPY: "--actor.entropy_coef 0",
        Role.SAMPLER_GAP: "--algo.advantage.is_correction_level token",
        Role.EVAL_REWARD: "--eval.dataset",
    },
    schedule_names={"max_num": "save_total_limit"},
    text_settings=("is_correction_level", "estimator", "param_dtype"),
    output_settings=("ckpt.path",),
    checkpoints=(
        _CHECKPOINT,
        _CHECKPOINT._replace(name=r"best_global_step(\d+)", rotation=Rotation.NONE),
    ),
)

"""Suggestions, in the option names of the trainer in use."""

from rlwatch_tui.alerts.past import Past
from rlwatch_tui.trainers.roles import Role

MOST_SUGGESTIONS = 3

_TRANSFORMERS = {
    "learning_rate": "learning_rate",
    "temperature": "temperature",
    "gradient_clip": "max_grad_norm",
    "bf16": "bf16=True",
    "micro_batch": "per_device_train_batch_size",
}
_GRPO = {
    **_TRANSFORMERS,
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
}
_ACTOR = "actor_rollout_ref.actor"
_ROLLOUT = "actor_rollout_ref.rollout"

# Checked against the source of TRL 1.20, ms-swift 4.6, verl 0.8 and OpenRLHF 0.11.
_OPTIONS = {
    "TRL": {
        **_GRPO,
        "no_dropout": "disable_dropout=True",
        "entropy_bonus": "entropy_coef",
        "mask_truncated": "mask_truncated_completions=True",
        "token_loss": 'loss_type="dapo"',
        "correct_sampler": 'vllm_importance_sampling_mode="token_truncate"',
    },
    "TRL PPO": {
        **_TRANSFORMERS,
        "kl_weight": "kl_coef",
        "length_cap": "response_length",
        "reuse": "num_ppo_epochs",
        "show_completions": "num_sample_generations",
    },
    "ms-swift": {
        **{
            option: "--" + name.replace("=True", " true").replace("=", " ")
            for option, name in _GRPO.items()
        },
        "bf16": "--torch_dtype bfloat16",
        "drop_tied": "--dynamic_sample true",
        "mask_truncated": "--overlong_filter true",
        "token_loss": "--loss_type dapo",
        "correct_sampler": "--rollout_importance_sampling_mode token_truncate",
    },
    "verl": {
        "learning_rate": f"{_ACTOR}.optim.lr",
        "temperature": f"{_ROLLOUT}.temperature",
        "gradient_clip": f"{_ACTOR}.grad_clip",
        "bf16": "bfloat16",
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
    },
    "OpenRLHF": {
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
        "drop_tied": "--algo.dynamic_filtering_enable",
        "entropy_bonus": "--actor.entropy_coef",
        "correct_sampler": "--algo.advantage.is_correction_enable",
    },
}
_NEEDS = {
    Role.TIED: "reward std",
    Role.TRUNCATED: "the truncated share",
    Role.SAMPLER_GAP: "sampler metrics",
}
_SWITCHES = {
    "TRL": {
        Role.KL: "beta above 0",
        Role.ENTROPY: "TRL 0.20+",
        Role.TRUNCATED: "TRL 0.17+",
        Role.STEP_TIME: 'report_to="tensorboard"',
        Role.SAMPLER_GAP: "only with vLLM",
        Role.EVAL_REWARD: "eval_strategy",
    },
    "ms-swift": {
        Role.KL: "--beta above 0",
        Role.ENTROPY: "--log_entropy true",
        Role.SAMPLER_GAP: "--log_rollout_offpolicy_metrics true",
        Role.EVAL_REWARD: "--eval_steps",
    },
    "verl": {
        Role.KL: f"{_ACTOR}.use_kl_loss=True",
        Role.SAMPLER_GAP: f"{_ROLLOUT}.calculate_log_probs=True",
        Role.EVAL_REWARD: "trainer.test_freq",
    },
    "OpenRLHF": {Role.ENTROPY: "--actor.entropy_coef 0", Role.EVAL_REWARD: "--eval.dataset"},
}


def advise(past: Past, *suggestions: str, **facts: object) -> tuple[str, ...]:
    """Fill in each `{option}`, leaving out suggestions whose option this trainer lacks.

    Names from a log go in as `facts`, never into the template.
    """
    options = {**_OPTIONS[past.trainer], **facts}
    usable = []
    for suggestion in filter(None, suggestions):
        try:
            usable.append(suggestion.format_map(options))
        except KeyError:
            continue
    return tuple(usable[:MOST_SUGGESTIONS])


def how_to_log(role: Role, trainer: str) -> str:
    """A metric that a check needs, and the setting that makes this trainer log it."""
    name = _NEEDS.get(role, role.label)
    switch = _SWITCHES.get(trainer, {}).get(role)
    return f"{name} ({switch})" if switch else name

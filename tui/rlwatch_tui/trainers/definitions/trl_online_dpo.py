"""TRL's OnlineDPOTrainer, which samples a pair for each prompt. Checked against TRL 1.20."""

from rlwatch_tui.trainers.definitions.trl import TRAINER as TRL
from rlwatch_tui.trainers.definitions.trl import TRANSFORMERS_OPTIONS
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Formula, Trainer

TRAINER = Trainer(
    "TRL Online DPO",
    keys={
        Role.REWARD: ("objective/scores", "objective/rlhf_reward"),
        Role.KL: ("objective/kl",),
        Role.GRAD_NORM: ("grad_norm",),
        Role.LOSS: ("loss",),
        Role.LEARNING_RATE: ("learning_rate",),
    },
    formulas={
        # The margin is never negative, so a mean of 0 says that every pair tied.
        Role.TIED: (Formula("{} = 0", ("objective/scores_margin",), lambda x: float(x == 0)),),
        Role.TRUNCATED: (Formula("1 - {}", ("val/contain_eos_token",), lambda x: 1 - x),),
    },
    # Its entropy is the negative log-probability of a whole completion.
    other_keys=("objective/entropy", "objective/non_score_reward"),
    training_prefixes=("val/",),
    summed=(Role.KL,),
    hides_nan_loss=True,
    options={
        **TRANSFORMERS_OPTIONS,
        "kl_weight": "beta",
        "length_cap": "max_new_tokens",
        "reward_weights": "reward_weights",
        "top_p": "top_p",
        "sampler_memory": "vllm_gpu_memory_utilization",
        "no_dropout": "disable_dropout=True",
    },
    output_settings=TRL.output_settings,
    checkpoints=TRL.checkpoints,
    # PPO logs the same `objective/` keys.
    rank=2,
)

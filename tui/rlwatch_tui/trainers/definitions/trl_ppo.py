"""TRL's PPOTrainer, and its RLOOTrainer from before that took GRPO's names."""

from rlwatch_tui.trainers.definitions.trl import CHECKPOINT, TRANSFORMERS_OPTIONS
from rlwatch_tui.trainers.definitions.trl import TRAINER as TRL
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer

TRAINER = Trainer(
    "TRL PPO",
    keys={
        Role.REWARD: ("objective/scores", "objective/rlhf_reward"),
        Role.KL: ("objective/kl",),
        Role.ENTROPY: ("policy/entropy_avg",),
        Role.LOSS: ("loss/policy_avg",),
        Role.LEARNING_RATE: ("lr",),
        Role.CLIPPED: ("policy/clipfrac_avg",),
    },
    other_keys=(
        "objective/entropy",
        "objective/non_score_reward",
        "policy/approxkl_avg",
        "val/ratio",
        "val/num_eos_tokens",
    ),
    training_prefixes=("val/",),
    summed=(Role.KL,),
    options={
        **TRANSFORMERS_OPTIONS,
        "kl_weight": "kl_coef",
        "length_cap": "response_length",
        "reuse": "num_ppo_epochs",
        "show_completions": "num_sample_generations",
    },
    output_settings=TRL.output_settings,
    # Its `train()` takes no checkpoint.
    checkpoints=(CHECKPOINT._replace(resume=None),),
)

"""EasyR1, a fork of verl with options of its own. Checked against commit b44b311."""

from rlwatch_tui.trainers.definitions.verl import TRAINER as VERL
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import CheckpointLayout, Restart, Trainer, Variant
from rlwatch_tui.trainers.work import Work

_ACTOR = "worker.actor"
_ROLLOUT = "worker.rollout"

TRAINER = Trainer(
    "EasyR1",
    keys={
        **VERL.keys,
        # Unlike the score, this counts the groups that online filtering drops.
        Role.REWARD: ("reward overall", "critic/score/mean"),
        Role.KL: ("actor/kl_loss", "actor/kl_penalty"),
        Role.ENTROPY: ("actor/entropy_loss",),
        Role.EVAL_REWARD: ("val/reward_score",),
    },
    # One of verl's patterns is left out, so that a `reward/` key alone does not win its logs.
    other_keys=(
        *(pattern for pattern in VERL.other_keys if pattern != "actor/*"),
        "actor/pg_clipfrac_higher",
    ),
    reward_parts=("reward/*",),
    evaluation_scores=(r"val/(?P<score>accuracy_reward|reward_score)",),
    evaluation_prefixes=("val/reward_score", "val_response_length/", "val_prompt_length/"),
    # It waits for the reward function while it works out the advantages.
    timers={**VERL.timers, "timing_s/adv": Work.SCORING, "timing_s/old": Work.LOG_PROBS},
    gauges=VERL.gauges,
    # Its group filter goes by the mean reward and not by ties, so it is not advised.
    options={
        "learning_rate": f"{_ACTOR}.optim.lr",
        "temperature": f"{_ROLLOUT}.temperature",
        "gradient_clip": f"{_ACTOR}.max_grad_norm",
        "bf16": "bf16",
        "checkpoints_kept": "trainer.save_limit",
        "micro_batch": f"{_ACTOR}.micro_batch_size_per_device_for_update",
        "kl_weight": "algorithm.kl_coef",
        "no_kl": "algorithm.disable_kl=true",
        "group_size": f"{_ROLLOUT}.n",
        "length_cap": "data.max_response_length",
        "upper_clip": f"{_ACTOR}.clip_ratio_high",
        "reuse": f"{_ACTOR}.ppo_epochs",
        "top_p": f"{_ROLLOUT}.top_p",
        "sampler_memory": f"{_ROLLOUT}.gpu_memory_utilization",
        "show_completions": "trainer.val_generations_to_log",
        "token_loss": f"{_ACTOR}.loss_avg_mode=token",
        "save_interval": "trainer.save_freq",
        "eval_interval": "trainer.val_freq",
    },
    variants=(Variant("actor.loss_avg_mode", ("token",), options={"token_loss": ""}),),
    how_to_log={Role.KL: "algorithm.disable_kl=false", Role.EVAL_REWARD: "trainer.val_freq"},
    schedule_names={"val_freq": "eval_steps", "save_limit": "save_total_limit"},
    text_settings=("loss_avg_mode", "kl_penalty", "model_path"),
    output_settings=("trainer.save_checkpoint_path",),
    settings_files=("experiment_config.json",),
    # Its tracker file begins with the best step and not the last, so it cannot be the marker.
    checkpoints=(
        CheckpointLayout(
            r"global_step_(\d+)",
            "dataloader.pt",
            resume=Restart(
                "trainer.load_checkpoint_path={path}", "By default it takes the latest."
            ),
        ),
    ),
    rank=2,
)

"""tinker-cookbook, whose checkpoints are remote. Checked against tinker-cookbook 0.8.1."""

from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Formula, Restart, Trainer
from rlwatch_tui.trainers.work import Gauge, Work

TRAINER = Trainer(
    "tinker-cookbook",
    keys={
        # The second is from its minimal loop.
        Role.REWARD: ("env/all/reward/total", "reward total"),
        Role.KL: ("kl_policy_base",),
        Role.ENTROPY: ("optim entropy",),
        Role.LENGTH: ("env/all/ac_tokens_per_turn",),
        Role.EVAL_REWARD: ("test/env/all/reward/total",),
        Role.LEARNING_RATE: ("optim lr",),
        Role.STEP_TIME: ("time total",),
        # A signed mean, so it can understate the gap but never overstate it.
        Role.SAMPLER_GAP: ("optim/kl_sample_train_v1",),
    },
    formulas={Role.TIED: (Formula("1 - {}", ("env/all/by_group/frac_mixed",), lambda x: 1 - x),)},
    other_keys=("progress/done_frac", "env/all/total_episodes", "optim/kl_sample_train_v2"),
    key_help={"time/*": "Time taken by one part of a step. Healthy: steady."},
    evaluation_scores=(
        r"test[/_]env/(?P<set>[^/]+)/(?P<score>.+)",
        r"(?P<set>.+)/env/all/(?P<score>.+)",
    ),
    timers={
        "time/sampling": Work.SAMPLING,
        "time/sample": Work.SAMPLING,
        "time/assemble_training_data": Work.DATA,
        "time/train_step": Work.TRAINING,
        "time/train": Work.TRAINING,
        "time/compute_kl_sample_train": Work.LOG_PROBS,
        "time/save_checkpoint": Work.SAVING,
        "time/run_evals": Work.EVALUATION,
    },
    gauges={
        Gauge.TURNS: ("env/all/turns_per_episode",),
        Gauge.LAG: ("async/staleness_mean",),
    },
    options={
        "learning_rate": "learning_rate",
        "temperature": "temperature",
        "kl_weight": "kl_penalty_coef",
        "no_kl": "kl_penalty_coef=0",
        "group_size": "group_size",
        "length_cap": "max_tokens",
        "reuse": "num_substeps",
        "show_completions": "num_groups_to_log",
        "max_lag": "async_config.max_steps_off_policy",
        "save_interval": "save_every",
        "eval_interval": "eval_every",
    },
    how_to_log={Role.KL: "kl_penalty_coef above 0", Role.EVAL_REWARD: "eval_every"},
    text_settings=("loss_fn", "renderer_name"),
    settings_files=("config.json",),
    remote_restart=Restart(
        "load_checkpoint_path=STATE_PATH log_path=NEW_FOLDER",
        "Take the last state_path from before step {step} in checkpoints.jsonl. "
        "The same log_path takes the latest.",
    ),
)

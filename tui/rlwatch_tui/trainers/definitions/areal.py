"""AReaL. Checked against commit 4aef98d8d."""

from operator import sub

from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import (
    CheckpointLayout,
    Formula,
    Restart,
    RolloutLayout,
    Rotation,
    Trainer,
)
from rlwatch_tui.trainers.work import Gauge, Work

# Older releases put everything under `grpo_actor`.
_SCOPES = ("ppo_actor", "grpo_actor")


def _of_batch(name: str) -> tuple[str, ...]:
    return tuple(f"{scope}/{name}" for scope in _SCOPES)


def _of_update(name: str) -> tuple[str, ...]:
    return f"ppo_actor/update/{name}", *_of_batch(name)


TRAINER = Trainer(
    "AReaL",
    # `no_eos_ratios` is the share that is as long as the padded batch, and not the truncated share.
    # `behave_approx_kl` is signed and includes staleness. `timeperf/train_step` omits sampling.
    keys={
        Role.REWARD: _of_batch("task_reward/avg"),
        Role.ENTROPY: _of_update("entropy/avg"),
        Role.GRAD_NORM: _of_update("grad_norm"),
        Role.LOSS: _of_update("actor_loss/avg"),
        Role.EVAL_REWARD: ("eval-rollout/reward",),
        Role.LEARNING_RATE: _of_update("lr"),
        Role.CLIPPED: _of_update("clip_ratio/avg"),
        Role.ADVANTAGE_MIN: _of_batch("advantages/min"),
        Role.ADVANTAGE_MAX: _of_batch("advantages/max"),
    },
    formulas={
        Role.LENGTH: tuple(
            Formula("{} - {}", (f"{scope}/seq_len/avg", f"{scope}/prompt_len/avg"), sub)
            for scope in _SCOPES
        )
    },
    other_keys=("timeperf/train_step", "timeperf/rollout"),
    evaluation_prefixes=("eval-rollout/",),
    key_help={"timeperf/*": "Time taken by one part of a step. Healthy: steady."},
    timers={
        "timeperf/rollout": Work.SAMPLING,
        "timeperf/critic_values": Work.CRITIC,
        "timeperf/ref_logp": Work.REFERENCE,
        "timeperf/recompute_logp": Work.LOG_PROBS,
        "timeperf/compute_advantage": Work.ADVANTAGES,
        "timeperf/train_step": Work.TRAINING,
        "timeperf/update_weights": Work.WEIGHT_SYNC,
        "timeperf/save": Work.SAVING,
        "timeperf/checkpoint_for_recover": Work.SAVING,
        "timeperf/eval": Work.EVALUATION,
    },
    gauges={
        Gauge.TURNS: ("rollout/num_turns",),
        Gauge.LAG: ("*/version_stats/sample_staleness_theta_avg",),
    },
    options={
        "learning_rate": "actor.optimizer.lr",
        "temperature": "gconfig.temperature",
        "gradient_clip": "actor.optimizer.gradient_clipping",
        "bf16": "actor.dtype=bfloat16",
        "micro_batch": "actor.mb_spec.max_tokens_per_mb",
        "kl_weight": "actor.kl_ctl",
        "no_kl": "actor.kl_ctl=0",
        "group_size": "gconfig.n_samples",
        "length_cap": "gconfig.max_new_tokens",
        "upper_clip": "actor.eps_clip_higher",
        "reuse": "actor.ppo_n_minibatches",
        "top_p": "gconfig.top_p",
        "sampler_memory": "sglang.mem_fraction_static or vllm.gpu_memory_utilization",
        "show_completions": "rollout.dump_to_file=true",
        "no_dropout": "actor.disable_dropout=true",
        "correct_sampler": "actor.use_decoupled_loss=true",
        "max_lag": "rollout.max_head_offpolicyness",
        "save_interval": "saver.freq_steps",
        "eval_interval": "evaluator.freq_steps",
    },
    how_to_log={Role.EVAL_REWARD: "evaluator.freq_steps"},
    text_settings=("experiment_name", "trial_name", "kl_estimator"),
    # The number is that of the newest policy that sampled the rollout.
    rollouts=(
        RolloutLayout(r"rollout/(\d+)/.+\.jsonl"),
        RolloutLayout(r"eval-rollout/(\d+)/.+\.jsonl", is_held_out=True),
    ),
    # The name counts from 0 and the console from 1. The tokenizer is saved after the weights.
    checkpoints=(
        CheckpointLayout(
            r"epoch\d+epochstep\d+globalstep(\d+)",
            "tokenizer_config.json",
            folder="default",
            step_offset=1,
            rotation=Rotation.NONE,
            from_weights=Restart(
                "actor.path={path}",
                "Use a new trial_name, or recover.mode=auto resumes from the latest state.",
            ),
        ),
    ),
)

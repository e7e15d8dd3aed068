"""prime-rl. Checked against commit 559b44772."""

from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import (
    CheckpointLayout,
    Formula,
    Records,
    Restart,
    RolloutLayout,
    Trainer,
)
from rlwatch_tui.trainers.work import Gauge, Work

# An environment names its agents. One that has a single agent calls it `agent`.
_AGENTS = ("train/agg/all/agent", "train/agg/all/*")
_TIE_KEYS = ("solved_none", "solved_all", "reward/min", "reward/max")


def _tied_share(none: float, every: float, lowest: float, highest: float) -> float:
    """A lower bound: `none` counts groups whose rewards sum to 0, and `every` those all at 1."""
    if lowest == highest:
        return 1.0
    if lowest >= 0:
        return every + none
    # With negative rewards, a sum of 0 need not be a tie.
    return every


def _samples(episodes: Records) -> Records:
    """An episode has a trace for each agent. One that failed may have none, and no text."""
    samples = []
    for episode in episodes:
        for trace in episode.get("traces", ()):
            rewards = [each for each in trace.get("rewards", {}).values() if each]
            total = sum(each["score"] * each.get("weight", 1) for each in rewards)
            sample = {
                "messages": _last_branch(trace.get("nodes", [])),
                "reward": total if rewards else None,
                "group_id": episode.get("group", {}).get("id"),
                "env": episode["env"].get("name") or episode["env"].get("id"),
            }
            kept = {name: trace.get(name) or None for name in ("stop_condition", "errors")}
            samples.append(sample | kept)
    return samples


def _last_branch(nodes: Records) -> Records:
    """The messages form a tree, in which a parent comes before its children."""
    messages = []
    wanted = len(nodes) - 1
    for index in reversed(range(len(nodes))):
        if index == wanted:
            messages.append(nodes[index]["message"])
            wanted = nodes[index].get("parent", -1)
    return messages[::-1]


TRAINER = Trainer(
    "prime-rl",
    keys={
        Role.REWARD: tuple(f"{agent}/reward/mean" for agent in _AGENTS),
        Role.ENTROPY: ("entropy/all/mean",),
        Role.LENGTH: ("train/agg/all/num_output_tokens/mean",),
        Role.TRUNCATED: tuple(f"{agent}/is_truncated/mean" for agent in _AGENTS),
        Role.GRAD_NORM: ("optim/grad_norm",),
        Role.LOSS: ("loss mean",),
        Role.EVAL_REWARD: ("eval/*/all/*/avg@*",),
        Role.LEARNING_RATE: ("optim lr",),
        Role.STEP_TIME: ("time step", "time/orchestrator/step"),
    },
    formulas={
        Role.TIED: tuple(
            Formula("{} + {}", tuple(f"{agent}/{key}" for key in _TIE_KEYS), _tied_share)
            for agent in _AGENTS
        )
    },
    # The first compares the sampler with the trainer, but a few tokens can dominate it.
    other_keys=("mismatch_kl/all/mean", "time/wait_for_batch", "time/wait_for_policy"),
    reward_parts=("train/agg/all/agent/rewards/*/mean",),
    # The orchestrator writes timers of these names too, to the same file.
    renamed_beside={
        "time/wait_for_policy": {
            "time/step": "time/orchestrator/step",
            "time/save_ckpt": "time/orchestrator/save_ckpt",
        }
    },
    omits_non_finite=True,
    key_help={"mismatch_kl/*": "KL between the sampler and the trainer. Healthy: small."},
    evaluation_scores=(
        r"eval[/_](?P<set>.+)/all/[^/]+/avg.\d+",
        r"eval[/_](?P<set>[^/]+)/avg.\d+",
    ),
    timers={
        "time/wait_for_batch": Work.WAITING,
        "time/load_data": Work.DATA,
        "time/forward_backward": Work.TRAINING,
        "time/broadcast_weights": Work.WEIGHT_SYNC,
        "time/save_ckpt": Work.SAVING,
    },
    # The orchestrator runs beside the trainer, so its timers are no part of the trainer's step.
    nested_timers={
        "time/orchestrator/step": (
            "time/pack",
            "time/wait_for_policy",
            "time/orchestrator/save_ckpt",
        )
    },
    gauges={
        Gauge.THROUGHPUT: ("perf/throughput",),
        Gauge.MFU: ("perf/mfu",),
        Gauge.MEAN_ROLLOUT: ("train/agg/all/*/timing/total/mean",),
        Gauge.SLOWEST_ROLLOUT: ("train/agg/all/*/timing/total/max",),
        Gauge.TRAINER_IDLE: ("time/wait_for_batch",),
        Gauge.SAMPLER_IDLE: ("time/wait_for_policy",),
        Gauge.LAG: ("off_policy/mean",),
        Gauge.DROPPED_COUNT: ("off_policy/dropped",),
        Gauge.GPU_MEMORY: ("perf/peak_memory",),
    },
    percentages=("perf/mfu",),
    environment_keys=(r"(?:train/)?(?P<name>[^/]+)/all/[^/]+/(?P<gauge>[^/]+)/mean",),
    options={
        "learning_rate": "trainer.optim.lr",
        "temperature": "orchestrator.train.sampling.temperature",
        "gradient_clip": "trainer.optim.max_norm",
        "checkpoints_kept": "ckpt.keep_last",
        "group_size": "orchestrator.group_size",
        "length_cap": "orchestrator.train.sampling.max_completion_tokens",
        "sampler_memory": "inference.vllm.gpu_memory_utilization",
        "show_completions": "the traces under rollouts/",
        "max_lag": "orchestrator.max_off_policy_steps",
        "save_interval": "ckpt.interval",
        "eval_interval": "orchestrator.eval.interval",
    },
    how_to_log={Role.EVAL_REWARD: "orchestrator.eval"},
    output_settings=("output_dir",),
    rollouts=(
        RolloutLayout(r"rollouts/step_(\d+)/train/all/traces\.jsonl", _samples),
        RolloutLayout(r"rollouts/step_(\d+)/eval/all/traces\.jsonl", _samples, is_held_out=True),
    ),
    # PyTorch writes a distributed checkpoint's `.metadata` last.
    checkpoints=(
        CheckpointLayout(
            r"step_(\d+)",
            "trainer/.metadata",
            folder="checkpoints",
            resume=Restart(
                "--resume.step {number}",
                "A bare --resume takes the latest. Later rollouts may be deleted.",
                setting_for_copy="--resume.dir {path}",
            ),
        ),
    ),
)

"""Long runs with a made-up trend and the noise of real ones, and faults to put into them."""

import math
import random
from itertools import cycle
from statistics import fmean, median

from rlwatch_tui.trainers.definitions.trl import TRAINER as TRL
from rlwatch_tui.trainers.roles import Role
from tests.support.runs import changed, dead, read

_SCALED = (Role.KL, Role.ENTROPY, Role.LENGTH, Role.GRAD_NORM)
_AS_LOGGED = (Role.TIED, Role.TRUNCATED, Role.REWARD_STD)
# Blocks keep the streaks and the links between metrics that single rows would lose.
_BLOCK_ROWS = 20
_REACH_ROWS = 10
_GROUP_SIZE = 8


def noise_of(path):
    """A real run's rows less their local level: a difference for reward, a ratio for the rest."""
    roles = read(path).history.roles
    rewards = roles[Role.REWARD].latest(10**9)
    rows = []
    for index, step in enumerate(rewards.steps[_REACH_ROWS:], _REACH_ROWS):
        near = rewards[index - _REACH_ROWS : index + _REACH_ROWS + 1]
        row = {"reward": rewards.values[index] - near.mean}
        for role in (*_SCALED, *_AS_LOGGED):
            value = roles[role].at(step) if role in roles else None
            if value is None or not math.isfinite(value):
                continue
            level = roles[role].between(near.steps[0], near.steps[-1]).median
            if role in _AS_LOGGED or level > 0:
                row[TRL.keys[role][0]] = value if role in _AS_LOGGED else value / level
        rows.append(row)
    return rows


def simulate(noise, steps, seed):
    """A healthy run: reward rises and levels off, KL drifts up, entropy declines."""
    rng = random.Random(seed)
    spread = median(row.get("reward_std", 0.3) for row in noise) or 0.3
    gain, pace = spread * rng.uniform(1, 3), steps * rng.uniform(0.1, 1)
    kl, entropy, length = 10 ** rng.uniform(-3, 0), rng.uniform(0.3, 1.5), rng.uniform(-0.4, 0.8)
    rows = []
    while len(rows) < steps:
        start = rng.randrange(len(noise) - _BLOCK_ROWS)
        for real in noise[start : start + _BLOCK_ROWS]:
            done = 1 - math.exp(-(len(rows) + 1) / pace)
            levels = {
                "kl": kl * done,
                "entropy": entropy * (1 - done / 2),
                "completions/mean_length": 300 * (1 + length * done),
            }
            row = {key: value * levels.get(key, 1) for key, value in real.items()}
            row.update(step=len(rows) + 1, reward=spread + gain * done + real["reward"])
            rows.append(row)
    return rows[:steps]


def rescaled(rows, factor, offset):
    rows = changed(rows, 1, reward=lambda row: row["reward"] * factor + offset)
    return changed(rows, 1, reward_std=lambda row: row.get("reward_std", 0.3) * factor)


def averaged(rows, every=10):
    """As `logging_steps` does: means, except for the gradient norm, which is the last step's."""
    batches = (rows[start : start + every] for start in range(0, len(rows) - every + 1, every))
    last_only = ("step", "grad_norm")
    return [
        {
            key: value if key in last_only else fmean(row[key] for row in batch if key in row)
            for key, value in batch[-1].items()
        }
        for batch in batches
    ]


def one_group(rows, seed):
    """Each row is one prompt, of its own difficulty, with eight right-or-wrong completions."""
    rng = random.Random(seed)
    rewards = sorted(row["reward"] for row in rows)
    low, high = rewards[len(rows) // 100], rewards[-len(rows) // 100]
    result = []
    for row in rows:
        if row.get("reward_std") != 0 or row["reward"] != low:
            skill = min(max(0.05 + 0.7 * (row["reward"] - low) / (high - low), 0.02), 0.8)
            chance = rng.betavariate(2 * skill, 2 * (1 - skill))
            mean = sum(rng.random() < chance for _ in range(_GROUP_SIZE)) / _GROUP_SIZE
        else:
            mean = 0.0
        spread = math.sqrt(mean * (1 - mean))
        ties = {"reward": mean, "reward_std": spread, "frac_reward_zero_std": float(not spread)}
        result.append({**row, **ties})
    return result


def with_evaluations(rows, seed):
    """Adds one to four sets of 30 to 500 problems, whose true scores hold or rise."""
    rng = random.Random(seed)
    every = rng.choice((20, 50, 100, 250))
    pace = rows[-1]["step"] * rng.uniform(0.1, 1)
    sets = {}
    for name in ("aime", "gsm8k", "math", "olympiad")[: rng.randint(1, 4)]:
        problems = round(30 * (500 / 30) ** rng.random())
        gain = rng.choice((0, rng.uniform(0, 0.3)))
        sets[name] = (problems, rng.uniform(0.1, 0.65), gain)
    result = []
    for row in rows:
        result.append(row)
        if row["step"] % every == 0:
            evaluation = {"step": row["step"]}
            for name, (problems, start, gain) in sets.items():
                chance = start + gain * (1 - math.exp(-row["step"] / pace))
                solved = sum(rng.random() < chance for _ in range(problems))
                evaluation[f"eval_{name}_reward"] = solved / problems
            result.append(evaluation)
    return result


FORMS = {
    "as logged": lambda rows, seed: rows,
    "rescaled": lambda rows, seed: rescaled(
        rows, 10 ** (seed % 7 - 3), (seed % 5 - 2) * 10 ** (seed % 7 - 2)
    ),
    "averaged tenfold": lambda rows, seed: averaged(rows),
    "one group a row": one_group,
}


def _floor(rows):
    return min(row["reward"] for row in rows)


def _collapse(rows, at):
    drop = fmean(row["reward"] for row in rows[at - 50 : at]) - fmean(
        r["reward"] for r in rows[:20]
    )
    drop += rows[0].get("reward_std", 0.3)
    return changed(rows, at, reward=lambda row: row["reward"] - drop)


def _hacking(rows, at):
    """One function is given up for another that pays twice as much."""
    swap = 2 * median(row.get("reward_std", 0.3) for row in rows) or 0.6
    rows = changed(rows, 1, rewards__answer=lambda row: row["reward"], rewards__format=0.1)
    lower = {
        "rewards__answer": lambda row: row["rewards/answer"] - swap,
        "rewards__format": 2 * swap,
    }
    return changed(rows, at, reward=lambda row: row["reward"] + swap, **lower)


def _from_steady(key, before, after):
    return lambda rows, at: changed(changed(rows, 1, **{key: before}), at, **{key: after})


def _dead_function(rows, at):
    return _from_steady("rewards/format", 0.5, 0.0)(changed(rows, 1, rewards__answer=0.5), at)


def _spikes(key, height, every):
    def fault(rows, at):
        peaks = {at + n * every: height for n in range(12)}
        return changed(rows, at, **{key: lambda row: peaks.get(row["step"], row.get(key))})

    return fault


def _level_reward(rows, at):
    """Reward keeps its noise, and stops rising."""
    pairs = zip(rows[at - 1 :], cycle(rows[at - 101 : at - 1]))
    return [*rows[: at - 1], *({**row, "reward": earlier["reward"]} for row, earlier in pairs)]


def _unsettled(rows, at):
    rows = _times("grad_norm", 3.5, 0.01)(_level_reward(rows, at), at)
    return _times("completions/mean_length", 0.55, 1)(rows, at)


def _times(key, factor, least):
    def fault(rows, at):
        usual = median(row.get(key, least) for row in rows[at - 50 : at])
        scale = max(factor, least / usual) if factor > 1 else factor
        return changed(rows, at, **{key: lambda row: row.get(key, usual) * scale})

    return fault


def _of_environments(key, before, after):
    """Three environments with 16 rollouts a step, of which one changes."""

    def fault(rows, at):
        rng = random.Random(len(rows))

        def sampled(chance):
            return lambda _: sum(rng.random() < chance for _ in range(16)) / 16

        for name in ("code", "math", "search"):
            steady = {f"env/{name}/reward": sampled(0.4), f"env/{name}/{key}": sampled(before)}
            rows = changed(rows, 1, **steady)
        return changed(rows, at, **{f"env/code/{key}": sampled(after)})

    return fault


def _leak(rows, at):
    rng = random.Random(0)
    return changed(
        rows, 1, cpu_memory_gb=lambda row: rng.gauss(200, 2) + 2 * max(row["step"] - at, 0)
    )


# For each rule, the severity that it must reach and the fault that must bring it there.
FAULTS = {
    "zero-std": ("critical", lambda rows, at: dead(rows, at, reward=_floor(rows))),
    "kl-explosion": ("critical", _times("kl", 20, 3)),
    "non-finite": ("critical", lambda rows, at: changed(rows, at, grad_norm=math.nan)),
    "no-gradient": ("info", lambda rows, at: changed(rows, at, grad_norm=0.0)),
    "reward-collapse": ("warning", _collapse),
    "truncation": ("warning", lambda rows, at: changed(rows, at, completions__clipped_ratio=0.9)),
    "entropy-collapse": ("info", _times("entropy", 0.01, 1)),
    "entropy-explosion": ("info", _times("entropy", 5, 2)),
    "length-shift": ("info", _times("completions/mean_length", 0.2, 1)),
    "instability": ("warning", _unsettled),
    "kl-spike": ("warning", _spikes("kl", 5000.0, 1000)),
    "grad-spike": ("warning", lambda rows, at: _spikes("grad_norm", 500.0, 10)(rows, at + 9)),
    "dead-reward": ("warning", _dead_function),
    "reward-hacking": ("warning", _hacking),
    "sampler-mismatch": ("warning", _from_steady(TRL.keys[Role.SAMPLER_GAP][0], 0.02, 0.4)),
    "slowdown": ("warning", _from_steady("step_time", 10.0, 30.0)),
    "environment-failure": ("warning", _of_environments("reward", 0.4, 0)),
    "tool-errors": ("warning", _of_environments("tool_error_rate", 0.05, 0.6)),
    "staleness": ("warning", _from_steady("async/dropped_rate", 0.02, 0.25)),
    "memory-growth": ("warning", _leak),
}


def delay(alerts, rule, at):
    """Steps from a fault to its alert; None if there was none."""
    severity = FAULTS[rule][0]
    steps = [
        step
        for alert in alerts
        if alert.rule == rule
        for reached, step in alert.raised.items()
        if reached >= type(reached)[severity.upper()] and step >= at
    ]
    return min(steps) - at if steps else None

"""Which keys time a part of a step, and what that part does."""

from collections.abc import Collection
from typing import NamedTuple

from rlwatch_tui.trainers.inference import role_of
from rlwatch_tui.trainers.keys import is_evaluation
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.spelling import KeyIndex, words
from rlwatch_tui.trainers.trainer import Trainer
from rlwatch_tui.trainers.work import Work

_FIRST_WORDS = frozenset("time times timing timings timer timers timeperf".split())
_LAST_WORDS = frozenset("time seconds secs sec s duration".split())
# With one of these, a key is a rate, a statistic of single samples, or a running total.
_NOT_A_PHASE = frozenset(
    "per min max mean avg median std p50 p90 p95 p99 slowest ratio frac count num ms minutes hours "
    "total cum cumulative elapsed wall remaining eta tokens token tok samples fps speed it".split()
)
# The first kind of work that one of a key's words names.
_WORK_WORDS = {
    Work.SAVING: "save saving checkpoint checkpointing checkpoints",
    Work.EVALUATION: "eval evals evaluation evaluate testing test validation validate val",
    Work.WEIGHT_SYNC: "sync broadcast reshard refit weights weight",
    Work.WAITING: "wait waiting idle",
    Work.SAMPLING: "gen generate generation sample sampling rollout rollouts inference",
    Work.SCORING: "reward rewards score scoring judge grade grading verify",
    Work.REFERENCE: "ref reference",
    Work.LOG_PROBS: "prob probs logp logps logprob logprobs",
    Work.CRITIC: "critic values",
    Work.ADVANTAGES: "adv advantage advantages",
    Work.OFFLOAD: "offload onload sleep wake",
    Work.DATA: "data preprocess postprocess pack tokenize",
    Work.TRAINING: "train training update backward bwd forward fwd optimizer optim loss learn",
}


class Timer(NamedTuple):
    key: str
    work: Work | None
    # The key of the timer that includes it, if that is logged.
    inside: str | None = None
    is_declared: bool = True


def timers_of(logged: Collection[str], index: KeyIndex, trainer: Trainer) -> tuple[Timer, ...]:
    """The trainer's own come first, in the order of its file."""
    timers = {}
    for name, work in trainer.timers.items():
        if key := index.first([name]):
            timers[key] = Timer(key, work)
    for outer, names in trainer.nested_timers.items():
        for name in names:
            if key := index.first([name]):
                known = timers.get(key, Timer(key, _work_named_by(key)))
                timers[key] = known._replace(inside=known.inside or index.first([outer]))
    # Beside timers that we know, one in another section is some other process's.
    sections = {words(key)[0] for key in timers}
    totals = {key for name in trainer.keys.get(Role.STEP_TIME, ()) for key in index.find(name)}
    for key in sorted(set(logged) - timers.keys() - totals):
        if _is_timer(key) and (not sections or words(key)[0] in sections):
            timers[key] = Timer(key, _work_named_by(key), is_declared=False)
    return tuple(timers.values())


def _is_timer(key: str) -> bool:
    key_words = words(key)
    if len(key_words) < 2 or not _NOT_A_PHASE.isdisjoint(key_words):
        return False
    is_timed = key_words[0] in _FIRST_WORDS or key_words[-1] in _LAST_WORDS
    return is_timed and not role_of(key) and not is_evaluation(key)


def _work_named_by(key: str) -> Work | None:
    """The last part of a key says most, as in `timing/train/generation`."""
    for part in reversed(key.split("/")):
        for work, names in _WORK_WORDS.items():
            if not set(names.split()).isdisjoint(words(part)):
                return work
    return None

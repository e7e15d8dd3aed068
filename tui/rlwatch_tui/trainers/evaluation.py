"""Which keys are scores on held-out data, and of which data set.

A trainer's file says where its own keys hold the set's name. Any other key is read by its words.
Of a set's keys, the one that says whether the task was done is preferred to a shaped reward.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.spelling import WORD, words
from rlwatch_tui.trainers.trainer import Trainer

# At the start of a key, these always mean held-out data.
_EVALUATION_WORDS = frozenset("eval evaluation val validation".split())
# These may, but `test_pass_rate` can as well be the reward of a coding task.
_DOUBTFUL_WORDS = frozenset(
    "test valid dev heldout holdout held bench benchmark benchmarks evals".split()
)
# A key that holds one of these is a score even if it does not say so, as in `eval/gsm8k`.
_BENCHMARK = pattern(
    r"gsm8k|math[-_]?500|aime|amc[-_]?\d|mmlu|gpqa|human[-_]?eval|mbpp|minerva|olympiad"
    r"|live[-_]?code|ifeval|hellaswag|bbh|swe[-_]?bench",
    re.IGNORECASE,
)
TASK_WORDS = frozenset(
    "accuracy acc success correct correctness solved solve exact em pass1 win".split()
)
_PARTIAL_WORDS = frozenset({"f1"})
_REWARD_WORDS = frozenset("reward rewards score scores return returns".split())
# `pass@8`, `pass_at_8` or `pass8`, with the number of tries.
_PASS = pattern(r"(?<![a-z])pass(?:[@_^]|_at_)?(\d*)(?![a-z])", re.IGNORECASE)
_EVALUATED_FUNCTION = pattern(r"eval_(?:(?P<set>.+?)_)??(?P<training_key>rewards/.+)")
SIDE_WORDS = frozenset(
    "format formatting length len brevity concise penalty bonus tag tags xml xmlcount think "
    "cosine repetition overlong".split()
)
# With one of these, a key is a statistic of a score or measures something else.
_NOT_A_SCORE = SIDE_WORDS | frozenset(
    "std stdev stddev stderr sem ci var min max median best worst maj count num n samples size "
    "time runtime seconds loss kl entropy frac zero token tokens truncated margin margins chosen "
    "rejected weight ema step steps ratio ppl perplexity".split()
)
# These name neither a set nor a score.
_FILLERS = frozenset(
    "mean avg average rate total overall all macro core aux out env rollout objective metrics "
    "charts answer final raw task episode verifiable match at unbiased pct percent fn func "
    "set split".split()
)
_MARKING_WORDS = _EVALUATION_WORDS | _DOUBTFUL_WORDS
_KNOWN_WORDS = _MARKING_WORDS | TASK_WORDS | _PARTIAL_WORDS | _REWARD_WORDS | _FILLERS


class _Kind(IntEnum):
    """Of one set's scores, the lowest kind is used."""

    TASK = 0
    PARTIAL_CREDIT = 1
    REWARD = 2
    BEST_OF_SEVERAL = 3


class _Score(NamedTuple):
    key: str
    # Empty if the key names no set.
    set_name: str
    kind: _Kind
    is_test: bool = False


class EvaluationKeys(NamedTuple):
    # The key of each set's score, by the set's name.
    sets: Mapping[str, str] = {}
    # The trainer's own figure for all of them together.
    overall: str | None = None


# The names of the one set that a run has not named.
UNNAMED = ("evaluation", "test")


def doubtful_keys(logged: Collection[str], trainer: Trainer) -> list[str]:
    """Those that are evaluations only if they are logged less often than the training rows."""
    declared = {score.key for score in _declared(logged, trainer)}
    inferred = [key for key in logged if key not in declared and _read_by_words(key)]
    return [key for key in inferred if words(key)[0] not in _EVALUATION_WORDS]


def evaluation_keys(
    logged: Collection[str], trainer: Trainer, reward_functions: Mapping[str, str]
) -> EvaluationKeys:
    """`reward_functions` gives the training key of each, by its name."""
    scores = list(_declared(logged, trainer))
    own_sections = {_section(score.key) for score in scores}
    function_of = {key: name for name, key in reward_functions.items()}
    for key in sorted(logged, key=lambda key: (len(words(key)), key)):
        if _section(key) in own_sections or key.startswith(trainer.training_prefixes):
            continue
        twin = _EVALUATED_FUNCTION.fullmatch(key)
        if twin and twin["training_key"] in function_of:
            # One term of the reward is no set of its own.
            if names_the_task(function_of[twin["training_key"]]):
                scores.append(_Score(key, _name_in(twin["set"] or ""), _Kind.TASK))
        elif score := _read_by_words(key):
            scores.append(score)
    return _by_set(scores)


def names_the_task(name: str) -> bool:
    """Whether a reward function is named for getting the answer right."""
    name_words = words(name)
    return not TASK_WORDS.isdisjoint(name_words) and SIDE_WORDS.isdisjoint(name_words)


def _by_set(scores: list[_Score]) -> EvaluationKeys:
    """Of equal kinds, the earlier score is used."""
    best: dict[tuple[str, bool], _Score] = {}
    for score in sorted(scores, key=lambda score: score.kind):
        best.setdefault((score.set_name, score.is_test), score)
    named = [score for score in best.values() if score.set_name]
    # An unnamed score sums up the named ones, unless it measures something else.
    summaries = (
        score
        for score in best.values()
        if not score.set_name and any(score.kind == each.kind for each in named)
    )
    overall = next(summaries, None)
    sets = {}
    for (name, is_test), score in sorted(best.items()):
        if score is overall:
            continue
        if not name:
            name = UNNAMED[is_test]
        elif name in sets:
            name += " (test)"
        sets[name] = score.key
    return EvaluationKeys(sets, overall.key if overall else None)


def _declared(logged: Collection[str], trainer: Trainer) -> Iterator[_Score]:
    for expression in trainer.evaluation_scores:
        for key in sorted(logged):
            if not (match := re.fullmatch(expression, key)):
                continue
            parts = match.groupdict()
            name = parts.get("set", "")
            kind = _kind_of(parts.get("score", "reward"))
            if kind is not None and not _name_in(parts.get("score", "")):
                yield _Score(key, "" if name == "all" else name, kind)


@lru_cache(maxsize=8192)
def _read_by_words(key: str) -> _Score | None:
    key_words = words(key)
    is_benchmark = bool(_BENCHMARK.search(key))
    is_marked = not _MARKING_WORDS.isdisjoint(key_words)
    if not (is_marked or is_benchmark) or not {"train", "training"}.isdisjoint(key_words):
        return None
    kind = _kind_of(key)
    name = _name_in(key)
    is_bare_name = is_benchmark and len(words(name)) <= 3 and _NOT_A_SCORE.isdisjoint(key_words)
    if kind is None and is_bare_name:
        kind = _Kind.TASK
    if kind is None:
        return None
    return _Score(key, name, kind, is_test="test" in key_words and key_words[0] != "val")


def _kind_of(text: str) -> _Kind | None:
    text_words = words(text)
    if not _NOT_A_SCORE.isdisjoint(text_words):
        return None
    if tries := _PASS.search(text):
        return _Kind.TASK if tries[1] in ("", "1") else _Kind.BEST_OF_SEVERAL
    for kind, kind_words in (
        (_Kind.TASK, TASK_WORDS),
        (_Kind.PARTIAL_CREDIT, _PARTIAL_WORDS),
        (_Kind.REWARD, _REWARD_WORDS),
    ):
        if not kind_words.isdisjoint(text_words):
            return kind
    return None


def _name_in(key: str) -> str:
    """What is left of a key between its first and last word that has no other meaning."""
    text = re.sub(r"@\d+", "", _PASS.sub("", key))
    benchmarks = list(_BENCHMARK.finditer(text))
    own = [match for match in WORD.finditer(text) if match[0].lower() not in _KNOWN_WORDS]
    spans = [match.span() for match in (*own, *benchmarks)]
    if not spans:
        return ""
    return text[min(start for start, _ in spans) : max(end for _, end in spans)]


def _section(key: str) -> str:
    return key.partition("/")[0]

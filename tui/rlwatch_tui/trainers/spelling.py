"""Keys as words, so that `critic/score/mean`, `critic_score_mean` and `Critic Score Mean` match."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache

WORD = re.compile(r"[A-Z]?[a-z]+[0-9]*|[A-Z]+[0-9]*(?![a-z])|[0-9]+|[^\W_]+|\*")
METRIC_WORDS = frozenset(
    {"reward", "rewards", "score", "scores", "return", "loss", "kl", "entropy", "grad"}
)


@lru_cache(maxsize=16384)
def words(key: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in WORD.findall(key))


@lru_cache(maxsize=8192)
def names_a_metric(key: str) -> bool:
    """Whether a key is of a kind that only a training log holds."""
    return not METRIC_WORDS.isdisjoint(words(key))


@lru_cache(maxsize=4096)
def state_name(tag: str) -> str:
    """A key as `trainer_state.json` has it: loggers such as TensorBoard's add a section."""
    section, _, rest = tag.partition("/")
    if section == "train" and rest:
        return rest
    if section in ("eval", "test") and rest:
        prefix = f"{section}_"
        return prefix + rest.removeprefix(prefix)
    return tag


class KeyIndex:
    """A log's keys, to be looked up by a trainer's patterns."""

    def __init__(self, keys: Iterable[str]) -> None:
        self.keys = frozenset(keys)
        self._by_words: dict[tuple[str, ...], list[str]] = {}
        self._by_first_word: dict[str, list[str]] = {}
        for key in sorted(self.keys):
            key_words = words(key)
            self._by_words.setdefault(key_words, []).append(key)
            if key_words:
                self._by_first_word.setdefault(key_words[0], []).append(key)

    def find(self, pattern: str) -> list[str]:
        if "*" in pattern:
            return list(self.wildcard_matches(pattern))
        name = state_name(pattern)
        if name in self.keys:
            return [name]
        return self._by_words.get(words(name)) or self._by_words.get(words(pattern), [])

    def first(self, patterns: Iterable[str]) -> str | None:
        for pattern in patterns:
            if keys := self.find(pattern):
                return keys[0]
        return None

    def wildcard_matches(self, pattern: str) -> dict[str, str]:
        """The keys that match, each with what its first `*` stands for."""
        parts = words(state_name(pattern))
        keys = self._by_first_word.get(parts[0], [])
        if parts[0] == "*":
            keys = sorted(self.keys)
        fixed_words = set(parts) - {"*"}
        matches = {}
        for key in keys:
            # The plain test first, since most patterns then need not be compiled.
            if fixed_words <= set(words(key)) and (match := _expression(parts).fullmatch(key)):
                matches[key] = match[1]
        return matches


@cache
def _expression(parts: tuple[str, ...]) -> re.Pattern[str]:
    pieces = ["(.+?)" if part == "*" else re.escape(part) for part in parts]
    expression = r"(?:[ _]/[ _]|[\W_])".join(pieces)
    if parts[-1] != "*":
        # The last word may be followed by a closing bracket.
        expression += r"\W?"
    return re.compile(expression, re.IGNORECASE | re.DOTALL)

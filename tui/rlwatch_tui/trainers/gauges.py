"""Which keys are gauges, of the whole run or of one environment.

A trainer's file names its own. Any other key is read by its words.
"""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

from rlwatch_tui.trainers.inference import role_of
from rlwatch_tui.trainers.keys import is_evaluation
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.spelling import KeyIndex, words
from rlwatch_tui.trainers.trainer import Trainer
from rlwatch_tui.trainers.work import Gauge

_TOOL = "tool tools sandbox"
_SHARE = "rate ratio frac fraction frequency share pct percent"
_MEMORY = "memory mem ram rss vram"
_SIZE_UNITS = {"gb": 1.0, "gib": 1.0, "mb": 2**-10, "mib": 2**-10, "bytes": 2**-30}
# A key names a gauge if it has a word from each of its groups. The first gauge counts.
_NAMINGS = (
    (Gauge.TOOL_ERRORS, (_TOOL, "error errors fail failed failure failures timeout timeouts")),
    (Gauge.TOOL_ERRORS, (_TOOL, "success", _SHARE)),
    (Gauge.TOOL_CALLS, (_TOOL, "call calls use uses")),
    (Gauge.DROPPED, ("stale async", "dropped discarded rejected", _SHARE)),
    (Gauge.LAG, ("staleness lag",)),
    (Gauge.TURNS, ("turns",)),
    (Gauge.ABORTED, ("abort aborted",)),
    (Gauge.ABORTED, ("has", "error")),
    (Gauge.MFU, ("mfu",)),
    (Gauge.THROUGHPUT, ("throughput",)),
    (Gauge.THROUGHPUT, ("tokens tok", "per", "s sec second")),
    (Gauge.GPU_MEMORY, (_MEMORY, "gpu cuda vram allocated", " ".join(_SIZE_UNITS))),
    (Gauge.HOST_MEMORY, (_MEMORY, "cpu host ram rss system node", " ".join(_SIZE_UNITS))),
    (Gauge.TIED, ("mixed", "frac")),
)
# With one of these, a key is a setting, a total or a spread, and not a level.
_NOT_A_LEVEL = frozenset(
    "min std var total sum cum threshold limit coef weight reward rewards penalty time timing "
    "seconds latency slowest worst samples free available non reached".split()
)
_PERCENT_WORDS = frozenset({"pct", "percent"})
# These keys hold the share of what went well.
_OPPOSITE_WORDS = frozenset({"success", "mixed"})
_KINDS = r"(?:env|environment|source|data_source|task|domain)s?"
_ENVIRONMENT_KEYS = (
    rf"(?:[^/]+/)?{_KINDS}/(?P<name>.+?)/(?P<gauge>(?:reward|score|by_group)/[^/]+|[^/]+)",
    rf"(?P<gauge>rewards?|scores?)(?:/|[/_]by_|[/_]per_){_KINDS}/(?P<name>.+?)(?:/mean)?",
)
_EVERY_ENVIRONMENT = ("all", "agg", "aggregate", "overall", "total")


class GaugeKey(NamedTuple):
    """The gauge is `offset + factor * value`."""

    key: str
    factor: float = 1.0
    offset: float = 0.0


GaugeKeys = Mapping[Gauge, GaugeKey]


def gauge_keys(
    logged: Collection[str], index: KeyIndex, trainer: Trainer
) -> tuple[GaugeKeys, Mapping[str, GaugeKeys]]:
    """Those of the whole run, and each environment's by its name."""
    whole = {}
    for gauge, names in trainer.gauges.items():
        if key := index.first(names):
            is_percent = key in map(index.first, ([name] for name in trainer.percentages))
            whole[gauge] = GaugeKey(key, 0.01) if is_percent else _converted(key, key, gauge)
    environments: dict[str, dict[Gauge, GaugeKey]] = {}
    for key in sorted(logged, key=_plainest_first):
        if is_evaluation(key) and not key.startswith(trainer.training_prefixes):
            continue
        name, text = _split_environment(key, trainer.environment_keys)
        if found := _gauge_named_by(text, of_environment=bool(name)):
            gauges = environments.setdefault(name, {}) if name else whole
            gauges.setdefault(found, _converted(key, text, found))
    with_reward = (name for name in sorted(environments) if Gauge.REWARD in environments[name])
    return whole, {name: environments[name] for name in with_reward}


def is_share_key(key: str) -> bool:
    return not set(_SHARE.split()).isdisjoint(words(key))


def _plainest_first(key: str) -> tuple[bool, int, str]:
    key_words = words(key)
    return "reserved" in key_words, len(key_words), key


@lru_cache(maxsize=8192)
def _split_environment(key: str, expressions: tuple[str, ...]) -> tuple[str, str]:
    """The environment's name, or nothing, and the part of the key that says what is measured."""
    if "/" in key:
        for expression in (*expressions, *_ENVIRONMENT_KEYS):
            if match := re.fullmatch(expression, key):
                return "" if match["name"] in _EVERY_ENVIRONMENT else match["name"], match["gauge"]
    return "", key


@lru_cache(maxsize=8192)
def _gauge_named_by(text: str, of_environment: bool) -> Gauge | None:
    named = role_of(text)
    if named and of_environment:
        return {Role.REWARD: Gauge.REWARD, Role.TIED: Gauge.TIED}.get(named.role)
    key_words = set(words(text))
    if not _NOT_A_LEVEL.isdisjoint(key_words):
        return None
    for gauge, groups in _NAMINGS:
        if all(not key_words.isdisjoint(group.split()) for group in groups):
            # Only memory is best told by its peak, and a count of failures is no share.
            is_peak = "max" in key_words and gauge not in (Gauge.GPU_MEMORY, Gauge.HOST_MEMORY)
            is_count = gauge.is_share and not key_words.isdisjoint({"count", "num"})
            is_ratio = gauge is Gauge.LAG and (is_share_key(text) or "count" in key_words)
            return None if is_peak or is_count or is_ratio else gauge
    return None


def _converted(key: str, text: str, gauge: Gauge) -> GaugeKey:
    key_words = words(text)
    factor = next((_SIZE_UNITS[word] for word in key_words if word in _SIZE_UNITS), 1.0)
    if not _PERCENT_WORDS.isdisjoint(key_words):
        factor = 0.01
    if gauge.is_share and not _OPPOSITE_WORDS.isdisjoint(key_words):
        return GaugeKey(key, -factor, 1.0)
    return GaugeKey(key, factor)

"""One step's rewards, turns and tool calls, in all and for each environment."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rlwatch_tui.sources.completions.batch import Batch, Completion, Group
from rlwatch_tui.sources.completions.turns import ASSISTANT, TOOL
from rlwatch_tui.store.series import EMPTY, SeriesView
from rlwatch_tui.store.text import gauge_key
from rlwatch_tui.text.formatting import plain
from rlwatch_tui.trainers.work import Gauge

_NAME_FIELDS = (
    "data_source",
    "env",
    "env_name",
    "environment",
    "env_class",
    "task_type",
    "dataset",
)
_STATUS_FIELDS = ("status", "stop_reason", "finish_reason", "stop_condition")
_ABORTED = re.compile(r"(?i)abort|error|fail|time.?out|cancel")
# Trainers that store flat text leave the chat template's tags in it.
_RESULT = re.compile(r"<(tool_response|tool_result)>(.*?)(?:</\1>|\Z)", re.DOTALL)
# A result that only mentions an error further on, as a page that was found may, is no failure.
_FAILURE = re.compile(
    r"""(?ix) ^\W*(?:(?:tool|execution|request|search|sandbox)\W+)?
        (?:[\w.]*(?:error|exception)\b(?!\W+(?:null|none|false|0)\b|["']:\s*["']{2})
        |traceback\b|fail(?:ed|ure)\b|time[d\s]*out)
    |^.{0,80}(?:timed\ out|connection\ (?:refused|reset))"""
)
_OPENING_LENGTH = 200
_MASKED_LENGTH = 2000
_QUOTED_LENGTH = 80
# With more names than this, the field names tasks and not environments.
_MOST_ENVIRONMENTS = 24
_NAME_LENGTH = 60
_WITHOUT_AGENTS = {Gauge.TURNS: 1, Gauge.TOOL_CALLS: 0, Gauge.ABORTED: 0}


class RolloutCounts(NamedTuple):
    # By the series' key.
    values: Mapping[str, float] = {}
    # The commonest error of each environment, and under "" that of all. Safe to show.
    errors: Mapping[str, str] = {}


def count_rollouts(batch: Batch) -> RolloutCounts:
    groups: dict[str, list[Group]] = defaultdict(list)
    for group in batch.groups:
        groups[_environment_of(group)].append(group)
    if len(groups) > _MOST_ENVIRONMENTS:
        groups.clear()
    values = {}
    errors = {}
    for name, members in {**groups, "": list(batch.groups)}.items():
        completions = [each for group in members for each in group.completions]
        results = list(map(_results, completions))
        failures = [text for each in results for text in each if _is_failure(text)]
        found = _tool_gauges(completions, results, len(failures))
        if name:
            found |= _reward_gauges(members)
        values.update({gauge_key(gauge, name): value for gauge, value in found.items()})
        if failures:
            errors[name] = _commonest(failures)
    return RolloutCounts(values, errors)


def telling_gauges(series: Mapping[str, SeriesView]) -> dict[str, SeriesView]:
    """Less those that say only that the run has one turn, no tools, or a single environment."""
    dull = set()
    for gauge, plain_value in _WITHOUT_AGENTS.items():
        values = series.get(gauge_key(gauge), EMPTY).columns_from(0)[1]
        if set(values) <= {plain_value}:
            dull.add(gauge.value)
    rewards = [key for key in series if key.endswith(f"/{Gauge.REWARD.value}")]
    is_mixed = 1 < len(rewards) <= _MOST_ENVIRONMENTS
    of_whole_run = set(map(gauge_key, Gauge))
    return {
        key: each
        for key, each in series.items()
        if key.rpartition("/")[2] not in dull and (is_mixed or key in of_whole_run)
    }


def _environment_of(group: Group) -> str:
    fields = dict(group.completions[0].fields) if group.completions else {}
    names = (fields.get(field) for field in _NAME_FIELDS)
    return next((plain(name)[:_NAME_LENGTH] for name in names if isinstance(name, str)), "")


def _reward_gauges(groups: Sequence[Group]) -> dict[Gauge, float]:
    means = [mean for group in groups if (mean := group.mean) is not None]
    gauges = {Gauge.REWARD: sum(means) / len(means)} if means else {}
    if compared := [group for group in groups if len(group.completions) > 1]:
        gauges[Gauge.TIED] = sum(group.tied for group in compared) / len(compared)
    return gauges


def _tool_gauges(
    completions: Sequence[Completion], results: Sequence[Sequence[str]], failures: int
) -> dict[Gauge, float]:
    calls = sum(map(len, results))
    gauges = {
        Gauge.TURNS: sum(map(_turns, completions, results)) / len(completions),
        Gauge.TOOL_CALLS: calls / len(completions),
        Gauge.ABORTED: sum(map(_was_aborted, completions)) / len(completions),
    }
    if calls:
        gauges[Gauge.TOOL_ERRORS] = failures / calls
    return gauges


def _results(completion: Completion) -> list[str]:
    if from_tools := [turn.text for turn in completion.turns if turn.role == TOOL]:
        return from_tools
    return [match[2] for match in _RESULT.finditer(completion.text)]


def _turns(completion: Completion, results: Sequence[str]) -> int:
    """The model's own."""
    return sum(turn.role == ASSISTANT for turn in completion.turns) or len(results) + 1


def _was_aborted(completion: Completion) -> bool:
    fields = dict(completion.fields)
    statuses = (str(fields.get(name, "")) for name in _STATUS_FIELDS)
    return bool(fields.get("errors")) or any(map(_ABORTED.search, statuses))


def _is_failure(result: str) -> bool:
    return bool(_FAILURE.search(result[:_OPENING_LENGTH].strip()))


def _commonest(failures: Sequence[str]) -> str:
    """Errors that differ only in their numbers are one."""
    lines = list(map(_telling_line, failures))
    kinds = [re.sub(r"\d+", "", line) for line in lines]
    ((commonest, _),) = Counter(kinds).most_common(1)
    shown = plain(lines[kinds.index(commonest)]).replace("`", "'")
    return shown if len(shown) <= _QUOTED_LENGTH else shown[: _QUOTED_LENGTH - 1] + "…"


def _telling_line(result: str) -> str:
    lines = result.strip().splitlines()
    return lines[-1 if lines[0].startswith("Traceback") else 0][:_MASKED_LENGTH].strip()

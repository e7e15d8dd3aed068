"""A run's series as people see them: in order of importance, under short plain names."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from rlwatch_tui.alerts.held_out import Evaluation
from rlwatch_tui.runs.snapshot import Metric
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.text.formatting import plain
from rlwatch_tui.trainers.evaluation import UNNAMED
from rlwatch_tui.trainers.keys import (
    KEY_NAMES,
    evaluation_key,
    is_bookkeeping,
    is_evaluation,
    key_help,
)
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.work import Gauge

# Reward functions are listed after this role.
_LAST_MAIN_ROLE = Role.EVAL_REWARD
# A metric has stopped once it has missed about this many of its rows.
_MISSED_ROWS = 5
_SHARE_HELP = "The share of completions that rlwatch finds so, at the steps that it samples."
_GAUGE_HELP = "Counted by rlwatch in the rollouts, at the steps that it samples."
_MEMORY_HELP = "The job's memory in GB, sampled on its machine."
_BOILERPLATE = re.compile(r"^reward_(?:fn_|func_)?|_reward(?:_fn|_func|_function)?$")


def list_metrics(history: History, evaluation: Evaluation) -> tuple[Metric, ...]:
    metrics = []
    for role in _roles_in_order(history):
        if role in history.roles and not _is_unknown_share(role, history):
            key = history.key_of(role)
            # Without a logged share, only rows in which every group ties can be told.
            label = "tied rows" if role is Role.TIED and role not in history.keys else role.label
            if role is Role.EVAL_REWARD:
                label = _evaluation_label(key, evaluation)
            metrics.append(Metric(key, label, history.roles[role].view(), role))
        if role is _LAST_MAIN_ROLE:
            metrics += _evaluation_metrics(history, evaluation)
            labels = _part_labels(history.parts)
            metrics += [
                Metric(history.choice.part_keys[name], labels[name], series.view(), part=name)
                for name, series in history.parts.items()
            ]
    listed = {metric.key for metric in metrics}
    logged = history.store.series
    others = sorted(logged.keys() - listed, key=lambda key: (_is_held_out(key, history), key))
    names = _plain_names(others, metrics, history)
    metrics += [Metric(key, plain(names.get(key, key)), logged[key].view()) for key in others]
    return (*(_described(metric, history) for metric in metrics), *_derived_metrics(history))


def _derived_metrics(history: History) -> list[Metric]:
    text = history.text
    shares = [
        Metric(key, key, series, help=_SHARE_HELP, is_fraction=True)
        for key, series in text.series.items()
    ]
    gauges = [
        Metric(
            key, key, series, help=_GAUGE_HELP, is_fraction=Gauge(key.rpartition("/")[2]).is_share
        )
        for key, series in text.gauges.items()
        if key not in text.series
    ]
    sampled = [
        Metric(key, key, series, help=_MEMORY_HELP, is_bookkeeping=True)
        for key, series in history.memory.series.items()
    ]
    return [
        metric._replace(is_constant=_is_constant(metric.series))
        for metric in (*shares, *gauges, *sampled)
        if metric.key not in history.store.series
    ]


def _evaluation_label(key: str, evaluation: Evaluation) -> str:
    if result := evaluation.by_key(key):
        if result.name not in UNNAMED:
            return f"eval {result.label}"
        return Role.EVAL_REWARD.label if "reward" in key else "eval score"
    return "eval overall" if len(evaluation.sets) > 1 else Role.EVAL_REWARD.label


def _evaluation_metrics(history: History, evaluation: Evaluation) -> list[Metric]:
    """The scores that are not listed already, under a role."""
    keys = [result.key for result in (evaluation.overall, *evaluation.sets) if result]
    unlisted = [key for key in dict.fromkeys(keys) if key not in history.keys.values()]
    logged = history.store.series
    metrics = []
    for key in unlisted:
        result = evaluation.by_key(key)
        is_named = result is not None and result.name not in UNNAMED
        label = _evaluation_label(key, evaluation) if is_named else plain(_twin_label(key, history))
        metrics.append(Metric(key, label, logged[key].view(), is_evaluation=True))
    return metrics


def _twin_label(key: str, history: History) -> str:
    """`eval correctness` for the held-out twin of a reward function, and else the key itself."""
    labels = _part_labels(history.parts)
    for name, part_key in history.choice.part_keys.items():
        if key == evaluation_key(part_key):
            return f"eval {labels[name]}"
    return key


def _is_unknown_share(role: Role, history: History) -> bool:
    """With no logged share, groups may well tie in a run in which no whole row ever has."""
    if role is not Role.TIED or role in history.keys:
        return False
    return not any(history.roles[role].values)


def _roles_in_order(history: History) -> list[Role]:
    """In a run that is not RL, the loss is what matters most."""
    if Role.REWARD in history.roles:
        return list(Role)
    return [Role.LOSS, *(role for role in Role if role is not Role.LOSS)]


def _is_held_out(key: str, history: History) -> bool:
    return is_evaluation(key) and not key.startswith(history.trainer.training_prefixes)


def _plain_names(keys: Sequence[str], named: Sequence[Metric], history: History) -> dict[str, str]:
    """For those of the keys that we know, unless two metrics would then read alike."""
    known = {**KEY_NAMES, **{metric.key: metric.label for metric in named}}
    for metric in named:
        if spread := history.choice.part_spread_keys.get(metric.part or ""):
            known[spread] = f"{metric.label} std"
    known |= {evaluation_key(key): f"eval {name}" for key, name in known.items()}
    names = {key: known[key] for key in keys if key in known}
    uses = Counter((*names.values(), *keys, *(metric.label for metric in named)))
    return {key: name for key, name in names.items() if uses[name] == 1}


def _described(metric: Metric, history: History) -> Metric:
    spread = None
    evaluation = evaluation_key(metric.key)
    if metric.role is Role.REWARD:
        spread = history.keys.get(Role.REWARD_STD, "")
        evaluation = history.keys.get(Role.EVAL_REWARD, "")
    elif metric.part is not None:
        spread = history.choice.part_spread_keys.get(metric.part)
    return metric._replace(
        stopped=_stopped(metric.series, history.store.last_step or 0),
        is_evaluation=(
            metric.is_evaluation
            or metric.role is Role.EVAL_REWARD
            or _is_held_out(metric.key, history)
        ),
        spread_key=spread,
        evaluation_key=evaluation,
        help=key_help(metric.key),
        is_inferred=metric.role in history.inferred,
        is_constant=_is_constant(metric.series),
        is_bookkeeping=metric.role is None and is_bookkeeping(metric.key),
    )


def _is_constant(series: SeriesView) -> bool:
    if not series.all_finite or series.values[0] != series.last_value:
        return False
    low, high, _ = series.summary(0, len(series))
    return low == high


def _stopped(series: SeriesView, last_step: int) -> bool:
    if len(series) <= _MISSED_ROWS:
        return False
    recent_span = series.last_step - series.steps[len(series) - 1 - _MISSED_ROWS]
    return last_step - series.last_step >= recent_span


def _part_labels(names: Collection[str]) -> dict[str, str]:
    """`format_reward_func` is `format`, unless that could be taken for something else."""
    shortened = {name: _BOILERPLATE.sub("", name) for name in names}
    reserved = ("", "fn", "func", *(role.label for role in Role))
    uses = Counter((*shortened.values(), *reserved))
    return {name: plain(short if uses[short] == 1 else name) for name, short in shortened.items()}

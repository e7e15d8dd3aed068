"""Finding the config file, and turning it into a `Config`."""

import math
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlwatch_tui.alerts.alert import Severity
from rlwatch_tui.alerts.liveness.checks import CRASH, DISK, STALL, Liveness
from rlwatch_tui.alerts.liveness.time_limit import TIME_LIMIT
from rlwatch_tui.alerts.rules.custom import Custom
from rlwatch_tui.alerts.rules.registry import RULES
from rlwatch_tui.config.config import DEFAULTS, THEMES, Config, Delivery
from rlwatch_tui.config.table import MistakeError, Table, as_list
from rlwatch_tui.store.text import Fault
from rlwatch_tui.text.formatting import reason
from rlwatch_tui.trainers.roles import Role

_FILE_NAME = "rlwatch.toml"
_TABLES = ("rules", "roles", "custom", "lines", "patterns", "screen", "notify")
_SCREEN_KEYS = ("theme", "pinned")
_NOTIFY_KEYS = ("urls", "severity", "command", "command_rules", "timeout")
_CUSTOM_KEYS = ("name", "metric", "above", "below", "steps", "severity", "advice")
# The classes whose thresholds a config may set, by rule name.
_TUNABLE: dict[str, Any] = {**{rule.name: rule for rule in RULES}, STALL: Liveness}
_BUILT_IN = (*_TUNABLE, CRASH, DISK, TIME_LIMIT)
# A custom rule may take these names, since configs older than these rules may already use them.
_NEWER_RULES = (
    *("degenerate-text", "instability", "environment-failure", "tool-errors", "staleness"),
    *("memory-growth", DISK, TIME_LIMIT),
)
_GROUP = r"(?P<reward>\S+)"
_NAME = r"[\w.-]{1,32}"
_SEVERITIES = [severity.word for severity in Severity]


class ConfigError(Exception):
    """The text names the file and the cause."""


def user_config_path() -> Path:
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(folder, "rlwatch", _FILE_NAME)


def rule_names(custom: Sequence[Custom]) -> tuple[str, ...]:
    return (*_BUILT_IN, *(rule.name for rule in custom))


def load_config(named: Path | None) -> Config:
    if named:
        return _load(named)
    user_path = user_config_path()
    user_config = _load(user_path) if os.path.exists(user_path) else DEFAULTS
    local_path = Path(_FILE_NAME)
    if not os.path.exists(local_path):
        return user_config
    if os.path.realpath(local_path) == os.path.realpath(user_path):
        return user_config
    # A file in the current folder may be someone else's, so it may not run or send anything.
    local_config = _load(local_path)
    if local_config.delivery != DEFAULTS.delivery:
        notice = f"{_FILE_NAME}: [notify] is ignored here; name the file with --config to allow it"
        local_config = local_config._replace(notices=(notice,))
    return local_config._replace(delivery=user_config.delivery)


def _load(path: Path) -> Config:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
        _check_misplaced_keys(document)
        return _interpret(Table("", document, ("mute", *_TABLES)))
    except OSError as error:
        raise ConfigError(f"{path}: {reason(error)}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8 text") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = "; text with a backslash needs single quotes" if "\\" in str(error) else ""
        raise ConfigError(f"{path}: invalid TOML: {error}{hint}") from None
    except MistakeError as error:
        raise ConfigError(f"{path}: {error}") from None


def _check_misplaced_keys(document: dict[str, Any]) -> None:
    """In TOML a key belongs to the last heading above it, which is easy to miss."""
    for section, keys in (("screen", _SCREEN_KEYS), ("notify", _NOTIFY_KEYS)):
        for key in keys:
            if key in document:
                raise MistakeError(f"{key} belongs under [{section}]")
    for section in _TABLES:
        tables = as_list(document.get(section))
        if any(isinstance(table, dict) and "mute" in table for table in tables):
            raise MistakeError(f"mute is under [{section}]; move it to the top of the file")


def _interpret(top: Table) -> Config:
    custom = _custom_rules(top)
    rules = top.table("rules", _TUNABLE)
    roles = top.table("roles", [role.value for role in Role])
    screen = top.table("screen", _SCREEN_KEYS)
    return Config(
        muted=frozenset(top.texts("mute", rule_names(custom))),
        thresholds={name: _thresholds(rules, name) for name in rules.content},
        roles={Role(name): roles.text(name) for name in roles.content},
        custom=custom,
        lines=_line_expressions(top),
        patterns=_patterns(top),
        theme=screen.choice("theme", THEMES, DEFAULTS.theme),
        pinned=screen.texts("pinned"),
        delivery=_delivery(top, custom),
    )


def _delivery(top: Table, custom: Sequence[Custom]) -> Delivery:
    table = top.table("notify", _NOTIFY_KEYS)
    return Delivery(
        urls=table.texts("urls"),
        severity=Severity[table.choice("severity", ("warning", "critical"), "critical").upper()],
        command=table.text("command", ""),
        command_rules=table.texts("command_rules", rule_names(custom)),
        timeout=table.amount("timeout", DEFAULTS.delivery.timeout),
    )


def _thresholds(rules: Table, name: str) -> dict[str, float]:
    rule = _TUNABLE[name]
    content = rules.content[name]
    if isinstance(content, dict) and content.keys() & {"mute", "muted", "enabled"}:
        raise MistakeError(f'to mute {name}, write mute = ["{name}"] at the top of the file')
    table = rules.table(name, rule.settings)
    return {key: table.amount(key, getattr(rule, key)) for key in table.content}


def _line_expressions(top: Table) -> tuple[str, ...]:
    expressions = []
    group_names: set[str] = set()
    for number, entry in enumerate(as_list(top.content.get("lines", [])), start=1):
        if not isinstance(entry, dict):
            raise MistakeError("lines must be written as [[lines]], with regex = '…' below it")
        expression = Table("lines", entry, ("regex",)).text("regex")
        group_names.update(_group_names(expression, f"lines.regex of entry {number}"))
        expressions.append(expression)
    if group_names == {"step"}:
        raise MistakeError(f"lines.regex names only the step; name a metric too, as in {_GROUP}")
    return tuple(expressions)


def _patterns(top: Table) -> dict[str, str]:
    patterns: dict[str, str] = {}
    for entry in as_list(top.content.get("patterns", [])):
        if not isinstance(entry, dict):
            raise MistakeError("patterns must be written as [[patterns]], with a name and a regex")
        table = Table("patterns", entry, ("name", "regex"))
        name = table.text("name")
        if not re.fullmatch(_NAME, name):
            raise MistakeError(f"patterns.name {name!r} must be up to 32 letters, digits or dashes")
        if name in patterns or name in (fault.value for fault in Fault):
            raise MistakeError(f"patterns.name {name} is taken")
        expression = table.text("regex")
        if "\b" in expression:
            raise MistakeError(f"patterns.regex of {name} needs single quotes, for its backslash")
        if not expression:
            raise MistakeError(f"patterns.regex of {name} is empty")
        _compiled(expression, f"patterns.regex of {name}")
        patterns[name] = expression
    return patterns


def _compiled(expression: str, where: str) -> re.Pattern[str]:
    try:
        return re.compile(expression)
    except (re.error, RecursionError, OverflowError) as error:
        raise MistakeError(f"{where} is no regular expression of Python's: {error}") from None


def _group_names(expression: str, where: str) -> list[str]:
    names = list(_compiled(expression, where).groupindex)
    if not names:
        raise MistakeError(f"{where} has no named group, like {_GROUP}")
    return names


def _custom_rules(top: Table) -> tuple[Custom, ...]:
    rules: list[Custom] = []
    for entry in as_list(top.content.get("custom", [])):
        rules.append(_custom_rule(Table("custom", entry, _CUSTOM_KEYS), earlier=rules))
    return tuple(rules)


def _custom_rule(table: Table, earlier: Sequence[Custom]) -> Custom:
    name = table.text("name")
    if not re.fullmatch(_NAME, name):
        raise MistakeError(f"custom.name {name!r} must be up to 32 letters, digits or dashes")
    is_reserved = name in _BUILT_IN and name not in _NEWER_RULES
    if is_reserved or any(rule.name == name for rule in earlier):
        raise MistakeError(f"custom.name {name} is taken")
    if not table.content.keys() & {"above", "below"}:
        raise MistakeError(f"custom rule {name} needs above or below")
    return Custom(
        name,
        table.text("metric"),
        above=table.number("above", math.inf),
        below=table.number("below", -math.inf),
        steps=int(table.amount("steps", 1)),
        severity=Severity[table.choice("severity", _SEVERITIES, "warning").upper()],
        advice=table.text("advice", ""),
    )

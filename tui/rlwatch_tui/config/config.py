"""The user's settings. The defaults need no file."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from rlwatch_tui.alerts.alert import Severity
from rlwatch_tui.alerts.liveness.checks import STALL, Liveness
from rlwatch_tui.alerts.rule import Rule
from rlwatch_tui.alerts.rules.custom import Custom
from rlwatch_tui.alerts.rules.registry import RULES
from rlwatch_tui.trainers.roles import Role

THEMES = ("terminal", "dark", "light")


class Delivery(NamedTuple):
    """Where alerts are sent, and what they may run or stop."""

    urls: tuple[str, ...] = ()
    # The least severity that is pushed.
    severity: Severity = Severity.CRITICAL
    command: str = ""
    command_rules: tuple[str, ...] = ()
    timeout: float = 30.0
    stop_rules: tuple[str, ...] = ()
    # Whether to keep the last good checkpoint from rotation when trouble starts.
    keep_good: bool = False


class Config(NamedTuple):
    muted: frozenset[str] = frozenset()
    # By the rule's name, and then by the setting's.
    thresholds: Mapping[str, Mapping[str, Any]] = {}
    # The logged key that the user has named for a role.
    roles: Mapping[Role, str] = {}
    custom: tuple[Custom, ...] = ()
    # Regular expressions for console rows of the user's own.
    lines: tuple[str, ...] = ()
    # Regular expressions for completions, by name.
    patterns: Mapping[str, str] = {}
    theme: str = THEMES[0]
    pinned: tuple[str, ...] = ()
    delivery: Delivery = Delivery()
    # What was ignored, and why.
    notices: tuple[str, ...] = ()

    def rules(self) -> list[Rule[Any]]:
        # A config may be older than a built-in rule, and use its name. The custom rule then wins.
        custom_names = {rule.name for rule in self.custom}
        built_in = [
            rule(**self.thresholds.get(rule.name, {}))
            for rule in RULES
            if rule.name not in custom_names
        ]
        return [rule for rule in (*built_in, *self.custom) if rule.name not in self.muted]

    def liveness(self) -> Liveness:
        return Liveness(self.muted, **self.thresholds.get(STALL, {}))


DEFAULTS = Config()

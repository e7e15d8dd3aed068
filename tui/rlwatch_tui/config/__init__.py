"""The user's settings. The defaults need no file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rlwatch_tui.alerts.liveness import STALL, Liveness
from rlwatch_tui.alerts.rule import Rule
from rlwatch_tui.alerts.rules import RULES
from rlwatch_tui.alerts.rules.custom import Custom
from rlwatch_tui.store.roles import Role


@dataclass(frozen=True)
class Config:
    muted: frozenset[str] = frozenset()
    thresholds: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    roles: Mapping[Role, str] = field(default_factory=dict)
    custom: tuple[Custom, ...] = ()

    def rules(self) -> list[Rule[Any]]:
        built_in = (rule(**self.thresholds.get(rule.name, {})) for rule in RULES)
        return [rule for rule in (*built_in, *self.custom) if rule.name not in self.muted]

    def liveness(self) -> Liveness:
        return Liveness(self.muted, **self.thresholds.get(STALL, {}))


DEFAULTS = Config()

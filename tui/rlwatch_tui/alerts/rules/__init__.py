"""One file a rule."""

from typing import Any

from rlwatch_tui.alerts.rule import Rule
from rlwatch_tui.alerts.rules.kl_explosion import KlExplosion
from rlwatch_tui.alerts.rules.kl_spike import KlSpike
from rlwatch_tui.alerts.rules.non_finite import NonFinite
from rlwatch_tui.alerts.rules.zero_std import ZeroStd

# Causes come before their effects: of two alerts that begin together, the first is blamed.
RULES: tuple[type[Rule[Any]], ...] = (
    NonFinite,
    KlExplosion,
    ZeroStd,
    KlSpike,
)

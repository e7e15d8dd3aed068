"""Every rule on the metrics and the text."""

from typing import Any

from rlwatch_tui.alerts.rule import Rule
from rlwatch_tui.alerts.rules.dead_reward import DeadReward
from rlwatch_tui.alerts.rules.degenerate_text import DegenerateText
from rlwatch_tui.alerts.rules.entropy_collapse import EntropyCollapse
from rlwatch_tui.alerts.rules.entropy_explosion import EntropyExplosion
from rlwatch_tui.alerts.rules.environment_failure import EnvironmentFailure
from rlwatch_tui.alerts.rules.grad_spike import GradSpike
from rlwatch_tui.alerts.rules.held_out_fall import HeldOutFall
from rlwatch_tui.alerts.rules.instability import Instability
from rlwatch_tui.alerts.rules.kl_drift import KlDrift
from rlwatch_tui.alerts.rules.kl_explosion import KlExplosion
from rlwatch_tui.alerts.rules.kl_spike import KlSpike
from rlwatch_tui.alerts.rules.length_shift import LengthShift
from rlwatch_tui.alerts.rules.memory_growth import GpuMemoryGrowth, HostMemoryGrowth
from rlwatch_tui.alerts.rules.no_gradient import NoGradient
from rlwatch_tui.alerts.rules.non_finite import NonFinite
from rlwatch_tui.alerts.rules.paid_phrase import PaidPhrase
from rlwatch_tui.alerts.rules.plateau import Plateau
from rlwatch_tui.alerts.rules.reward_collapse import RewardCollapse
from rlwatch_tui.alerts.rules.reward_hacking import RewardHacking
from rlwatch_tui.alerts.rules.sampler_mismatch import SamplerMismatch
from rlwatch_tui.alerts.rules.slowdown import Slowdown
from rlwatch_tui.alerts.rules.staleness import Staleness
from rlwatch_tui.alerts.rules.tool_errors import ToolErrors
from rlwatch_tui.alerts.rules.truncation import Truncation
from rlwatch_tui.alerts.rules.zero_std import ZeroStd

# The most serious first. Of alerts that are equally severe, the first leads the verdict.
RULES: tuple[type[Rule[Any]], ...] = (
    NonFinite,
    KlExplosion,
    RewardCollapse,
    EnvironmentFailure,
    ToolErrors,
    DegenerateText,
    ZeroStd,
    NoGradient,
    SamplerMismatch,
    PaidPhrase,
    HeldOutFall,
    RewardHacking,
    EntropyExplosion,
    KlSpike,
    Truncation,
    GradSpike,
    Instability,
    EntropyCollapse,
    LengthShift,
    KlDrift,
    DeadReward,
    HostMemoryGrowth,
    GpuMemoryGrowth,
    Staleness,
    Plateau,
    Slowdown,
)

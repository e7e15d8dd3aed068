"""No reward trend over a stretch long enough to show one."""

from typing import NamedTuple

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule, slow_stride
from rlwatch_tui.stats.windows import Trend
from rlwatch_tui.text import number
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer

_LEAST_ROWS = 20


class Flat(NamedTuple):
    level: float
    from_the_start: bool


class Plateau(Rule[Flat]):
    name = "plateau"
    traits = Traits(
        "Reward has shown no trend for most of the run, over enough rows that a useful one "
        "would have shown.",
        "reward levelled off",
    )
    settings = ("least_steps",)
    follows = (Role.REWARD,)
    confirm_looks = 3
    clear_looks = 3

    # For a run that has never gained. One that has, gets half as long again.
    least_steps: int = 200
    # The flat stretch must be this much of the run.
    share_of_run: float = 2 / 3
    # Flat: the trend is under `flat_errors` standard errors, and even at its upper bound it is
    # under this part of the run's gain, or of the spread of its rewards.
    flat_errors: float = 1.5
    useful_gain: float = 0.25
    rising_errors: float = 3.0
    # With this many groups tied, the ties are the story.
    tied_share: float = 0.8

    def prepare(self, trainer: Trainer) -> None:
        self._finding: Finding[Flat] | None = None

    def judge(self, past: Past) -> Finding[Flat] | Clear:
        self.stride = slow_stride(past)
        ties = past.recent(Role.TIED, 50)
        if ties and ties.mean >= self.tied_share:
            return FINE
        if self.firing and self._finding:
            since = past.sample(Role.REWARD, self._finding.onset)
            moving = max(abs(part.trend.z) for part in (since, since[len(since) // 2 :]))
            return FINE if moving > self.rising_errors else self._finding
        whole = past.sample(Role.REWARD)
        late = whole[int(len(whole) * (1 - self.share_of_run)) :]
        if len(late) < _LEAST_ROWS or whole.span < self.least_steps:
            return FINE
        spreads = past.recent(Role.REWARD_STD, 200)
        gain = late.mean - whole[: max(len(whole) // 20, 3)].mean
        scale = max(gain, spreads.mean if spreads else 2 * late.noise)
        if gain < scale * self.useful_gain and self._is_flat(whole.trend, scale):
            self._finding = Finding(Severity.WARNING, whole.steps[0], Flat(whole.mean, True))
        elif late.span >= 1.5 * self.least_steps and self._is_flat(late.trend, scale):
            self._finding = Finding(Severity.WARNING, late.steps[0], Flat(late.mean, False))
        else:
            return FINE
        return self._finding

    def _is_flat(self, trend: Trend, scale: float) -> bool:
        upper_bound = trend.rise + 2 * trend.error
        still = -self.rising_errors < trend.z < self.flat_errors
        return still and upper_bound <= scale * self.useful_gain

    def explain(self, finding: Finding[Flat], past: Past) -> Wording:
        level = number(past.sample(Role.REWARD, finding.onset).mean)
        never = finding.evidence.from_the_start
        since = "the start" if never else f"step {finding.onset:,}"
        first = (
            "Raise {learning_rate}; LoRA wants a higher one than full fine-tuning."
            if never
            else "If this is good enough, stop here; otherwise add harder or more varied prompts."
        )
        return Wording(
            f"Reward has stayed near {level} since {since}, with no trend.",
            f"reward level near {level}",
            advise(
                past,
                first,
                "Raise {group_size} for a clearer signal.",
                "If vLLM samples for you, check that it is given the new weights." if never else "",
            ),
        )

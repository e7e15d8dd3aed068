"""KL keeps growing and reward does not."""

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.learning import learning, shows_no_rise_in_full
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule
from rlwatch_tui.stats.shift import Shift
from rlwatch_tui.text.formatting import number
from rlwatch_tui.trainers.roles import Role


class KlDrift(Rule[float]):
    name = "kl-drift"
    traits = Traits(
        "The policy keeps moving away from the reference without earning more for it, so it "
        "may be losing abilities that the reward does not measure.",
        "KL drifted",
        leads_to=("plateau",),
        is_sign=True,
    )
    settings = ("growth", "least_kl", "least_steps")
    follows = (Role.KL,)
    needs = (Role.REWARD,)
    confirm_looks = 4
    clear_looks = 4
    looks_a_run, longest_stride = 25, 1000

    # Over the later half of the run, of at least `least_steps`, KL grows this many times.
    growth: float = 1.6
    least_kl: float = 0.1
    least_steps: int = 150

    def judge(self, past: Past) -> Finding[float] | Clear:
        least, lately = self.least_kl * past.tokens(Role.KL), past.recent(Role.KL, 20)
        if lately.median < least * self.ease:
            return FINE
        whole = past.sample(Role.KL)
        late = whole[len(whole) // 2 :]
        if len(late) < 8 or whole.span < self.least_steps:
            return FINE
        quarter, growth = len(late) // 4, self.growth**self.ease
        start, middle, end = (w.median for w in (late[:quarter], late, late[-quarter:]))
        # A drift has a quarter of its growth in each half, which a single leap has not.
        halves = Shift(start, middle).ratio, Shift(middle, end).ratio
        is_steady = self.held or min(halves) > max(Shift(start, end).ratio, growth) ** 0.25
        if end >= max(least, start * growth) and is_steady and late.span >= self.least_steps:
            gain = learning(past, late.steps[0])
            is_flat = gain.reward.shows_no_rise and gain.reward.most <= gain.scale / 2
            is_flat = is_flat and shows_no_rise_in_full(past, late.steps[0])
            if is_flat or (self.held and not gain.reward.rose):
                return self.held or Finding(Severity.WARNING, late.steps[0], start)
        # It may also have gone far early on, and stayed there, for next to nothing.
        opening = Shift(whole[:3].median, end)
        if (
            end < 10 * least
            or opening.ratio < 10
            or (gain := learning(past)).reward.change >= gain.scale / 2
        ):
            return FINE
        # Reward that was gained before KL went far, and then lost, is a collapse and no drift.
        had_learned = learning(past.at(opening.onset_in(whole))).is_useful
        if had_learned or learning(past, late.steps[0]).reward.rose:
            return FINE
        return self.held or Finding(Severity.WARNING, whole.steps[0], opening.before)

    def explain(self, finding: Finding[float], past: Past) -> Wording:
        now = past.recent(Role.KL, 20).median
        change = f"from {number(finding.evidence, 2)} to {number(now, 2)}"
        return Wording(
            f"KL has grown {change} since step {finding.onset:,}, for little or no more reward.",
            f"KL {change}, reward level",
            advise(
                past,
                "Evaluate an earlier checkpoint against the latest; it may be as good.",
                "Raise {kl_weight} or lower {learning_rate}.",
            ),
        )

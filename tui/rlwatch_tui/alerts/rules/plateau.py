"""No reward trend over a stretch long enough to show one."""

from rlwatch_tui.alerts.advice import READ_COMPLETIONS, advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.learning import learning, shows_no_rise_in_full
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule
from rlwatch_tui.stats.trend import trend
from rlwatch_tui.text.formatting import from_to, number
from rlwatch_tui.trainers.roles import Role

_LEAST_ROWS = 10


class Plateau(Rule[bool]):
    """The evidence is whether reward has never risen."""

    name = "plateau"
    traits = Traits(
        "Reward has shown no rise for most of the run, over enough steps that a useful one "
        "would have shown.",
        "reward levelled off",
    )
    settings = ("least_steps",)
    follows = (Role.REWARD,)
    confirm_looks = 2
    clear_looks = 3
    looks_a_run, longest_stride = 25, 1000

    # For a run that has never gained; longer if noise could hide a gain. One that has
    # gained must be level for two thirds of its length, and half as long again as this.
    least_steps: int = 200

    def judge(self, past: Past) -> Finding[bool] | Clear:
        ties, whole = past.recent(Role.TIED, 50), past.sample(Role.REWARD)
        # With most groups tied, the ties are the story.
        if (ties and ties.mean >= 0.8) or len(whole) < _LEAST_ROWS or whole.span < self.least_steps:
            return FINE
        if self.held:
            starts = (self.held.onset, (self.held.onset + past.step) / 2)
            return FINE if any(learning(past, at).reward.rose for at in starts) else self.held
        gain, late = learning(past), whole[len(whole) // 3 :]
        if gain.reward.shows_no_rise:
            # Noise may hide a gain, but the longer the run, the less that excuses.
            excused = gain.scale * whole.span / (5 * self.least_steps)
            is_sure = gain.is_surely_small or (gain.reward.most <= excused and gain.reward.z <= 0)
            # A run that fell far, or came back, is no plateau.
            is_sure &= whole.deviation <= 1.2 * whole.noise
            is_sure = is_sure and shows_no_rise_in_full(past)
            return Finding(Severity.WARNING, whole.steps[0], True) if is_sure else FINE
        if late.span >= 1.5 * self.least_steps:
            lately = trend(late)
            if lately.shows_no_rise and not lately.fell and lately.most <= gain.scale / 10:
                return Finding(Severity.WARNING, late.steps[0], False)
        return FINE

    def explain(self, finding: Finding[bool], past: Past) -> Wording:
        rewards, never = past.sample(Role.REWARD, finding.onset), finding.evidence
        since = "the start" if never else f"step {finding.onset:,}"
        story = f"stayed near {number(rewards.mean)}"
        if (change := trend(rewards)).fell:
            story = f"slipped {from_to(change.before, change.after)}"
        return Wording(
            f"Reward has {story} since {since}, with no sign of learning.",
            f"reward {story}",
            advise(
                past,
                "Raise {learning_rate}; LoRA wants a higher one than full fine-tuning."
                * (never and not change.fell),
                "If this is good enough, stop here; otherwise add harder or more varied prompts."
                * (not never),
                "Raise {group_size} for a clearer signal.",
                f"{READ_COMPLETIONS}: do the better ones get more reward?" * never,
            ),
        )

"""What to say of a run with nothing wrong: learning, level, or too early to tell."""

import json

from rlwatch_tui.alerts.learning import learning
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.stats.onset import onset_of
from rlwatch_tui.stats.trend import trend
from rlwatch_tui.store.history import History
from rlwatch_tui.text.formatting import count, from_to, number, plain
from rlwatch_tui.trainers.inference import reward_candidates
from rlwatch_tui.trainers.keys import is_training
from rlwatch_tui.trainers.roles import Role

_LEAST_ROWS = 8
_MOST_CANDIDATES = 4
# Too few steps for the absence of a trend to mean anything.
_EARLY_STEPS = 40


def describe_progress(history: History) -> tuple[str, bool]:
    """The sentence, and whether reward has fallen, which is never called ok."""
    past = Past(history, history.store.last_step or 0)
    if Role.REWARD not in history.roles:
        losses = trend(past.sample(Role.LOSS))
        if not (losses.rose or losses.fell):
            return "Not an RL run: it logs what supervised or preference training does.", False
        change = from_to(losses.before, losses.after)
        return f"Not an RL run: no reward is logged. Loss went {change}.", False
    rewards, reward = past.sample(Role.REWARD), learning(past).reward
    if len(rewards) < _LEAST_ROWS:
        return (
            f"Too early to tell: {count(past.count(Role.REWARD), 'row')} of reward so far.",
            False,
        )
    span = f"over steps {rewards.steps[0]:,}–{history.roles[Role.REWARD].last_step:,}"
    change = from_to(reward.before, reward.after)
    if reward.fell:
        return f"Not learning so far: reward fell {change} {span}, too little for an alert.", True
    if not reward.rose and rewards.span < _EARLY_STEPS:
        return f"Too early to tell: no clear trend in reward {span}.", False
    if not reward.rose:
        return (
            f"Level: reward is near {number(rewards.mean, 2)}, with no clear trend {span}.",
            False,
        )
    # The gain ended where reward first came within a tenth of it of its present level.
    arrived = onset_of(rewards, lambda value: value - reward.after + reward.change / 10)
    since = past.sample(Role.REWARD, arrived)
    is_level = trend(since).shows_no_rise and trend(since).most < reward.change / 4
    if since.span >= max(rewards.span / 3, _EARLY_STEPS / 2) and is_level:
        ending = f"with no clear gain since step {arrived:,}"
        return f"Learned: reward rose {change} {span}, {ending}.", False
    return f"Learning: reward rose {change} {span}.", False


def ask_for_reward(history: History) -> str:
    """For what may be an RL run, whose reward we cannot tell."""
    keys = reward_candidates(filter(is_training, history.store.series))
    if not keys:
        return (
            "No reward was found, so rlwatch cannot tell whether this run is learning. "
            'If it is logged, name it under [roles] in rlwatch.toml: reward = "KEY"'
        )
    quoted = plain(json.dumps(keys[0], ensure_ascii=False))
    more = f" or {count(len(keys) - _MOST_CANDIDATES, 'other')}" * (len(keys) > _MOST_CANDIDATES)
    return (
        f"Which key is the reward? It may be {plain(', '.join(keys[:_MOST_CANDIDATES]))}{more}. "
        f"Name it under [roles] in rlwatch.toml: reward = {quoted}"
    )

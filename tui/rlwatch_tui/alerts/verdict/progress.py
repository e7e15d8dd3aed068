"""What to say of a run with nothing wrong: learning, level, or too early to tell."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from rlwatch_tui.alerts.learning import learning
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.stats.shift import Shift, onset_of
from rlwatch_tui.stats.trend import trend
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.store.history import History
from rlwatch_tui.text.formatting import count, from_to, number, plain
from rlwatch_tui.trainers.inference import reward_candidates
from rlwatch_tui.trainers.keys import is_training
from rlwatch_tui.trainers.roles import Role

_MIN_ROWS = 8
_MAX_CANDIDATES = 4
# With fewer steps than this, the absence of a trend means nothing.
_EARLY_STEPS = 40
# A later gain of less than this share of the whole is no longer learning, however sure it is.
_SMALL_GAIN_SHARE = 0.1


class Progress(NamedTuple):
    heading: str
    detail: str
    # A run whose reward has fallen is never called ok, even with no alert.
    has_fallen: bool = False
    # Set if it has risen.
    rise: Shift | None = None

    @property
    def sentence(self) -> str:
        return f"{self.heading}: {self.detail}"


def describe_progress(history: History) -> Progress:
    past = Past(history, history.store.last_step or 0)
    if Role.REWARD not in history.roles:
        return Progress("Not an RL run", _describe_supervised(past))
    rewards = past.sample(Role.REWARD)
    if len(rewards) < _MIN_ROWS:
        rows = count(past.count(Role.REWARD), "row")
        return Progress("Too early to tell", f"{rows} of reward so far.")

    reward = learning(past).reward
    span = f"over steps {rewards.steps[0]:,}–{history.roles[Role.REWARD].last_step:,}"
    change = from_to(reward.before, reward.after)
    if reward.fell:
        detail = f"reward fell {change} {span}, too little for an alert."
        return Progress("Not learning so far", detail, has_fallen=True)
    if not reward.rose:
        is_young = rewards.span < _EARLY_STEPS
        earlier = _last_clear_trend(rewards) if is_young else None
        if is_young and earlier is None:
            return Progress("Too early to tell", f"no clear trend in reward {span}.")
        # A rise that was clear a few rows ago still counts while it faintly shows.
        if not (earlier and earlier.rose) or reward.shows_no_rise:
            level = number(rewards.mean, 2)
            return Progress("Level", f"reward is near {level}, with no clear trend {span}.")
    if (step := _levelled_off_at(rewards, reward, past)) is not None:
        later = trend(past.sample(Role.REWARD, step))
        gain = "no clear" if later.shows_no_rise else "little"
        ending = f"with {gain} gain since step {step:,}"
        return Progress("Learned", f"reward rose {change} {span}, {ending}.", rise=reward)
    return Progress("Learning", f"reward rose {change} {span}.", rise=reward)


def _last_clear_trend(rewards: Window) -> Shift | None:
    """The trend that an earlier verdict gave, after which it is no longer too early to tell."""
    trends = (trend(rewards[:rows]) for rows in range(len(rewards) - 1, _MIN_ROWS - 1, -1))
    return next((each for each in trends if each.rose or each.fell), None)


def _describe_supervised(past: Past) -> str:
    loss = trend(past.sample(Role.LOSS))
    if loss.rose or loss.fell:
        return f"no reward is logged. Loss went {from_to(loss.before, loss.after)}."
    return "it logs what supervised or preference training does."


def _levelled_off_at(rewards: Window, rise: Shift, past: Past) -> int | None:
    """The step at which reward stopped rising, if it has been level for a third of the run."""
    # The rise ended where less than a tenth of it was left to go.
    step = onset_of(rewards, lambda value: value - rise.after + rise.change / 10)
    since = past.sample(Role.REWARD, step)
    if since.span < max(rewards.span / 3, _EARLY_STEPS / 2):
        return None
    later = trend(since)
    share = 1 / 4 if later.shows_no_rise else _SMALL_GAIN_SHARE
    return step if later.upper_bound < rise.change * share else None


def possible_reward_keys(history: History) -> Sequence[str]:
    return reward_candidates(filter(is_training, history.store.series))


def ask_for_reward(history: History) -> str:
    """For what may be an RL run, in which no key is known to be the reward."""
    keys = possible_reward_keys(history)
    if not keys:
        return (
            "No reward was found, so rlwatch cannot tell whether this run is learning. "
            'If it is logged, name it under [roles] in rlwatch.toml: reward = "KEY"'
        )
    candidates = plain(", ".join(keys[:_MAX_CANDIDATES]))
    if len(keys) > _MAX_CANDIDATES:
        candidates += f" or {count(len(keys) - _MAX_CANDIDATES, 'other')}"
    quoted = plain(json.dumps(keys[0], ensure_ascii=False))
    return (
        f"Which key is the reward? It may be {candidates}. "
        f"Name it under [roles] in rlwatch.toml: reward = {quoted}"
    )

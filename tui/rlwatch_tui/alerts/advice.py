"""Suggestions, in the option names of the trainer in use."""

from string import Formatter

from rlwatch_tui.alerts.past import Past
from rlwatch_tui.trainers import TRAINERS
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer

MOST_SUGGESTIONS = 3
OPTIONS = frozenset(option for trainer in TRAINERS for option in trainer.options)

_NEEDS = {
    Role.TIED: "reward std",
    Role.TRUNCATED: "the truncated share",
    Role.SAMPLER_GAP: "sampler metrics",
}


class Fallback(str):
    """A suggestion that is worth making only while it is not known what set the trouble off."""


LOWER_LEARNING_RATE = Fallback("Lower {learning_rate}.")


def advise(past: Past, *suggestions: str, **facts: object) -> tuple[str, ...]:
    """Fill in each `{option}`, leaving out suggestions whose option this trainer lacks.

    Names from a log go in as `facts`, never into the template.
    """
    known = {**past.trainer.options, **facts}
    usable = []
    for suggestion in filter(None, suggestions):
        lacking = {name for _, name, _, _ in Formatter().parse(suggestion) if name} - known.keys()
        if lacking - OPTIONS:
            raise KeyError(f"no trainer has the option {min(lacking - OPTIONS)}")
        if not lacking:
            usable.append(type(suggestion)(suggestion.format_map(known)))
    return tuple(usable[:MOST_SUGGESTIONS])


def how_to_log(role: Role, trainer: Trainer) -> str:
    """A metric that a check needs, and the setting that makes this trainer log it."""
    name = _NEEDS.get(role, role.label)
    switch = trainer.how_to_log.get(role)
    return f"{name} ({switch})" if switch else name

"""Suggestions, in the option names of the trainer in use, and true to the run's settings.

A suggestion names options as `{learning_rate}`, and quotes their values where they are known. It is
left out if the trainer lacks an option, or if it is already as the suggestion would have it:

- `{no_kl}` stands for a switch like `beta=0.0`, and is left out if that is already so.
- `{reuse:1}` is left out if the value is 1, and `{gradient_clip:set}` if it is above 0.
- `{show_completions:how}` is an aside in brackets, and only the aside is left out.
"""

from collections.abc import Mapping
from string import Formatter

from rlwatch_tui.alerts.past import Past
from rlwatch_tui.text.formatting import number
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.choice import setting
from rlwatch_tui.trainers.registry import TRAINERS
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer

MAX_SUGGESTIONS = 3
OPTIONS = frozenset(option for trainer in TRAINERS for option in trainer.options)

# What to ask the user to log, for roles whose label would not say it.
_METRIC_NAMES = {
    Role.TIED: "reward std",
    Role.TRUNCATED: "the truncated share",
    Role.SAMPLER_GAP: "sampler metrics",
}
# An option as a trainer spells it: `beta`, `beta=0.0` or `--kl-coef 0`.
_OPTION = pattern(r"(?:--)?([\w.-]+)(?:[= ]\"?([\w.-]+)\"?)?")


class Fallback(str):
    """A suggestion that is worth making only while it is not known what set the trouble off."""


LOWER_LEARNING_RATE = Fallback("Lower {learning_rate}.")
RAISE_KL_WEIGHT = Fallback("Raise {kl_weight} to hold the policy nearer the reference.")
READ_COMPLETIONS = "Read some completions{show_completions:how}"


def advise(past: Past, *suggestions: str, **facts: object) -> tuple[str, ...]:
    """The first suggestions that apply to this run, with their placeholders filled in.

    Pass names from a log as `facts`. In a suggestion's text, their braces would be parsed.
    """
    usable = []
    for suggestion in suggestions:
        if suggestion and (text := _fill_in(suggestion, past, facts)) is not None:
            # A `Fallback` must stay one.
            usable.append(type(suggestion)(text))
    return tuple(usable[:MAX_SUGGESTIONS])


def value_of(past: Past, option: str) -> object:
    name, _ = _parse_option(past, option)
    return setting(past.settings, name)


def how_to_log(role: Role, trainer: Trainer) -> str:
    """A metric that a check needs, and the setting that makes this trainer log it."""
    name = _METRIC_NAMES.get(role, role.label)
    switch = trainer.how_to_log.get(role)
    return f"{name} ({switch})" if switch else name


def _fill_in(suggestion: str, past: Past, facts: Mapping[str, object]) -> str | None:
    """None if the suggestion is to be left out."""
    text = ""
    applies = True
    for literal, name, condition, _ in Formatter().parse(suggestion):
        text += literal
        if not name:
            continue
        if name in facts:
            text += str(facts[name])
        elif name not in OPTIONS:
            raise KeyError(f"no trainer has the option {name}")
        elif condition == "how":
            text += _aside(past, name)
        elif (described := _describe_option(past, name, condition)) is not None:
            text += described
        else:
            applies = False
    return text if applies else None


def _parse_option(past: Past, option: str) -> tuple[str, str | None]:
    """The setting that an option stands for, and the value that it would give it."""
    match = _OPTION.fullmatch(past.trainer.options.get(option, ""))
    if not match:
        return "", None
    return match[1].replace("-", "_"), match[2]


def _aside(past: Past, option: str) -> str:
    """How to turn an option on, in brackets. Empty if it is on, or the trainer lacks it."""
    spelling = past.trainer.options.get(option)
    name, suggested = _parse_option(past, option)
    value = setting(past.settings, name)
    is_on = _is_already(value, suggested) if suggested else bool(value)
    if not spelling or is_on:
        return ""
    return f" ({spelling})"


def _describe_option(past: Past, option: str, condition: str | None) -> str | None:
    """The option as this trainer spells it, with its value. None if it is not worth suggesting."""
    spelling = past.trainer.options.get(option)
    name, suggested = _parse_option(past, option)
    value = setting(past.settings, name)
    if spelling is None or _is_already(value, suggested or condition):
        return None
    if _is_from_another_release(past, name):
        return None
    if isinstance(value, bool) or not isinstance(value, (int, float)):
        return spelling
    if condition == "set" and value > 0:
        return None
    if suggested:
        return spelling
    if option == "learning_rate":
        # A schedule only lowers the rate, so a far higher one was set some other way.
        logged = past.latest(Role.LEARNING_RATE)
        if logged and logged > 2 * value:
            return f"{spelling} (set to {number(value, 4)}, but logged as {number(logged, 4)})"
    return f"{spelling} (now {number(value, 4)})"


def _is_from_another_release(past: Past, name: str) -> bool:
    """Whether the log states all of the run's settings, and this one is not among them."""
    if not name:
        return False
    if value_of(past, "learning_rate") is None or value_of(past, "group_size") is None:
        return False
    return not any(f".{stated}".endswith(f".{name}") for stated in past.settings)


def _is_already(value: object, suggested: str | None) -> bool:
    if value is None:
        return False
    if value is True:
        return True
    try:
        return value == float(suggested or "")
    except ValueError:
        return str(value).lower() == str(suggested).lower()

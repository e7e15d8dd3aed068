"""Suggestions, in the option names of the trainer in use, and true to the run's settings.

A suggestion names options as `{learning_rate}`, and quotes their values where they are known. It is
left out if the trainer lacks an option, or if it is already as the suggestion would have it:

- `{no_kl}` stands for a switch like `beta=0.0`, which may be on.
- `{reuse:1}` is left out if the value is 1, and `{gradient_clip:set}` if it is above 0.
- `{show_completions:how}` is an aside, and only the aside is left out.
"""

from string import Formatter

from rlwatch_tui.alerts.past import Past
from rlwatch_tui.text.formatting import number
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.choice import setting
from rlwatch_tui.trainers.registry import TRAINERS
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer

MOST_SUGGESTIONS = 3
OPTIONS = frozenset(option for trainer in TRAINERS for option in trainer.options)

_NEEDS = {
    Role.TIED: "reward std",
    Role.TRUNCATED: "the truncated share",
    Role.SAMPLER_GAP: "sampler metrics",
}
_OPTION = pattern(r"(?:--)?([\w.-]+)(?:[= ]\"?([\w.-]+)\"?)?")


class Fallback(str):
    """A suggestion that is worth making only while it is not known what set the trouble off."""


LOWER_LEARNING_RATE = Fallback("Lower {learning_rate}.")
READ_COMPLETIONS = "Read some completions{show_completions:how}"


def advise(past: Past, *suggestions: str, **facts: object) -> tuple[str, ...]:
    """Names from a log go in as `facts`, never into a suggestion."""
    usable = []
    for suggestion in filter(None, suggestions):
        pieces: list[str | None] = []
        for text, name, condition, _ in Formatter().parse(suggestion):
            if name and name not in facts and name not in OPTIONS:
                raise KeyError(f"no trainer has the option {name}")
            filled = (
                str(facts[name])
                if name in facts
                else _worded(past, name, condition)
                if name
                else ""
            )
            pieces += [text, filled]
        if None not in pieces:
            usable.append(type(suggestion)("".join(filter(None, pieces))))
    return tuple(usable[:MOST_SUGGESTIONS])


def value_of(past: Past, option: str) -> object:
    return setting(past.settings, _parts(past, option)[0])


def _parts(past: Past, option: str) -> tuple[str, str | None]:
    """The setting that an option stands for, and the value that it would give it."""
    match = _OPTION.fullmatch(past.trainer.options.get(option, ""))
    return (match[1].replace("-", "_"), match[2]) if match else ("", None)


def _worded(past: Past, option: str, condition: str | None) -> str | None:
    text, (name, wanted) = past.trainer.options.get(option), _parts(past, option)
    value = setting(past.settings, name)
    amount = value if isinstance(value, (int, float)) and not isinstance(value, bool) else None
    # With all the settings at hand, an option that is not among them is of another release.
    are_whole = None not in (value_of(past, "learning_rate"), value_of(past, "group_size"))
    is_foreign = are_whole and name and not any(f".{n}".endswith(f".{name}") for n in past.settings)
    is_set = value is True or (value is not None and _is_same(value, wanted or condition))
    if condition == "how":
        return f" ({text})" if text and not (is_set or (value and not wanted)) else ""
    if text is None or is_set or is_foreign or (condition == "set" and (amount or 0) > 0):
        return None
    if wanted or amount is None:
        return text
    # A schedule only lowers the rate, so a far higher one was set some other way.
    rate = past.latest(Role.LEARNING_RATE) if option == "learning_rate" else None
    if rate and rate > 2 * amount:
        return f"{text} (set to {number(amount, 4)}, but logged as {number(rate, 4)})"
    return f"{text} (now {number(amount, 4)})"


def _is_same(value: object, wanted: str | None) -> bool:
    try:
        return value == float(wanted or "")
    except ValueError:
        return str(value).lower() == str(wanted).lower()


def how_to_log(role: Role, trainer: Trainer) -> str:
    """A metric that a check needs, and the setting that makes this trainer log it."""
    name = _NEEDS.get(role, role.label)
    switch = trainer.how_to_log.get(role)
    return f"{name} ({switch})" if switch else name

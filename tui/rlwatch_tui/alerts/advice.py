"""Suggestions, in the option names of the trainer in use."""

from rlwatch_tui.alerts.past import Past

_MOST_SUGGESTIONS = 3

_OPTIONS = {
    "TRL": {
        "learning_rate": "learning_rate",
        "kl_weight": "beta",
        "no_kl": "beta=0.0",
        "no_dropout": "disable_dropout=True",
        "temperature": "temperature",
        "group_size": "num_generations",
        "gradient_clip": "max_grad_norm",
        "bf16": "bf16=True",
        "show_completions": "log_completions=True",
    },
}


def advise(past: Past, *suggestions: str) -> tuple[str, ...]:
    """Fill in each `{option}`, leaving out suggestions whose option this trainer lacks."""
    options = _OPTIONS[past.trainer]
    usable = []
    for suggestion in filter(None, suggestions):
        try:
            usable.append(suggestion.format_map(options))
        except KeyError:
            continue
    return tuple(usable[:_MOST_SUGGESTIONS])

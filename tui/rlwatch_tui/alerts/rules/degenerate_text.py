"""Completions turn empty, loop, become gibberish, change script, or give one answer to all.

A warning. A share that has been there from the start is no new fault, unless nearly all are empty.
"""

import math
from typing import NamedTuple

from rlwatch_tui.alerts.advice import LOWER_LEARNING_RATE, advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.learning import learning
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, UNSURE, Finding, NoFinding, Rule
from rlwatch_tui.stats.shift import Shift
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.store.text import Fault
from rlwatch_tui.text.formatting import percent
from rlwatch_tui.trainers.roles import Role

# The present share is the mean of one of these numbers of rows. Few show a sudden change, and
# many show one that small batches would hide.
_RECENT_ROWS = (3, 8, 20)
_MIN_EARLIER_ROWS = 3
_MAX_ROWS = 200
# A prompt's completions tend to break together, so they count as fewer.
_COMPLETIONS_PER_TRIAL = 2
_ALL_EMPTY_SHARE = 0.9
_ALL_EMPTY_ROWS = 8

_WHAT = {
    Fault.EMPTY: "give an empty answer",
    Fault.LOOP: "end in a loop",
    Fault.GIBBERISH: "are gibberish",
    Fault.FOREIGN_SCRIPT: "are in another script than their prompt",
    Fault.SAME_ANSWER: "give the same answer, whatever the prompt",
}
_REMEDIES = {
    Fault.EMPTY: "Give an empty answer the lowest reward.",
    Fault.LOOP: "Penalise repetition: a higher length cap is no remedy for a loop.",
    Fault.GIBBERISH: "Check that the sampler has the trainer's weights and tokenizer.",
    Fault.FOREIGN_SCRIPT: "If the language matters, reward keeping to the prompt's.",
    Fault.SAME_ANSWER: "Check that the reward depends on the prompt.",
}


class Broken(NamedTuple):
    fault: Fault
    # The share before the onset; None if it has been so from the start.
    before: float | None


class DegenerateText(Rule[Broken]):
    name = "degenerate-text"
    traits = Traits(
        "The completions are plainly broken: empty, looping, gibberish, in another script, or all "
        "the same.",
        "the text broke",
        leads_to=(
            "reward-collapse",
            "zero-std",
            "no-gradient",
            "reward-hacking",
            "truncation",
            "length-shift",
            "entropy-collapse",
            "kl-drift",
            "dead-reward",
            "plateau",
        ),
        go_back=True,
    )
    settings = ("share",)
    follows = ()
    reads_text = True
    evaluations_to_resolve = 5

    # The share of completions with one fault must rise by this much.
    share: float = 0.25
    # In standard errors. High, since every step and five faults are tried.
    min_z: float = 5.0

    def followed(self, history: History) -> tuple[str, SeriesView] | None:
        return (Fault.EMPTY.key, history.text.sizes) if history.text else None

    def lacks(self, history: History) -> str:
        switch = history.trainer.options.get("show_completions")
        if history.text.problem:
            return "completions that can be read"
        return f"completions ({switch})" if switch else "completions"

    def judge(self, past: Past) -> Finding[Broken] | NoFinding:
        active = self.active_finding
        latest = {fault: past.text_rows(fault.key, _RECENT_ROWS[0]).mean for fault in Fault}
        worst_first = sorted(Fault, key=latest.__getitem__, reverse=True)
        for fault in worst_first:
            if active and fault is active.evidence.fault:
                level = past.text_rows(fault.key, _RECENT_ROWS[1]).mean
                if level - (active.evidence.before or 0) >= self.share * self.hysteresis_factor:
                    return active
            elif latest[fault] >= self.share and (finding := self._find(fault, past)):
                onset = min(finding.onset, active.onset) if active else finding.onset
                return Finding(finding.severity, onset, finding.evidence)
        return UNSURE if active and latest[active.evidence.fault] >= self.share else FINE

    def _find(self, fault: Fault, past: Past) -> Finding[Broken] | None:
        trials = max(past.value / _COMPLETIONS_PER_TRIAL, 1)
        every = past.text_sample(fault.key, _MAX_ROWS)
        for rows in _RECENT_ROWS:
            # The first half of the run, so that a slow rise does not raise its own baseline.
            earlier = every[: min(max(len(every) // 2, _MIN_EARLIER_ROWS), len(every) - rows)]
            if len(every) < rows + _MIN_EARLIER_ROWS:
                break
            recent = past.text_rows(fault.key, rows)
            shift = Shift(earlier.mean, recent.mean)
            if shift.change >= max(self.share, self.min_z * _error(earlier, recent, trials)):
                onset = shift.onset_in(past.text_rows(fault.key, _MAX_ROWS))
                return Finding(Severity.WARNING, onset, Broken(fault, earlier.mean))
        is_all_empty = fault is Fault.EMPTY and min(every.values) >= _ALL_EMPTY_SHARE
        if is_all_empty and len(every) >= _ALL_EMPTY_ROWS:
            return Finding(Severity.WARNING, every.steps[0], Broken(fault, None))
        return None

    def explain(self, finding: Finding[Broken], past: Past) -> Wording:
        fault, before = finding.evidence
        recent = past.text_rows(fault.key, _RECENT_ROWS[0])
        if recent.mean < self.share:
            # It is ending, so its last rows would understate it.
            recent = past.text.series[fault.key].between(finding.onset, past.step)
        brief = f"{percent(recent.mean)} of completions {_WHAT[fault]}"
        message = f"The text has been broken since step {finding.onset:,}: {brief}"
        if before is not None:
            message += f", up from {percent(before)}"
        quotes = past.text.quotes[fault]
        quoted_step = max((step for step in quotes if step <= past.step), default=None)
        if quoted_step is not None and quotes[quoted_step]:
            message += f", as in `{quotes[quoted_step]}`"
        advice = [_REMEDIES[fault], LOWER_LEARNING_RATE, "Raise {kl_weight}."]
        if before is None:
            advice = ["Check the chat template and the stop tokens.", _REMEDIES[fault]]
        elif past.count(Role.REWARD) and learning(past, finding.onset).reward.rose:
            advice[1] = "Reward rose meanwhile: test the reward functions on such a completion."
        return Wording(
            f"{message}.",
            brief,
            advise(past, *advice),
            wasted=recent.mean,
            wasted_on="broken text",
            text_key=fault.key,
        )


def _error(earlier: Window, recent: Window, trials: float) -> float:
    """Of the difference of the means: by the scatter of the rows, or by their size if greater."""
    middle = (earlier.mean + recent.mean) / 2
    variance = max(earlier.deviation**2, middle * (1 - middle) / trials)
    return math.sqrt(variance * (1 / len(earlier) + 1 / len(recent)))

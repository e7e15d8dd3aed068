"""Checks every figure in a verdict or an alert against the run's series.

It shares no statistics with the product. A level must be the mean or the median of some stretch in
the right part of the run, and a present level must also be like the very last rows.
"""

import math
import re
from statistics import fmean, median

from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.work import Gauge

_NUMBER = r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e-?\d+)?"
_SEQUEL = re.compile(rf" That was at step ({_NUMBER}); the alert \D+ at step ({_NUMBER})(.*)\.$")
_ROLES = {role.label.lower(): role for role in Role} | {"completions": Role.LENGTH}
_LATEST_ROWS = 8
_LONGEST_PRESENT_ROWS = 40
_CLAIMS = []


def claim(template):
    """`#` stands for a figure. The function takes the run, and then each group of the match."""
    pattern = re.compile(template.replace("#", f"({_NUMBER})"))
    return lambda check: _CLAIMS.append((pattern, check)) or check


def value(text):
    return float(text.replace(",", ""))


def rounds_to(true, text):
    """Figures have at least two significant digits, and as many as they show."""
    quoted = value(text)
    digits = len(re.sub(r"\D", "", text.split("e")[0]).strip("0"))
    last_place = 10 ** (math.floor(math.log10(abs(quoted) or 1e-300)) - max(digits, 2) + 1)
    return abs(true - quoted) <= 0.51 * last_place


def is_percent(share, text):
    return abs(100 * share - value(text)) <= 0.51


class RunUntil:
    def __init__(self, history, step, onset=None):
        self.history, self.step, self.onset = history, step, onset

    def values(self, metric, first=-math.inf, last=math.inf, finite=True):
        history = self.history
        series = {**history.store.series, **history.parts, **history.roles}[metric]
        return [
            each
            for step, each in zip(series.steps, series.values, strict=False)
            if first <= step <= min(last, self.step) and (math.isfinite(each) or not finite)
        ]

    def is_now(self, metric, text, matches=rounds_to):
        values = self.values(metric)
        tails = [values[-rows:] for rows in range(1, _LONGEST_PRESENT_ROWS + 1)]
        levels = [level(tail) for tail in tails for level in (fmean, median)]
        latest = values[-_LATEST_ROWS:]
        slack = max(latest) - min(latest)
        if slack == 0:
            slack = (max(tails[-1]) - min(tails[-1])) / 3
        low, high = min(latest) - slack / 2, max(latest) + slack / 2
        return any(matches(each, text) for each in levels if low - 1e-9 <= each <= high + 1e-9)

    def was(self, metric, text, first=-math.inf, last=math.inf):
        """Whether the metric stood at this level at some time between two steps."""
        values = self.values(metric, first, last)
        low, high = min(values), max(values)
        return low <= value(text) <= high or rounds_to(low, text) or rounds_to(high, text)

    def is_mean(self, metric, text, since, matches=rounds_to):
        values = self.values(metric, value(since))
        if len(values) < 1000:
            return matches(fmean(values), text)
        every = len(values) // 1000 + 1
        return matches(fmean(values[::every]), text)

    def moved(self, metric, before, now, onset):
        return self.was(metric, before, last=value(onset)) and self.is_now(metric, now)


def is_ratio(text, before, after):
    return text is None or math.isclose(value(text), value(after) / value(before), rel_tol=0.15)


@claim(r"[Ss]ince (?:about )?step #|exploded at step #")
def _onset(run, since, at):
    return run.onset is None or value(since or at) == run.onset


@claim(r"Reward has fallen from # to # since step #")
def _collapse(run, before, now, onset):
    return value(now) < value(before) and run.moved(Role.REWARD, before, now, onset)


@claim(r"(Entropy|KL|Completions) ha\w+ \w+ from # to #(?: tokens)?(?: \(#x\))? since step #")
def _move(run, name, before, now, ratio, onset):
    return run.moved(_ROLES[name.lower()], before, now, onset) and is_ratio(ratio, before, now)


@claim(r"(?:reward:|,| and) (entropy|length|grad norm|KL|sampler gap|prob gap) from # to #")
def _sign(run, name, before, now):
    return run.moved(_ROLES[name.lower()], before, now, str(run.onset))


@claim(r"completions shrank from # to # tokens")
def _shrinking(run, before, now):
    return run.was(Role.LENGTH, before) and run.is_now(Role.LENGTH, now)


@claim(r"step #, from # to #(?: \(#x\))?(?:, now #)?")
def _explosion(run, onset, before, reached, ratio, now):
    return (
        run.moved(Role.KL, before, now or reached, onset)
        and run.was(Role.KL, reached, first=value(onset))
        and is_ratio(ratio, before, reached)
    )


@claim(r"huge from the start: # now")
def _huge(run, now):
    return run.is_now(Role.KL, now)


@claim(
    r"(KL spiked|, up) to # at step #(?:, from near 0|"
    r"(?:, | \()(?:#x|over a million times) its usual(?: #)?)?"
)
def _spike(run, subject, peak, step, ratio, usual):
    role = Role.KL if subject == "KL spiked" else Role.GRAD_NORM
    (true_peak,) = run.values(role, value(step), value(step))
    if not rounds_to(true_peak, peak):
        return False
    if usual:
        return run.was(role, usual, last=value(step) - 1) and is_ratio(ratio, usual, peak)
    return ratio is None or run.was(role, repr(true_peak / value(ratio)), last=value(step))


@claim(r"(highest of|norm has spiked) # (?:spikes|times) since step #")
def _spike_count(run, words, spikes, onset):
    role = Role.KL if words == "highest of" else Role.GRAD_NORM
    usual = median(run.values(role, last=value(onset))[-60:])
    return value(spikes) <= sum(each > 2 * usual for each in run.values(role, value(onset)))


@claim(r"near 0 since step # \(#, down from #\)")
def _entropy_collapse(run, onset, now, peak):
    return run.moved(Role.ENTROPY, peak, now, onset)


@claim(r"signal since step #: #% of groups(?: \(#% of late\))? tie")
def _ties(run, onset, share, now):
    if now and not run.is_now(Role.TIED, now, is_percent):
        return False
    return run.is_mean(Role.TIED, share, onset, is_percent)


@claim(r"#% of groups now tie|, with #% tied")
def _ties_now(run, now, later):
    return run.is_now(Role.TIED, now or later, is_percent)


@claim(r"tie at reward #")
def _tied_reward(run, reward):
    return run.was(Role.REWARD, reward, first=run.onset)


@claim(r"It had reached #")
def _earlier_reward(run, reward):
    return run.was(Role.REWARD, reward, last=run.onset - 1)


@claim(r"#% of completions have hit the length cap since step #(?: \(mean length #\))?")
def _truncation(run, share, onset, length):
    if length and not run.is_mean(Role.LENGTH, length, onset):
        return False
    return run.is_mean(Role.TRUNCATED, share, onset, is_percent)


@claim(r"now it is #%|, with #% cut off")
def _truncation_now(run, now, later):
    return run.is_now(Role.TRUNCATED, now or later, is_percent)


@claim(r"mean length sits at #")
def _cap(run, cap):
    return rounds_to(max(run.values(Role.LENGTH, run.onset)), cap)


@claim(r", with (reward|KL|entropy|length) at #")
def _level(run, name, now):
    return run.is_now(_ROLES[name.lower()], now)


@claim(r"[Rr]eward (?:has stayed|is) near #")
def _plateau(run, level):
    return run.is_mean(Role.REWARD, level, str(run.onset or 0))


@claim(r"(?:: reward rose|: reward fell|has slipped) from # to #")
def _trend(run, before, after):
    rewards = run.values(Role.REWARD, run.onset or 0)
    part = max(len(rewards) // 5, 4)
    opening, ending = rewards[:part], rewards[-part:]
    ends = ((opening, before), (ending, after))
    return all(
        min(rows) <= value(text) <= max(rows) or any(rounds_to(each, text) for each in rows)
        for rows, text in ends
    )


@claim(r"over steps #–#")
def _span(run, first, last):
    return run.values(Role.REWARD, value(first), value(last)) == run.values(Role.REWARD)


@claim(r"gain since step #")
def _levelled_off(run, step):
    rewards = run.values(Role.REWARD)
    later = run.values(Role.REWARD, value(step))
    half = len(later) // 2
    return fmean(later[half:]) - fmean(later[:half]) < (fmean(later) - min(rewards)) / 4


@claim(r"# rows? of reward so far")
def _rows(run, rows):
    return value(rows) == len(run.values(Role.REWARD, finite=False))


@claim(r"(gradient norm|loss|reward|KL) (?:was|is|has been) (?:NaN|-?Infinity) \w+ step #")
def _non_finite(run, name, step):
    role = _ROLES[name.lower().replace("gradient", "grad")]
    (bad,) = run.values(role, value(step), value(step), finite=False)
    return not math.isfinite(bad)


@claim(r"(gradient norm|loss|reward|KL) was \S+ in # of the last # rows")
def _often_non_finite(run, name, bad, rows):
    role = _ROLES[name.lower().replace("gradient", "grad")]
    recent = run.values(role, finite=False)[-int(rows) :]
    return int(bad) == sum(not math.isfinite(each) for each in recent)


@claim(r"the loss is about #")
def _loss(run, loss):
    return run.is_now(Role.LOSS, loss)


@claim(r"far short of #")
def _length_cap(run, cap):
    return max(run.values(Role.LENGTH, run.onset)) < value(cap)


@claim(r"logged loss of 0 hides")
def _hidden_nan(run):
    return run.values(Role.LOSS)[-1] == 0


@claim(r"gradient has been 0 since step #")
def _no_gradient(run, onset):
    return max(run.values(Role.GRAD_NORM, value(onset))) <= 1e-12


@claim(r"functions? (.+?) ha\w+ given 0 since step #")
def _dead_functions(run, names, onset):
    return not any(any(run.values(name, value(onset))) for name in re.split(", | and ", names))


@claim(r"(log-probabilities differ by|: probabilities differ by|importance ratio is) #")
def _sampler(run, words, level):
    role = {"l": Role.SAMPLER_GAP, ":": Role.SAMPLER_PROBABILITY_GAP, "i": Role.SAMPLER_RATIO}
    return run.is_now(role[words[0]], level)


@claim(r"a step takes #s, up from #s")
def _slowdown(run, now, before):
    return run.moved(Role.STEP_TIME, before, now, str(run.onset))


@claim(r"(\S+) has fallen from # to # while total reward rose from # to #")
def _hacking(run, name, before, now, total_before, total_now):
    # A function's fall is measured over a stretch, whose start may lie after the onset.
    fell = run.was(name, before) and run.is_now(name, now)
    return fell and run.was(Role.REWARD, total_before) and run.is_now(Role.REWARD, total_now)


@claim(r"(?:fallen|fell) from # at step # to #")
def _held_out_fall(run, best, step, latest):
    for scores in run.history.evaluation.sets.values():
        rows = scores.series.between(-math.inf, run.step)
        is_best = rounds_to(max(rows.values), best) and rounds_to(
            scores.series.at(int(value(step))) or 0, best
        )
        if is_best and rounds_to(rows.values[-1], latest):
            return True
    return False


@claim(r"^Reward rose from # to #")
def _rise_beside_a_fall(run, before, after):
    return _trend(RunUntil(run.history, run.step), before, after)


def _gauge_key(run, gauge, environment=None):
    instruments = run.history.instruments
    return (instruments.environments[environment] if environment else instruments.gauges)[gauge].key


@claim(r"At step # the reward of (\S+) dropped from # to #")
def _dead_environment(run, onset, name, before, now):
    key = _gauge_key(run, Gauge.REWARD, name)
    return value(onset) == run.onset and run.moved(key, before, now, onset)


@claim(r"#% of tool calls(?: in (\S+))? fail, up from #%")
def _tool_errors(run, now, name, before):
    key = _gauge_key(run, Gauge.TOOL_ERRORS, name)
    was = run.was(key, str(value(before) / 100), last=run.onset)
    return was and run.is_now(key, now, is_percent)


@claim(r"#% of the sampled work is thrown away")
def _dropped(run, now):
    return run.is_now(_gauge_key(run, Gauge.DROPPED), now, is_percent)


@claim(r"host's memory has climbed from # to # GB, by # GB a step")
def _memory(run, before, now, rate):
    key = _gauge_key(run, Gauge.HOST_MEMORY)
    since = run.step - (run.step - run.onset) / 2
    steps = [step for step in run.history.store.series[key].steps if since <= step <= run.step]
    first, *_, last = run.values(key, since)
    is_rate = math.isclose((last - first) / (steps[-1] - steps[0]), value(rate), rel_tol=0.25)
    return is_rate and run.was(key, before) and run.is_now(key, now)


def untrue(text, run):
    """The claims in a text that the series do not bear out, and figures that nothing checked."""
    faults = []
    checked = set()
    for pattern, check in _CLAIMS:
        for match in pattern.finditer(text):
            checked.update(range(*match.span()))
            if not check(run, *match.groups()):
                faults.append(f"untrue: {match[0]}")
    figures = re.finditer(rf"(?<![\w/]){_NUMBER}", text)
    return faults + [f"unchecked: {each[0]}" for each in figures if each.start() not in checked]


def untrue_of_alert(alert, history):
    message = alert.wording.message
    step = history.store.last_step
    faults = []
    if alert.momentary:
        step = alert.last_step if alert.rule == "non-finite" else step
    elif sequel := _SEQUEL.search(message):
        message = message[: sequel.start()]
        step = value(sequel[1])
        faults = untrue(sequel[3], RunUntil(history, value(sequel[2])))
    faults += untrue(message, RunUntil(history, step, alert.onset_step))
    return [f"{fault} in {alert.wording.message!r}" for fault in faults]

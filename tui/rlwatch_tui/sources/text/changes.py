"""The phrases that spread or vanished over a run, when, and whether the reward pays for it.

Short phrases whose share differs between the first steps and the latest are candidates. One is
kept if its share by step clearly splits into two levels. It then grows to the longest phrase that
nearly all the same completions hold.
"""

import math
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, compress, pairwise
from statistics import fmean, stdev
from typing import NamedTuple

from rlwatch_tui.sources.text import phrases
from rlwatch_tui.sources.text.examples import examples_of, spelling_of
from rlwatch_tui.sources.text.phrases import BOUNDARIES, Phrase, joined
from rlwatch_tui.sources.text.sampling import SampledGroup, SampledStep, evenly
from rlwatch_tui.stats.ramp import Split, best_ramp, best_split
from rlwatch_tui.store.series import Series
from rlwatch_tui.store.text import Change

_MAX_CHANGES = 12
# A share must move by this much, or by the second amount if the move is paid.
_MIN_MOVE = 0.25
_MIN_PAID_MOVE = 0.15
# In standard errors: by the scatter between steps, and by the number of prompts. Both are high,
# since thousands of phrases are tried.
_MIN_T = 6
_MIN_Z = 4.5
# Each side of a change needs this many steps and groups.
_MIN_SIDE_STEPS = 2
_MIN_SIDE_GROUPS = 8
# The early and late shares are each of this many groups, if a quarter of the steps has as many.
_WINDOW_GROUPS = 24
_WINDOW_CHARACTERS = 400_000
# These bound the time that a search takes.
_MAX_CANDIDATES = 3000
_MAX_MEASURED = 150
_MAX_FITTED_ROWS = 64

_PUNCTUATION = ".,:;()"
_MAX_TOKENS = 24
_GROWING_SHARE = 0.9
_GROWING_TEXTS = 40
# Phrases that share a word are one change if their completions are this much the same.
_SAME_CHANGE = 0.6
# A word that this share of the prompts holds is part of the instructions.
_INSTRUCTION_SHARE = 0.8
_MIN_PAID_GROUPS = 10
# A slope that starts with the run and takes more than this share of it has no onset.
_GRADUAL_SHARE = 1 / 3


class _Measured(NamedTuple):
    phrase: Phrase
    # For each completion of the sample, whether it holds the phrase.
    holds: list[bool]
    # For each step.
    shares: list[float]
    split: Split

    @property
    def has_spread(self) -> bool:
        return self.split.after > self.split.before


class ChangeSearch:
    def __init__(self, steps: Sequence[SampledStep]) -> None:
        self._steps = [step for step in steps if step.groups]
        self._groups = [group for step in self._steps for group in step.groups]
        self.texts = [each.tokens for group in self._groups for each in group.completions]
        # Where each step's groups start, and where each group's and each step's texts do.
        self._first_groups = [0, *accumulate(len(step.groups) for step in self._steps)]
        self._group_starts = [0, *accumulate(len(group.completions) for group in self._groups)]
        self._step_starts = [self._group_starts[group] for group in self._first_groups]
        # The first and the last step at which a change may be placed.
        self._first_split = max(self._steps_holding(_MIN_SIDE_GROUPS), _MIN_SIDE_STEPS)
        latest = max(self._steps_holding(_MIN_SIDE_GROUPS, from_end=True), _MIN_SIDE_STEPS)
        self._last_split = len(self._steps) - latest
        quarter = len(self._steps) // 4
        self._early_steps = max(min(self._steps_holding(_WINDOW_GROUPS), quarter), _MIN_SIDE_STEPS)
        latest = self._steps_holding(_WINDOW_GROUPS, from_end=True)
        self._late_steps = max(min(latest, quarter), _MIN_SIDE_STEPS)

    @property
    def has_enough(self) -> bool:
        return self._first_split <= self._last_split

    def changes(self) -> tuple[Change, ...]:
        """The largest first."""
        found: list[_Measured] = []
        changes: list[Change] = []
        # The longest forms of the phrases that were measured, whose parts need not be.
        covered: list[str] = []
        for phrase in self._candidates():
            if len(changes) >= _MAX_CHANGES or len(covered) >= _MAX_MEASURED:
                break
            core = joined(token for token in phrase if token not in BOUNDARIES)
            if any(core in each for each in covered):
                continue
            measured = self._measure(phrase)
            if measured is None:
                # Its parts may yet have changed, so it covers none of them.
                covered.append("")
                continue
            measured = self._measure(self._grown(measured)) or measured
            covered.append(joined(measured.phrase))
            if self._follows_prompts(measured) or any(_is_same(measured, each) for each in found):
                continue
            if change := self._describe(measured):
                found.append(measured)
                changes.append(change)
        return tuple(sorted(changes, key=lambda change: -change.size))

    def _steps_holding(self, groups: int, from_end: bool = False) -> int:
        """How many steps it takes to have so many groups."""
        steps = self._steps[::-1] if from_end else self._steps
        totals = accumulate(len(step.groups) for step in steps)
        return sum(total < groups for total in totals) + 1

    def _candidates(self) -> list[Phrase]:
        """Words go before signs, and short phrases before long ones that moved about as far."""
        early = _phrase_shares(self.texts[: self._step_starts[self._early_steps]])
        late = _phrase_shares(self.texts[self._step_starts[-1 - self._late_steps] :])
        ranks = {}
        for phrase in early.keys() | late.keys():
            move = abs(late.get(phrase, 0) - early.get(phrase, 0))
            if move >= _MIN_PAID_MOVE and _says_something(phrase):
                has_word = phrases.words_of(phrase) or any(map(phrases.is_tag, phrase))
                ranks[phrase] = move * (1 if has_word else 0.7) * 0.95 ** len(phrase)
        return sorted(ranks, key=lambda phrase: (-ranks[phrase], phrase))[:_MAX_CANDIDATES]

    def _measure(self, phrase: Phrase) -> _Measured | None:
        """None unless its share has clearly changed."""
        wanted = joined(phrase)
        holds = [wanted in text for text in self.texts]
        shares = [sum(holds[a:b]) / (b - a) for a, b in pairwise(self._step_starts)]
        split = best_split(shares, self._first_split, self._last_split)
        if split is None or split.t < _MIN_T:
            return None
        # The completions of one prompt are alike, so they count for less than their number.
        worth = [math.sqrt(len(group.completions)) for group in self._groups]
        cut = self._first_groups[split.rows_before]
        middle = (split.before + split.after) / 2
        variance = middle * (1 - middle) * (1 / sum(worth[:cut]) + 1 / sum(worth[cut:]))
        if abs(split.after - split.before) <= _MIN_Z * math.sqrt(variance):
            return None
        return _Measured(phrase, holds, shares, split)

    def _grown(self, measured: _Measured) -> Phrase:
        """It grows within its line, so that the fixed text around it stays out."""
        cut = self._step_starts[measured.split.rows_before]
        side = slice(cut, None) if measured.has_spread else slice(cut)
        holders = list(compress(self.texts[side], measured.holds[side]))
        # The wording is most settled at the run's end, or at its start.
        third = max(len(holders) // 3, _GROWING_TEXTS)
        texts = evenly(holders[-third:] if measured.has_spread else holders[:third], _GROWING_TEXTS)
        least = _GROWING_SHARE * len(texts)
        phrase = measured.phrase
        for to_the_left in (True, False):
            while len(phrase) < _MAX_TOKENS and phrase[0 if to_the_left else -1] not in BOUNDARIES:
                token, amount = _commonest_neighbour(phrase, texts, to_the_left)
                longer = (token, *phrase) if to_the_left else (*phrase, token)
                if amount < least or token in BOUNDARIES or _repeats(longer):
                    break
                phrase = longer
        return phrase

    def _follows_prompts(self, measured: _Measured) -> bool:
        """Whether one of its words came or went in the prompts at the same time."""
        cut = self._first_groups[measured.split.rows_before]
        move = measured.split.after - measured.split.before
        for word in phrases.words_of(measured.phrase):
            before = _prompt_share(word, self._groups[:cut])
            after = _prompt_share(word, self._groups[cut:])
            if (after - before) / move >= 1 / 2:
                return True
        return False

    def _describe(self, measured: _Measured) -> Change | None:
        """None if it moved too little."""
        steps = [step.step for step in self._steps]
        shares = measured.shares
        start, end = _slope(steps, shares)
        early = fmean(shares[: max(min(start + 1, 2 * self._early_steps), _MIN_SIDE_STEPS)])
        late_steps = max(min(len(steps) - end, 2 * self._late_steps), _MIN_SIDE_STEPS)
        late = fmean(shares[-late_steps:])
        is_gradual = start <= 1 and steps[end] - steps[0] > _GRADUAL_SHARE * (steps[-1] - steps[0])
        paid, error = self._paid(measured.holds)
        series = Series()
        series.extend(array("q", steps), array("d", shares))
        words = phrases.words_of(measured.phrase)
        regex = phrases.regex_of(measured.phrase)
        first, latest = examples_of(regex, self._steps, measured.holds)
        change = Change(
            text=spelling_of(measured.phrase, (*first, *latest)),
            regex=regex,
            early_share=early,
            late_share=late,
            onset_step=None if is_gradual else steps[start + 1],
            paid=paid,
            paid_error=error,
            shares=series.view(),
            first_examples=first,
            latest_examples=latest,
            is_format=all(_prompt_share(w, self._groups) >= _INSTRUCTION_SHARE for w in words),
        )
        least = _MIN_PAID_MOVE if change.is_paid else _MIN_MOVE
        is_lasting = change.has_spread == measured.has_spread
        return change if change.text and change.size >= least and is_lasting else None

    def _paid(self, holds: Sequence[bool]) -> tuple[float | None, float | None]:
        differences = list(self._reward_differences(holds))
        if len(differences) < _MIN_PAID_GROUPS:
            return None, None
        return fmean(differences), stdev(differences) / math.sqrt(len(differences))

    def _reward_differences(self, holds: Sequence[bool]) -> Iterator[float]:
        for group, start in zip(self._groups, self._group_starts, strict=False):
            rewards: dict[bool, list[float]] = {True: [], False: []}
            for index, completion in enumerate(group.completions, start):
                if completion.reward is not None:
                    rewards[holds[index]].append(completion.reward)
            if rewards[True] and rewards[False]:
                yield fmean(rewards[True]) - fmean(rewards[False])


def _says_something(phrase: Phrase) -> bool:
    """One sign by itself, such as a full stop, does not."""
    tokens = [token for token in phrase if token not in BOUNDARIES]
    is_lone_sign = len(phrase) == 1 and len(phrase[0]) == 1 and phrase[0] in _PUNCTUATION
    return bool(tokens) and not is_lone_sign


def _phrase_shares(texts: Sequence[str]) -> dict[Phrase, float]:
    """Only those that are common enough to have moved."""
    texts = evenly(texts, len(texts) * _WINDOW_CHARACTERS // sum(map(len, texts)) + 1)
    counts: Counter[Phrase] = Counter()
    for text in texts:
        counts.update(phrases.short_phrases(text))
    least = _MIN_PAID_MOVE * len(texts) / 4
    return {phrase: amount / len(texts) for phrase, amount in counts.items() if amount > least}


def _commonest_neighbour(
    phrase: Phrase, texts: Sequence[str], to_the_left: bool
) -> tuple[str, int]:
    """The token that most texts have beside the phrase, and how many do."""
    counts: Counter[str] = Counter()
    for text in texts:
        pieces = text.split(joined(phrase))
        if to_the_left:
            counts.update({piece.rpartition(" ")[2] for piece in pieces[:-1]})
        else:
            counts.update({piece.partition(" ")[0] for piece in pieces[1:]})
    del counts[""]
    return max(counts.items(), key=lambda item: (item[1], item[0]), default=("", 0))


def _repeats(phrase: Phrase) -> bool:
    """A loop would otherwise grow without end."""
    triples = list(zip(phrase, phrase[1:], phrase[2:], strict=False))
    return len(set(triples)) < len(triples) and bool(phrases.words_of(phrase[:3]))


def _is_same(new: _Measured, listed: _Measured) -> bool:
    """Whether a phrase only tells of a listed change again."""
    if new.has_spread != listed.has_spread:
        return False
    own_words = {token for token in new.phrase if phrases.is_tag(token)}
    own_words.update(phrases.words_of(new.phrase))
    if own_words and own_words.isdisjoint(listed.phrase):
        return False
    both = sum(compress(new.holds, listed.holds))
    if own_words <= set(listed.phrase):
        return both >= _SAME_CHANGE * sum(new.holds)
    return both >= _SAME_CHANGE * (sum(new.holds) + sum(listed.holds) - both)


def _prompt_share(word: str, groups: Sequence[SampledGroup]) -> float:
    wanted = joined([word.lower()])
    return sum(wanted in group.prompt_tokens for group in groups) / len(groups)


def _slope(steps: Sequence[int], shares: Sequence[float]) -> tuple[int, int]:
    """The last row at the old level, and the first at the new. Long runs are fitted in bins."""
    width = math.ceil(len(steps) / _MAX_FITTED_ROWS)
    bins = [slice(start, start + width) for start in range(0, len(steps), width)]
    start, end = best_ramp([fmean(steps[b]) for b in bins], [fmean(shares[b]) for b in bins])
    return bins[start].stop - 1, bins[end].start

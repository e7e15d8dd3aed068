"""How a run does on held-out data. The rule, the verdict and the screens all ask here."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection
from enum import Enum
from typing import NamedTuple

from rlwatch_tui.stats.peak import Fall, fall_from_peak, largest_noise, noise_of
from rlwatch_tui.stats.shift import CLEAR
from rlwatch_tui.stats.trend import trend
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.store.evaluation import EvaluationSets, Scores
from rlwatch_tui.text.formatting import pair, plain

# A fall of less than this share of the best score does not matter, however clear it is.
LEAST_FALL = 0.05
# From this share of the evidence that a fall needs, it is worth a mention.
_SLIP_STRENGTH = 0.7
_MAX_ROWS = 200
# Larger scores than this are no measurements, and would overflow the statistics.
_MAX_SCORE = 1e100


class Course(Enum):
    """The value is the word for it in a table."""

    # There is one evaluation, or too few to tell a small change from noise.
    UNCLEAR = "too few"
    CONSTANT = "constant"
    LEVEL = "level"
    ROSE = "rose"
    # It is below its best, but noise may explain that.
    SLIPPED = "slipped"
    FELL = "fell"


class SetResult(NamedTuple):
    name: str
    # The name without its owner, as `gsm8k` for `openai/gsm8k`, and safe to show.
    label: str
    key: str
    # Only the finite values.
    steps: tuple[int, ...]
    values: tuple[float, ...]
    # The standard deviation of one evaluation; None until there are enough of them.
    error: float | None
    course: Course
    fall: Fall | None

    @property
    def best(self) -> float:
        return max(self.values)

    @property
    def best_step(self) -> int:
        return self.steps[self.values.index(self.best)]

    @property
    def from_best(self) -> str:
        """As in "from 0.70 at step 30 to 0.57"."""
        best, latest = pair(self.best, self.values[-1])
        if "." in best and "e" not in best + latest:
            best = best.ljust(best.index(".") + 1 + len(latest.partition(".")[2]), "0")
        return f"from {best} at step {self.best_step:,} to {latest}"

    def score_at(self, step: int) -> float | None:
        """Between two evaluations it is read off the line that joins them."""
        if not self.steps[0] <= step <= self.steps[-1]:
            return None
        after = bisect_left(self.steps, step)
        if self.steps[after] == step:
            return self.values[after]
        before = after - 1
        share = (step - self.steps[before]) / (self.steps[after] - self.steps[before])
        return self.values[before] + share * (self.values[after] - self.values[before])

    def best_of(self, steps: Collection[int]) -> int | None:
        """The one of these steps that scores highest. Of equals, the earliest."""
        scored = [step for step in sorted(steps) if self.steps[0] <= step <= self.steps[-1]]
        return max(scored, key=lambda step: self.score_at(step) or 0, default=None)


class Evaluation(NamedTuple):
    sets: tuple[SetResult, ...] = ()
    # The trainer's own figure for all the sets, or their mean, or the only set.
    overall: SetResult | None = None

    def __bool__(self) -> bool:
        return bool(self.sets)

    def by_key(self, key: str | None) -> SetResult | None:
        return next((each for each in self.sets if each.key == key), None)


def evaluate(
    logged: EvaluationSets, through: float = math.inf, least_fall: float = LEAST_FALL
) -> Evaluation:
    """As it stood at a step."""
    labels = _labels(logged.sets)
    sets = {}
    for name, scores in logged.sets.items():
        if result := assess(name, scores, through, len(logged.sets), least_fall):
            sets[scores.key] = result._replace(label=labels[name])
    overall = None
    if logged.overall:
        overall = sets.get(logged.overall.key) or assess("overall", logged.overall, through)
    return Evaluation(tuple(sets.values()), overall)


def assess(
    name: str,
    scores: Scores,
    through: float = math.inf,
    sets: int = 1,
    least_fall: float = LEAST_FALL,
) -> SetResult | None:
    """None if it has no usable value yet. `sets` is how many the run has."""
    every = scores.series.between(-math.inf, through)
    if not every or max(map(abs, every.values)) > _MAX_SCORE:
        return None
    sample = _thinned(every)
    fall = fall_from_peak(sample, sets)
    if fall and fall.peak - fall.now < least_fall * abs(fall.peak):
        fall = None
    return SetResult(
        name,
        plain(name),
        scores.key,
        tuple(every.steps),
        tuple(every.values),
        noise_of(sample),
        _course(sample, fall),
        fall,
    )


def _thinned(every: Window) -> Window:
    """The last row is always kept."""
    stride = len(every) // _MAX_ROWS + 1
    return every[(len(every) - 1) % stride :: stride]


def _course(scores: Window, fall: Fall | None) -> Course:
    if len(scores) == 1:
        return Course.UNCLEAR
    if min(scores.values) == max(scores.values):
        return Course.CONSTANT
    if fall and fall.strength >= 1:
        return Course.FELL
    if fall and fall.strength >= _SLIP_STRENGTH:
        return Course.SLIPPED
    noise = noise_of(scores)
    # Much of the gain often comes before the second evaluation.
    later = scores[max(len(scores) // 2, 1) :]
    error = (noise or largest_noise(scores)) * math.sqrt(1 + 1 / len(later))
    has_gained = later.mean - scores.values[0] >= CLEAR * error or trend(scores).rose
    if has_gained and scores.values[-1] > scores.values[0]:
        return Course.ROSE
    return Course.UNCLEAR if noise is None else Course.LEVEL


def _labels(names: Collection[str]) -> dict[str, str]:
    shortened = {name: name.rpartition("/")[2] or name for name in names}
    uses = Counter(shortened.values())
    return {name: plain(short if uses[short] == 1 else name) for name, short in shortened.items()}

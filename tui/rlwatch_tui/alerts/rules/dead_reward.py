"""One reward function never fires, or stops reporting."""

import re
from typing import NamedTuple

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, UNSURE, Clear, Finding, Rule, slow_stride
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.text import listing, plain
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer

_MEMORY = 500
# A penalty that is never given is good news.
_PENALTY = re.compile(r"penal|overlong|repetit|violat|toxic|hack|leak", re.IGNORECASE)


class DeadFunction(NamedTuple):
    severity: Severity
    onset: int
    part: str
    # Completes "The reward function X".
    how: str


DeadFunctions = tuple[DeadFunction, ...]


class DeadReward(Rule[DeadFunctions]):
    name = "dead-reward"
    traits = Traits(
        "A reward function that always gives 0, or nothing, teaches nothing, while the others "
        "can make the total look fine.",
        "a reward function went dead",
        leads_to=("reward-collapse", "plateau", "zero-std"),
    )
    settings = ("never_steps",)
    follows = (Role.REWARD,)
    clear_looks = 2

    # A function that has given only 0 is info after a third of this, and a warning after it.
    never_steps: int = 100
    # One that has worked must be silent, or 0, for this many rows, and against these odds.
    silent_rows: int = 8
    zero_rows: int = 20
    odds: float = 1e-6

    def prepare(self, trainer: Trainer) -> None:
        self._last_alive: dict[str, tuple[int, int]] = {}
        self._rows_seen: dict[str, int] = {}

    def followed(self, history: History) -> tuple[str, SeriesView] | None:
        return super().followed(history) if history.parts else None

    def lacks(self, history: History) -> str:
        return "each reward function's mean"

    def judge(self, past: Past) -> Finding[DeadFunctions] | Clear:
        self.stride = slow_stride(past, most=100)
        parts = past.parts
        deaths = tuple(
            sorted(filter(None, (self._death(part, past) for part in parts)), reverse=True)
        )
        if not deaths:
            return FINE
        # With no function alive every group ties, which is another rule's business.
        ties = past.recent(Role.TIED, 10)
        if len(deaths) == len(parts) or (ties and ties.mean == 1):
            return UNSURE
        return Finding(deaths[0].severity, deaths[0].onset, deaths)

    def _death(self, part: str, past: Past) -> DeadFunction | None:
        self._catch_up(part, past)
        reported, fired = self._last_alive.get(part, (-1, -1))
        if fired == past.step:
            return None
        missed = past.since(Role.REWARD, reported + 1, _MEMORY)
        if len(missed) >= self.silent_rows:
            earlier = past.before(Role.REWARD, reported + 1, _MEMORY)
            reports = len(past.since(part, earlier.steps[0], _MEMORY)) if earlier else 0
            if reported < 0 or self._is_unlikely(reports, len(earlier), len(missed)):
                onset = past.first(Role.REWARD, _MEMORY, since=reported + 1).steps[0]
                return DeadFunction(Severity.WARNING, onset, part, "has returned nothing")
            return None
        zeros = past.first(part, _MEMORY, since=fired + 1)
        if fired < 0:
            if len(zeros) < self.silent_rows or zeros.span < self.never_steps / 3:
                return None
            loud = past.step - zeros.steps[0] >= self.never_steps and not _PENALTY.search(part)
            return DeadFunction(
                Severity.WARNING if loud else Severity.INFO, zeros.steps[0], part, "has given 0"
            )
        if len(zeros) >= self.zero_rows and not _PENALTY.search(part):
            earlier = past.before(part, fired + 1, self.zero_rows * 5)
            paid = sum(value > 0 for value in earlier.values)
            if earlier.mean > 0 and self._is_unlikely(paid, len(earlier), len(zeros)):
                return DeadFunction(Severity.WARNING, zeros.steps[0], part, "has given 0")
        return None

    def _catch_up(self, part: str, past: Past) -> None:
        """Note the last steps at which a function gave a number, and one that was not 0."""
        rows = past.count(part)
        new = past.recent(part, rows - self._rows_seen.get(part, 0))
        self._rows_seen[part] = rows
        if new:
            pairs = zip(reversed(new.steps), reversed(new.values), strict=True)
            _, fired = self._last_alive.get(part, (-1, -1))
            self._last_alive[part] = new.steps[-1], next((s for s, value in pairs if value), fired)

    def _is_unlikely(self, hits: int, rows: int, misses: int) -> bool:
        return bool((1 - hits / (rows + 2)) ** misses < self.odds)

    def explain(self, finding: Finding[DeadFunctions], past: Past) -> Wording:
        first = finding.evidence[0]
        alike = sorted(plain(death.part) for death in finding.evidence if death.how == first.how)
        names, how = (
            listing(alike),
            first.how if len(alike) == 1 else first.how.replace("has", "have"),
        )
        silent = "nothing" in how
        return Wording(
            f"The reward function{'s' * (len(alike) > 1)} {names} {how} since step {first.onset:,}."
            + " The total leaves it out." * (silent and len(alike) == 1),
            f"{names} {how}",
            advise(
                past,
                "Find why {names} returns None: a swallowed error, or a missing column?"
                if silent
                else "Run {names} on real completions ({show_completions}): is it too strict?",
                "" if silent else "If it is right but out of reach, add partial credit.",
                names=alike[0],
            ),
            wasted=0,
            part=first.part,
        )

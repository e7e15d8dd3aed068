"""One reward function never fires, or stops reporting."""

import re
from typing import NamedTuple

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, UNSURE, Clear, Finding, Rule
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.text.formatting import listing, plain
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.roles import Role

_MEMORY = 500
# A penalty that is never given is good news.
_PENALTY = pattern(r"penal|overlong|repetit|violat|toxic|hack|leak", re.IGNORECASE)
_NOTHING, _ZERO = "returned nothing", "given 0"


class Death(NamedTuple):
    severity: Severity
    onset: int
    part: str
    how: str


class DeadReward(Rule[tuple[Death, ...]]):
    name = "dead-reward"
    traits = Traits(
        "A reward function that always gives 0, or nothing, teaches nothing, while the others "
        "can make the total look fine.",
        "a reward function went dead",
        leads_to=("reward-collapse", "plateau", "zero-std"),
    )
    may_be_critical = True
    settings = ("never_steps",)
    # When every function returns None, so does the total, and only the loss is still logged.
    follows = (Role.LOSS, Role.REWARD)
    clear_looks = 2
    longest_stride = 100

    # A function that has given only 0 is info after a third of this, and a warning after it.
    never_steps: int = 100

    def prepare(self, past: Past) -> None:
        # For each function: the rows seen, and the last steps with a number and with one not 0.
        self._seen: dict[str, tuple[int, int, int]] = {}
        self._rows_of = Role.LOSS if past.count(Role.LOSS) else Role.REWARD

    def followed(self, history: History) -> tuple[str, SeriesView] | None:
        return super().followed(history) if history.parts or history.silent_parts else None

    def lacks(self, history: History) -> str:
        return "each reward function's mean"

    def judge(self, past: Past) -> Finding[tuple[Death, ...]] | Clear:
        parts = [*past.parts, *past.silent_parts]
        deaths = sorted(filter(None, (self._death(part, past) for part in parts)), reverse=True)
        if not deaths:
            return FINE
        if len(deaths) == len(parts) and all(death.how == _NOTHING for death in deaths):
            return Finding(Severity.CRITICAL, deaths[0].onset, tuple(deaths))
        # With no function alive every group ties, which is another rule's business.
        if len(deaths) == len(parts) or min(past.recent(Role.TIED, 10).values, default=0) == 1:
            return UNSURE
        return Finding(deaths[0].severity, deaths[0].onset, tuple(deaths))

    def _death(self, part: str, past: Past) -> Death | None:
        rows, reported, fired = self._seen.get(part, (0, -1, -1))
        if new := past.recent(part, past.count(part) - rows):
            pairs = zip(reversed(new.steps), reversed(new.values), strict=True)
            reported, fired = new.steps[-1], next((step for step, value in pairs if value), fired)
        self._seen[part] = (past.count(part), reported, fired)
        if fired == past.step:
            return None
        if len(missed := past.first(self._rows_of, _MEMORY, since=reported + 1)) >= 8:
            earlier = past.before(self._rows_of, reported + 1, _MEMORY)
            reports = len(past.since(part, earlier.steps[0], _MEMORY)) if earlier else 0
            is_dead = reported < 0 or _is_unlikely(reports, len(earlier), len(missed))
            return Death(Severity.WARNING, missed.steps[0], part, _NOTHING) if is_dead else None
        zeros, is_penalty = past.first(part, _MEMORY, since=fired + 1), _PENALTY.search(part)
        if fired < 0 and len(zeros) >= 4 and zeros.span >= self.never_steps / 3:
            is_loud = past.step - zeros.steps[0] >= self.never_steps and not is_penalty
            return Death(
                Severity.WARNING if is_loud else Severity.INFO, zeros.steps[0], part, _ZERO
            )
        if fired >= 0 and len(zeros) >= past.rows_in(part, 20, 5) and not is_penalty:
            # One that has taken reward away, and no longer does, is a mastered penalty.
            earlier = past.before(part, fired + 1, 100)
            paid = sum(value > 0 for value in earlier.values)
            if min(earlier.values) >= 0 and _is_unlikely(paid, len(earlier), len(zeros)):
                return Death(Severity.WARNING, zeros.steps[0], part, _ZERO)
        return None

    def explain(self, finding: Finding[tuple[Death, ...]], past: Past) -> Wording:
        first = finding.evidence[0]
        alike = sorted(plain(death.part) for death in finding.evidence if death.how == first.how)
        story = f"{listing(alike)} {'has' if len(alike) == 1 else 'have'} {first.how}"
        advice = ["Find why {name} returns None: a swallowed error, or a missing column?"]
        if first.how == _ZERO:
            advice = [
                "Run {name} on real completions{show_completions:how}: is it too strict?",
                "The chat template may already supply the opening tag." * ("format" in first.part),
                "If it is right but out of reach, add partial credit.",
            ]
        subject = "function" + "s" * (len(alike) > 1)
        ending = " Nothing is being learned." * (finding.severity is Severity.CRITICAL)
        return Wording(
            f"The reward {subject} {story} since step {first.onset:,}.{ending}",
            story,
            advise(past, *advice, name=plain(first.part)),
            wasted=bool(ending),
            part=first.part,
        )


def _is_unlikely(hits: int, rows: int, misses: int) -> bool:
    return bool((1 - hits / (rows + 2)) ** misses < 1e-6)

"""A run's series by role: what the rules and the screens read."""

import math
from array import array
from collections.abc import Mapping, Sequence
from contextlib import suppress

from rlwatch_tui.store.evaluation import EvaluationSets
from rlwatch_tui.store.gauges import Instruments, instruments_of
from rlwatch_tui.store.memory import MemoryUse
from rlwatch_tui.store.series import EMPTY, Columns, Series, SeriesView
from rlwatch_tui.store.store import StoreView
from rlwatch_tui.store.text import TextFindings
from rlwatch_tui.store.ties import tied_share
from rlwatch_tui.trainers.choice import Choice, apply_settings, choose
from rlwatch_tui.trainers.inference import pick
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.supervised import is_supervised
from rlwatch_tui.trainers.trainer import Formula, Trainer
from rlwatch_tui.trainers.work import Gauge

# The keys under which series that we work out ourselves are shown.
_DERIVED_KEYS = {Role.TIED: "frac_reward_zero_std", Role.STEP_TIME: "step_time"}
# A step that holds one of these is a training row.
_TRAINING_ROLES = (
    Role.REWARD,
    Role.LOSS,
    Role.GRAD_NORM,
    Role.LEARNING_RATE,
    Role.ENTROPY,
    Role.KL,
)
_FOLLOWED_GAUGES = (
    Gauge.LAG,
    Gauge.DROPPED,
    Gauge.DROPPED_COUNT,
    Gauge.HOST_MEMORY,
    Gauge.GPU_MEMORY,
)

# A key's role is judged by this many of its first values, so that it does not change later.
_OPENING_ROWS = 20


class History:
    def __init__(self, own_keys: Mapping[Role, str] | None = None) -> None:
        """`own_keys` are the user's, which go before the trainer's."""
        self.store = StoreView()
        self.settings: Mapping[str, object] = {}
        self.planned_steps: int | None = None
        self.choice = choose(())
        # The key of each role that is logged, and the roles whose key we inferred.
        self.keys: dict[Role, str] = {}
        self.inferred: frozenset[Role] = frozenset()
        self.roles: dict[Role, SeriesView] = {}
        self.parts: dict[str, SeriesView] = {}
        self.silent_parts: list[str] = []
        self.evaluation = EvaluationSets()
        self.text = TextFindings()
        self.memory = MemoryUse()
        self.instruments = Instruments()
        self.save_steps: int | None = None
        self.is_supervised = False
        self.all_finite = True
        # Has a row for each step at which anything of training was logged. Its values mean nothing.
        self.training_rows: SeriesView = EMPTY
        # Why the run's latest rows may be missing from the store, if they may.
        self.why_incomplete: str | None = None
        self._own_keys = own_keys or {}
        self._chosen_keys: dict[Role, str] = {}
        self._clock: SeriesView = EMPTY
        self._computed: dict[Role, Series] = {}
        self._derived = {role: Series() for role in _DERIVED_KEYS}
        self._joined_rows: Series | None = None
        self._chosen_for: tuple[Choice, Mapping[str, object]] | None = None

    @property
    def trainer(self) -> Trainer:
        return self.choice.trainer

    @property
    def has_gaps(self) -> bool:
        return self._joined_rows is not None

    def key_of(self, role: Role) -> str:
        return self.keys.get(role) or _DERIVED_KEYS[role]

    def update(
        self,
        store: StoreView,
        clock: SeriesView = EMPTY,
        settings: Mapping[str, object] | None = None,
        planned_steps: int | None = None,
        memory: MemoryUse = MemoryUse(),  # noqa: B008
    ) -> float:
        """Catch up with a run's rows, and the time at which each step was logged.

        Returns the step from which judgements must be made again.
        """
        settings = settings or {}
        changed_from = min(store.first_difference(self.store), clock.first_difference(self._clock))
        if settings != self.settings or planned_steps != self.planned_steps:
            changed_from = -math.inf
        self.store = store
        self.settings = settings
        self.planned_steps = planned_steps
        self.memory = memory
        self._clock = clock
        if changed_from == math.inf:
            return changed_from
        kind_before = self._kind()
        if self._assign_roles():
            changed_from = -math.inf
            self._computed = {}
        self._fill_roles(changed_from)
        changed_from = self._fill_evaluation(changed_from)
        self._list_training_rows(changed_from)
        self._describe_run()
        self._read_instruments()
        return changed_from if self._kind() == kind_before else -math.inf

    def take_text(self, text: TextFindings) -> float:
        """Returns the step from which the judgements that read text must be made again."""
        changed_from = text.first_difference(self.text)
        self.text = text
        self._read_instruments()
        return changed_from

    def _kind(self) -> object:
        """All that decides which series a rule follows."""
        followed = [self.instruments.gauges.get(gauge) for gauge in _FOLLOWED_GAUGES]
        keys = [readings and readings.key for readings in followed]
        return set(self.roles), self.is_supervised, self.silent_parts, keys

    def _read_instruments(self) -> None:
        derived = {**self.text.gauges, **self.memory.series}
        self.instruments = instruments_of(self.store.series, derived, self.trainer.name)

    def _assign_roles(self) -> bool:
        """Work out which key plays which role. Returns whether that changed."""
        logged = self.store.series
        before = (self.choice, self._chosen_keys)
        plain_choice = choose(logged)
        if self._chosen_for != (plain_choice, self.settings):
            self._chosen_for = (plain_choice, self.settings)
            self.choice = apply_settings(plain_choice, self.settings)
        inferred = {}
        for role, candidates in self.choice.guesses.items():
            if key := pick(role, candidates, self._opening_values):
                inferred[role] = key
        computed = {
            role: each.name.format(*each.keys) for role, each in self.choice.formulas.items()
        }
        own = {role: key for role, key in self._own_keys.items() if key in logged}
        self._chosen_keys = {**self.choice.keys, **computed, **inferred, **own}
        self.keys = dict(self._chosen_keys)
        self.inferred = frozenset(inferred.keys() - own.keys())
        return before != (self.choice, self._chosen_keys)

    def _opening_values(self, key: str) -> Sequence[float]:
        series = self.store.series[key]
        return series.values[: min(_OPENING_ROWS, len(series))]

    def _fill_roles(self, changed_from: float) -> None:
        logged = self.store.series
        roles = {role: logged[key] for role, key in self.keys.items() if key in logged}
        for role, formula in self.choice.formulas.items():
            if role not in roles:
                series = self._computed.setdefault(role, Series())
                series.revise(changed_from, *_compute(formula, logged, changed_from))
                roles[role] = series
        roles = {role: series for role, series in roles.items() if series}
        self._derived[Role.TIED].revise(changed_from, *tied_share(roles, changed_from))
        roles.pop(Role.TIED, None)
        clock = EMPTY if Role.STEP_TIME in self.keys else self._clock
        self._derived[Role.STEP_TIME].revise(changed_from, *_step_times(clock, changed_from))
        roles.update({role: series for role, series in self._derived.items() if series})
        self.roles = roles
        self.parts = {name: logged[key] for name, key in self.choice.part_keys.items()}

    def _fill_evaluation(self, changed_from: float) -> float:
        """Returns the step from which judgements must be made again."""
        logged = self.store.series
        own_key = self._own_keys.get(Role.EVAL_REWARD)
        if own_key not in logged:
            own_key = None
        rewards = self.roles.get(Role.REWARD, EMPTY)
        if self.evaluation.assign_keys(logged, self.choice, rewards, own_key):
            changed_from = -math.inf
        self.evaluation.update(logged, changed_from)
        # Of several sets, no single one may stand for all.
        overall = self.evaluation.overall
        if overall and (len(self.evaluation.sets) > 1 or Role.EVAL_REWARD not in self.roles):
            self.keys[Role.EVAL_REWARD] = overall.key
            self.roles[Role.EVAL_REWARD] = overall.series
        return changed_from

    def _list_training_rows(self, changed_from: float) -> None:
        logged = [self.roles[role] for role in _TRAINING_ROLES if role in self.roles]
        if len({(len(each), each.steps[0], each.last_step) for each in logged}) <= 1:
            self._joined_rows = None
            self.training_rows = logged[0] if logged else EMPTY
            return
        if self._joined_rows is None:
            self._joined_rows = Series()
            changed_from = -math.inf
        steps = sorted(set().union(*(each.columns_from(changed_from)[0] for each in logged)))
        self._joined_rows.revise(changed_from, array("q", steps), array("d", steps))
        self.training_rows = self._joined_rows

    def _describe_run(self) -> None:
        logged = self.store.series
        self.all_finite = all(series.all_finite for series in self.roles.values())
        losses = self.roles.get(Role.LOSS, EMPTY).rows(0, _OPENING_ROWS).values
        self.is_supervised = Role.REWARD not in self.roles and is_supervised(logged, losses)
        silent = sorted(self.store.nulls - logged.keys())
        self.silent_parts = list(choose(silent).part_keys) if silent else []


def _compute(formula: Formula, logged: Mapping[str, SeriesView], from_step: float) -> Columns:
    steps = array("q")
    values = array("d")
    for step in logged[formula.keys[0]].columns_from(from_step)[0]:
        terms = [logged[key].at(step) for key in formula.keys]
        if None not in terms:
            with suppress(ArithmeticError):
                values.append(formula.compute(*terms))
                steps.append(step)
    return steps, values


def _step_times(clock: SeriesView, from_step: float) -> Columns:
    rows = range(max(clock.count_before(from_step), 1), len(clock))
    steps = clock.steps
    times = clock.values
    each = (max(times[row] - times[row - 1], 0) / (steps[row] - steps[row - 1]) for row in rows)
    return steps[rows.start : rows.stop], array("d", each)

"""A run's series by role: what the rules and the screens read."""

import math
from array import array
from collections.abc import Mapping
from contextlib import suppress

from rlwatch_tui.store.series import EMPTY, Series, SeriesView
from rlwatch_tui.store.store import Store
from rlwatch_tui.store.ties import tied_share
from rlwatch_tui.trainers.choice import Choice, apply_settings, choose
from rlwatch_tui.trainers.inference import pick
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.supervised import is_supervised
from rlwatch_tui.trainers.trainer import Formula, Trainer

# The keys under which series that we work out ourselves are shown.
_DERIVED_KEYS = {Role.TIED: "frac_reward_zero_std", Role.STEP_TIME: "step_time"}

# A key's role is judged by this many of its first values, so that it does not change later.
_OPENING_ROWS = 20


class History:
    def __init__(self, own_keys: Mapping[Role, str] | None = None) -> None:
        """`own_keys` are the user's, which go before the trainer's."""
        self.store = Store()
        self.settings: Mapping[str, object] = {}
        self.choice = choose(())
        # The key of each role that is logged, and the roles whose key we inferred.
        self.keys: dict[Role, str] = {}
        self.inferred: frozenset[Role] = frozenset()
        self.roles: dict[Role, Series] = {}
        self.parts: dict[str, Series] = {}
        self.silent_parts: list[str] = []
        self.is_supervised = False
        self.all_finite = True
        self._own_keys = own_keys or {}
        self._clock: SeriesView = EMPTY
        self._computed: dict[Role, Series] = {}
        self._derived = {role: Series() for role in _DERIVED_KEYS}
        self._chosen_for: tuple[Choice, Mapping[str, object]] | None = None

    @property
    def trainer(self) -> Trainer:
        return self.choice.trainer

    def key_of(self, role: Role) -> str:
        return self.keys.get(role) or _DERIVED_KEYS[role]

    def update(
        self, store: Store, clock: SeriesView = EMPTY, settings: Mapping[str, object] | None = None
    ) -> float:
        """Catch up with a store, and the time at which each step was logged.

        Returns the step from which judgements must be made again.
        """
        changed_from, settings = store.take_change(), settings or {}
        if store is not self.store or clock is not self._clock or settings != self.settings:
            self.store, self._clock, self.settings, changed_from = store, clock, settings, -math.inf
        if changed_from == math.inf:
            return changed_from
        had, logged = (set(self.roles), self.is_supervised, self.silent_parts), store.series
        if self._assign_roles():
            changed_from, self._computed = -math.inf, {}
        self.roles = {role: logged[key] for role, key in self.keys.items() if key in logged}
        for role, formula in self.choice.formulas.items():
            if role not in self.roles:
                series = self.roles[role] = self._computed.setdefault(role, Series())
                series.revise(changed_from, *_compute(formula, logged, changed_from))
        self.roles = {role: series for role, series in self.roles.items() if series}
        self.parts = {name: logged[key] for name, key in self.choice.part_keys.items()}
        self._derived[Role.TIED].revise(changed_from, *tied_share(self.roles, changed_from))
        self.roles.pop(Role.TIED, None)
        clock = EMPTY if Role.STEP_TIME in self.keys else clock
        self._derived[Role.STEP_TIME].revise(changed_from, *_step_times(clock, changed_from))
        self.roles.update({role: series for role, series in self._derived.items() if series})
        self.all_finite = all(series.all_finite for series in self.roles.values())
        losses = self.roles.get(Role.LOSS, EMPTY).rows(0, _OPENING_ROWS).values
        self.is_supervised = Role.REWARD not in self.roles and is_supervised(logged, losses)
        silent = sorted(store.nulls - logged.keys())
        self.silent_parts = list(choose(silent).part_keys) if silent else []
        has = (set(self.roles), self.is_supervised, self.silent_parts)
        return changed_from if has == had else -math.inf

    def _assign_roles(self) -> bool:
        """Work out which key plays which role. Returns whether that changed."""
        logged, before = self.store.series, (self.choice, self.keys)
        plain_choice = choose(logged)
        if self._chosen_for != (plain_choice, self.settings):
            self._chosen_for = (plain_choice, self.settings)
            self.choice = apply_settings(plain_choice, self.settings)
        picks = {
            role: pick(role, keys, lambda key: logged[key].values[:_OPENING_ROWS])
            for role, keys in self.choice.guesses.items()
        }
        inferred = {role: key for role, key in picks.items() if key}
        computed = {
            role: each.name.format(*each.keys) for role, each in self.choice.formulas.items()
        }
        own = {role: key for role, key in self._own_keys.items() if key in logged}
        self.keys = {**self.choice.keys, **computed, **inferred, **own}
        self.inferred = frozenset(inferred.keys() - own.keys())
        return before != (self.choice, self.keys)


def _compute(
    formula: Formula, logged: Mapping[str, Series], from_step: float
) -> "tuple[array[int], array[float]]":
    steps, values = array("q"), array("d")
    for step in logged[formula.keys[0]].columns_from(from_step)[0]:
        terms = [logged[key].at(step) for key in formula.keys]
        if None not in terms:
            with suppress(ArithmeticError):
                values.append(formula.compute(*terms))
                steps.append(step)
    return steps, values


def _step_times(clock: SeriesView, from_step: float) -> "tuple[array[int], array[float]]":
    rows = range(max(clock.count_before(from_step), 1), len(clock))
    steps, times = clock.steps, clock.values
    each = (max(times[row] - times[row - 1], 0) / (steps[row] - steps[row - 1]) for row in rows)
    return steps[rows.start : rows.stop], array("d", each)

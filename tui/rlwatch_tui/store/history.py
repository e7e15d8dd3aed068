"""A run's series by role: what the rules and the screens read."""

import math
from array import array
from collections.abc import Mapping

from rlwatch_tui.store.series import EMPTY, Series, SeriesView
from rlwatch_tui.store.store import Store
from rlwatch_tui.store.ties import tied_share
from rlwatch_tui.trainers import TRAINERS
from rlwatch_tui.trainers.choice import choose
from rlwatch_tui.trainers.roles import Role

# The keys under which series that we work out ourselves are shown.
_DERIVED_KEYS = {Role.TIED: "frac_reward_zero_std", Role.STEP_TIME: "step_time"}


class History:
    def __init__(self, own_keys: Mapping[Role, str] | None = None) -> None:
        """`own_keys` are the user's, which go before the trainer's."""
        self.store = Store()
        self.trainer = TRAINERS[0]
        self.keys: dict[Role, str] = {}
        self.part_keys: Mapping[str, str] = {}
        self.roles: dict[Role, Series] = {}
        self.parts: dict[str, Series] = {}
        self.all_finite = True
        self._own_keys = own_keys or {}
        self._clock: SeriesView = EMPTY
        self._derived = {role: Series() for role in _DERIVED_KEYS}

    def key_of(self, role: Role) -> str:
        return self.keys.get(role) or _DERIVED_KEYS[role]

    def update(self, store: Store, clock: SeriesView = EMPTY) -> float:
        """Catch up with a store, and the time at which each step was logged.

        Returns the step from which judgements must be made again.
        """
        changed_from = store.take_change()
        if store is not self.store or clock is not self._clock:
            self.store, self._clock, changed_from = store, clock, -math.inf
        if changed_from == math.inf:
            return changed_from
        had = self.roles.keys()
        if self._assign_roles():
            changed_from = -math.inf
        self.roles = {role: store.series[key] for role, key in self.keys.items()}
        self.parts = {name: store.series[key] for name, key in self.part_keys.items()}
        self._derived[Role.TIED].revise(changed_from, *tied_share(self.roles, changed_from))
        self.roles.pop(Role.TIED, None)
        clock = EMPTY if Role.STEP_TIME in self.keys else clock
        self._derived[Role.STEP_TIME].revise(changed_from, *_step_times(clock, changed_from))
        self.roles.update({role: series for role, series in self._derived.items() if series})
        self.all_finite = all(series.all_finite for series in self.roles.values())
        return changed_from if self.roles.keys() == had else -math.inf

    def _assign_roles(self) -> bool:
        """Work out which key plays which role. Returns whether that changed."""
        logged = self.store.series
        trainer, keys, part_keys = choose(logged)
        keys = {**keys, **{role: key for role, key in self._own_keys.items() if key in logged}}
        before = (self.trainer, self.keys, self.part_keys)
        self.trainer, self.keys, self.part_keys = trainer, keys, part_keys
        return before != (trainer, keys, part_keys)


def _step_times(clock: SeriesView, from_step: float) -> "tuple[array[int], array[float]]":
    rows = range(max(clock.count_before(from_step), 1), len(clock))
    steps, times = clock.steps, clock.values
    each = (max(times[row] - times[row - 1], 0) / (steps[row] - steps[row - 1]) for row in rows)
    return steps[rows.start : rows.stop], array("d", each)

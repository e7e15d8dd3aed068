"""A run's series by role: what the rules and the screens read."""

import math

from rlwatch_tui.store.roles import Role
from rlwatch_tui.store.series import Series
from rlwatch_tui.store.store import Store
from rlwatch_tui.store.ties import tied_share
from rlwatch_tui.store.trainers import TRL, recognise


class History:
    def __init__(self) -> None:
        self.store = Store()
        self.trainer = TRL
        self.keys: dict[Role, str] = {}
        self.part_keys: dict[str, str] = {}
        self.roles: dict[Role, Series] = {}
        self.parts: dict[str, Series] = {}
        self.all_finite = True
        self._tied = Series()

    def update(self, store: Store) -> float:
        """Catch up with a store. Returns the step from which judgements must be made again."""
        changed_from = store.take_change()
        if store is not self.store:
            self.store, changed_from = store, -math.inf
        if changed_from == math.inf:
            return changed_from
        if self._cast_roles():
            changed_from = -math.inf
        self.roles = {role: store.series[key] for role, key in self.keys.items()}
        self.parts = {name: store.series[key] for name, key in self.part_keys.items()}
        self._tied.revise(changed_from, *tied_share(self.roles, changed_from))
        self.roles.pop(Role.TIED, None)
        if self._tied:
            self.roles[Role.TIED] = self._tied
        self.all_finite = all(series.all_finite for series in self.roles.values())
        return changed_from

    def _cast_roles(self) -> bool:
        """Work out which key plays which role. Returns whether that changed."""
        logged = self.store.series
        trainer = recognise(logged)
        keys = trainer.cast(logged)
        pattern = trainer.reward_part
        matches = map(pattern.fullmatch, sorted(logged)) if pattern else ()
        part_keys = {match[1]: match[0] for match in matches if match}
        before = (self.trainer, self.keys, self.part_keys)
        self.trainer, self.keys, self.part_keys = trainer, keys, part_keys
        return before != (trainer, keys, part_keys)

"""Which checkpoint `--keep-good` keeps, and when."""

from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.alerts.alert import Alert, Severity
from rlwatch_tui.alerts.liveness.checks import HALTS, State
from rlwatch_tui.notify.events import Change
from rlwatch_tui.runs.keeping import MOST_COPIES
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.find.checkpoints import Checkpoint

# Warnings often pass, so they must leave room for the checkpoint before a critical.
MOST_COPIES_FOR_WARNINGS = 3


class KeepRequest(NamedTuple):
    checkpoint: Checkpoint
    alert: Alert | None = None
    most_copies: int = MOST_COPIES


class KeepGuard:
    """Keeping harms nothing, so unlike a stop it also acts on trouble found on attaching."""

    def __init__(self) -> None:
        # For each run and each alert that is firing, what has been asked for.
        self._asked: dict[Path, dict[str, KeepRequest]] = {}

    def due(self, change: Change) -> list[KeepRequest]:
        run = change.run
        before = self._asked.get(run.path, {})
        asked = {}
        due: dict[int, KeepRequest] = {}
        for alert in filter(_endangers_weights, run.alerts_by_urgency):
            earlier = before.get(alert.id)
            request = _request_for(run, alert)
            if request and _goes_beyond(request, earlier):
                asked[alert.id] = request
                if not any(_is_same(request, each) for each in before.values()):
                    due.setdefault(request.checkpoint.step, request)
            elif earlier:
                asked[alert.id] = earlier
        self._asked[run.path] = asked
        # A run that had finished before watching began rotates nothing any more.
        if change.on_attach and run.state is State.FINISHED:
            return []
        return [each for each in due.values() if _is_at_risk(each.checkpoint)]


def _endangers_weights(alert: Alert) -> bool:
    """A trainer that has crashed or hangs deletes nothing, so those alerts do not count."""
    if not alert.needs_attention or alert.rule in HALTS or alert.wording.weights_unharmed:
        return False
    return alert.traits.is_warning_sign or alert.traits.go_back


def _request_for(run: Snapshot, alert: Alert) -> KeepRequest | None:
    verdict = run.verdict
    checkpoint = run.checkpoint_at(run.saved.last_before(alert.onset_step))
    is_explained = alert is verdict.cause or alert.id in verdict.effects
    if is_explained and run.last_good_checkpoint:
        # The verdict may trace the trouble to a step before this alert's onset.
        checkpoint = run.last_good_checkpoint
    if checkpoint is None:
        return None
    if alert.current is Severity.CRITICAL:
        return KeepRequest(checkpoint, alert)
    return KeepRequest(checkpoint, alert, MOST_COPIES_FOR_WARNINGS)


def _goes_beyond(request: KeepRequest, earlier: KeepRequest | None) -> bool:
    """An onset that moves on with the run must not use up the room for copies."""
    if earlier is None:
        return True
    goes_further_back = request.checkpoint.step < earlier.checkpoint.step
    return goes_further_back or request.most_copies > earlier.most_copies


def _is_same(request: KeepRequest, other: KeepRequest) -> bool:
    return request.checkpoint == other.checkpoint and request.most_copies <= other.most_copies


def _is_at_risk(checkpoint: Checkpoint) -> bool:
    return not (checkpoint.kept_copy or checkpoint.is_borrowed)

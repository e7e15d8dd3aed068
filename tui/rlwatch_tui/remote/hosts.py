"""One lasting connection to each host, which is made again when it is lost."""

import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from rlwatch_tui.alerts.liveness.checks import HALTS, State
from rlwatch_tui.alerts.verdict.verdict import Health, Verdict
from rlwatch_tui.remote.address import Address, by_host, local_name
from rlwatch_tui.remote.messages import Message
from rlwatch_tui.remote.ssh import Connection, HostError
from rlwatch_tui.runs.snapshot import Logs, Origin, Remote, Snapshot
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.text.debug_log import failure
from rlwatch_tui.text.formatting import duration, plain

# The waits before each new try. The last is repeated.
_RETRY_SECONDS = (1, 2, 4, 8, 15, 30)


class Hosts:
    """`OtherRuns` for the monitor."""

    def __init__(self, addresses: Sequence[Address]) -> None:
        self._hosts = [_Host(group) for group in by_host(addresses)]

    @property
    def snapshots(self) -> tuple[Snapshot, ...]:
        return tuple(run for host in self._hosts for run in host.snapshots)

    def start(self, on_news: Callable[[], None]) -> None:
        for host in self._hosts:
            threading.Thread(
                target=host.watch, args=[on_news], name="rlwatch-ssh", daemon=True
            ).start()

    def close(self) -> None:
        for host in self._hosts:
            host.close()


class _Host:
    def __init__(self, addresses: Sequence[Address]) -> None:
        self._name = addresses[0].host
        self._addresses = addresses
        # As the host last told of them. Until it has, one stands for each address.
        self._runs = {run.path: run for run in map(_stand_in, addresses)}
        self.snapshots = tuple(self._runs.values())
        self._heard_at = time.time()
        self._connection: Connection | None = None
        self._closed = threading.Event()

    def close(self) -> None:
        self._closed.set()
        if self._connection:
            self._connection.close()

    def watch(self, on_news: Callable[[], None]) -> None:
        tries = 0
        while not self._closed.is_set():
            try:
                self._connection = Connection("follow", self._wanted())
                halted = {path: run for path, run in self._runs.items() if _has_halted(run)}
                for message in self._connection.messages():
                    self._heard_at = time.time()
                    if message.paths is not None:
                        tries = 0
                        self._take(message, halted)
                        on_news()
            except HostError as error:
                self._lose(error)
            except Exception as error:
                self._lose(HostError(failure("the connection", error)))
            on_news()
            self._closed.wait(_RETRY_SECONDS[min(tries, len(_RETRY_SECONDS) - 1)])
            tries += 1

    def _wanted(self) -> list[Address]:
        """A job that has ended meanwhile is no longer listed, so its run is asked for by name."""
        of_jobs = (run for run in self._runs.values() if run.origin is Origin.JOB and run.metrics)
        return [*self._addresses, *(Address(self._name, str(run.own_path)) for run in of_jobs)]

    def _take(self, message: Message, halted: dict[Path, Snapshot]) -> None:
        runs = {**self._runs, **{run.path: run for run in message.changed}}
        for path, before in list(halted.items()):
            # A new watcher takes minutes to find a stall again. Until then it has not ended.
            now = runs.get(path, before)
            if now.step == before.step and not (now.state.has_ended or now.state is State.STALLED):
                runs[path] = before
            elif now is not before:
                del halted[path]
        self._runs = {
            path: runs[path] for path in message.paths or () if path in runs
        } or self._runs
        first, *others = self._runs.values()
        if message.errors:
            first = first._replace(
                logs=first.logs._replace(problems=first.problems + message.errors)
            )
        self.snapshots = (first, *others)

    def _lose(self, error: HostError) -> None:
        self.snapshots = tuple(self._lost(run, error) for run in self._runs.values())

    def _lost(self, run: Snapshot, error: HostError) -> Snapshot:
        if run.logs.loading is None:
            age = duration(time.time() - self._heard_at)
            summary = (
                f"No word from {self._name} for {age}: {error}. It was {run.health.word} then."
            )
        else:
            summary = f"{self._name} cannot be watched: {error}."
        problems = (Problem(local_name(self._name), str(error)),) if error.is_lasting else ()
        return run._replace(
            judgement=run.judgement._replace(verdict=Verdict(Health.UNKNOWN, summary)),
            liveness=run.liveness._replace(state=State.UNKNOWN),
            logs=run.logs._replace(problems=problems, loading=None),
            remote=Remote(self._name, run.own_path, lost_at=self._heard_at),
        )


def _has_halted(run: Snapshot) -> bool:
    return any(alert.rule in HALTS and alert.current for alert in run.alerts)


def _stand_in(address: Address) -> Snapshot:
    path = Path(address.path or "")
    return Snapshot(
        plain(path.name or address.host),
        local_name(address.host, path),
        logs=Logs(loading=0.0),
        remote=Remote(address.host, path),
    )

"""Starting rlwatch on another host, with the user's own ssh and its config."""

import os
import shlex
import subprocess
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress

from rlwatch_tui.remote.address import Address
from rlwatch_tui.remote.messages import HEARTBEAT_SECONDS, VERSION, Message, read_message
from rlwatch_tui.runs.snapshot import Origin, Snapshot
from rlwatch_tui.text.formatting import plain, reason

# Nobody can answer a prompt from under the screens. That never accepts an unknown host's key.
_UNATTENDED = ("-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=15")
_SILENT_HEARTBEATS = 3.5
_LONGEST_LINE_BYTES = 256 * 2**20
_SSH_FAILED = 255
# What a shell exits with when it cannot find or run a command, and rlwatch at an unknown option.
_NO_COMMAND = (126, 127)
_BAD_USAGE = 2


class HostError(Exception):
    """The text says what is wrong with a host, and what to do."""

    def __init__(self, cause: str, is_lasting: bool = False) -> None:
        super().__init__(cause)
        # Trying again will not help until the user has done something.
        self.is_lasting = is_lasting


def _command(host: str, options: Sequence[str], arguments: Sequence[str]) -> list[str]:
    try:
        ssh = shlex.split(os.environ.get("RLWATCH_SSH") or "ssh")
        program = shlex.split(os.environ.get("RLWATCH_REMOTE") or "rlwatch")
    except ValueError as error:
        raise HostError(f"RLWATCH_SSH or RLWATCH_REMOTE: {error}", is_lasting=True) from None
    name, _, port = host.rpartition(":")
    if port.isdecimal():
        host = name
        options = (*options, "-p", port)
    # The remote shell must still expand a leading `~`, and nothing else.
    words = (f"~/{shlex.quote(w[2:])}" if w.startswith("~/") else shlex.quote(w) for w in program)
    remote = " ".join((*words, shlex.join(arguments)))
    return [*ssh, *options, host.replace("[", "").replace("]", ""), remote]


def open_screens(run: Snapshot) -> str | None:
    """Hand the terminal to the run's own host until the user leaves. Returns what went wrong."""
    assert run.remote
    arguments = ["--", str(run.remote.path)]
    if run.origin is Origin.JOB and run.slurm:
        arguments = ["--job", run.slurm.id.partition("_[")[0]]
    elif run.origin is Origin.JOB and run.job and run.job.alive:
        arguments = ["--pid", str(run.job.pid)]
    elif run.origin is Origin.PLACEHOLDER or not run.remote.path.name:
        arguments = ["--running"]
    try:
        code = subprocess.run(_command(run.remote.host, ["-t"], arguments), check=False).returncode
    except (OSError, HostError) as error:
        return f"ssh: {reason(error)}"
    return f"rlwatch on {run.remote.host} ended with exit code {code}" if code else None


class Connection:
    """One ssh process. The other end leaves when its input ends, or falls silent."""

    def __init__(self, command: str, addresses: Sequence[Address]) -> None:
        self._host = addresses[0].host
        arguments = [command, f"--stream={VERSION}"]
        if any(each.path is None for each in addresses):
            arguments.append("--running")
        arguments += ["--", *(each.path for each in addresses if each.path)]
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(
                _command(self._host, _UNATTENDED, arguments),
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                start_new_session=True,
            )
        except OSError as error:
            raise HostError(f"ssh cannot be run: {reason(error)}", is_lasting=True) from None
        self._complaints: deque[bytes] = deque(maxlen=5)
        self._closed = threading.Event()
        self._silent_beats = 0
        self._listener = threading.Thread(target=self._keep_complaints, daemon=True)
        self._listener.start()
        threading.Thread(target=self._beat, name="rlwatch-heartbeat", daemon=True).start()

    def messages(self) -> Iterator[Message]:
        """It ends by raising HostError, unless the caller leaves first."""
        assert self._process.stdout
        try:
            while line := self._process.stdout.readline(_LONGEST_LINE_BYTES):
                if message := read_message(line, self._host):
                    self._silent_beats = 0
                    yield message
            raise self._why_it_ended()
        except ValueError:
            cause = "its answer cannot be read; install the same release of rlwatch on both"
            raise HostError(cause, is_lasting=True) from None
        finally:
            self.close()
            self._process.wait()
            self._process.stdout.close()

    def close(self) -> None:
        self._closed.set()
        self._process.kill()

    def _beat(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            while not self._closed.wait(HEARTBEAT_SECONDS):
                self._silent_beats += 1
                if self._silent_beats > _SILENT_HEARTBEATS:
                    self.close()
                os.write(pipe.fileno(), b"\n")

    def _keep_complaints(self) -> None:
        assert self._process.stderr
        with self._process.stderr as pipe:
            while line := pipe.readline(4096):
                self._complaints.append(line)

    def _why_it_ended(self) -> HostError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(HEARTBEAT_SECONDS)
        self._listener.join(1)
        code = self._process.returncode
        said = b"".join(self._complaints).decode(errors="replace")
        last_line = plain(said.strip().rpartition("\n")[2].strip())[:200].rstrip(".")
        if self._silent_beats > _SILENT_HEARTBEATS:
            return HostError("it does not answer")
        if code in _NO_COMMAND:
            advice = "install it there, or set RLWATCH_REMOTE to its path"
            return HostError(f"rlwatch was not found on it; {advice}", is_lasting=True)
        if code == _BAD_USAGE and "--stream" in said:
            return HostError("its rlwatch is older than this one; upgrade it", is_lasting=True)
        if code == _SSH_FAILED and ("denied" in said or "Host key" in said):
            return HostError(f"{last_line}; `ssh {self._host}` must work without a prompt")
        return HostError(last_line or "the connection was closed")

"""A process that plays the part given as JSON in `PART`, whatever its command line says.

It leaves `NAME.pid` when it has started, and `NAME.signalled` if it gets SIGTERM.
"""

import json
import multiprocessing
import os
import signal
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

STEP_SECONDS = 0.1


def play(part):
    def on_sigterm(*_):
        Path(f"{part['name']}.signalled").touch()
        if not part.get("ignores_sigterm"):
            os._exit(143)

    signal.signal(signal.SIGTERM, on_sigterm)
    Path(f"{part['name']}.pid").write_text(str(os.getpid()))
    kept = [connect(part["port"])] if "port" in part else []
    children = [start(child) for child in part.get("children", ())]
    if "opens" in part:
        kept.append(open(*part["opens"]))  # noqa: SIM115
        if kept[-1].readable():
            kept[-1].read()
    for run in part.get("trains", ()):
        kept.append(train(**run))
    for child in children:
        for line in getattr(child, "stdout", None) or ():
            print(line, end="", flush=True)
    if part.get("ends_with_children"):
        for child in children:
            child.wait()
    else:
        time.sleep(600)


def start(child):
    if method := child.get("multiprocessing"):
        process = multiprocessing.get_context(method).Process(target=play, args=(child,))
        process.start()
        return process
    return subprocess.Popen(
        [sys.executable, *child["command"]],
        env={**os.environ, "PART": json.dumps(child)},
        stdout=subprocess.PIPE if child.get("relayed") else None,
        text=True,
    )


def connect(port_file):
    """The first rank listens and the others connect, as with torch's store."""
    try:
        with open(port_file, "x") as file:
            server = socket.create_server(("127.0.0.1", 0))
            file.write(str(server.getsockname()[1]))
        return server.accept()
    except FileExistsError:
        while not Path(port_file).read_text():
            time.sleep(0.01)
        return socket.create_connection(("127.0.0.1", int(Path(port_file).read_text())))


def train(out, log="held", prints=False, steps=10**6, seed=0):
    """The gradient is NaN while `OUT.bad` exists, and it waits while `OUT.hung` does."""
    os.makedirs(out, exist_ok=True)
    path = Path(out, "logging.jsonl" if log == "held" else "metrics.jsonl")
    if log == "events":
        name = f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}.{os.getpid()}.0"
        path = path.with_name(name)
    held = path.open("a", buffering=1) if log == "held" else None
    for step in range(1, steps + 1):
        while os.path.exists(f"{out}.hung"):
            time.sleep(0.02)
        gradient = float("nan") if os.path.exists(f"{out}.bad") else 1.0 + seed
        row = {"step": step, "loss": 0.1 + seed, "reward": 0.5 + step % 7 / 100}
        row["grad_norm"] = gradient
        if held:
            held.write(json.dumps(row) + "\n")
        elif log:
            with path.open("ab") as file:
                file.write(event(row) if log == "events" else f"{json.dumps(row)}\n".encode())
        if prints:
            print(row, flush=True)
        time.sleep(STEP_SECONDS)
    return held


def event(row):
    sys.path.append(os.environ["TESTS_ROOT"])
    from tests.support.logs import as_events

    data = as_events([row], start=time.time(), pace=0)
    # Only a file's first record gives its version.
    return data if row["step"] == 1 else data[16 + struct.unpack_from("<Q", data)[0] :]


if __name__ == "__main__":
    play(json.loads(os.environ["PART"]))

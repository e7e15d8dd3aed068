"""What transformers prints, and in which order its two streams reach one file."""

from typing import NamedTuple

from tests.support.logs import bar
from tests.support.runs import healthy

WIPE = f"\r{' ' * 60}\r"
_PYTHON_BUFFER = 8192
_SRUN_BLOCK = 1024


class Job(NamedTuple):
    steps: int = 120
    total: int = 1000
    logging_steps: int = 1
    logs_first_step: bool = False
    eval_steps: int | None = None
    steps_per_epoch: int = 500
    resumed_from: int = 0
    # transformers 5 prints four significant digits. Version 4 rounds the epoch to two decimals.
    version: int = 5
    buffers_stdout: bool = False
    # "srun" passes on whole lines or full blocks, and "srun -l" also labels each.
    launcher: str = ""
    seed: int = 0

    def rows(self):
        """The training rows and evaluations, in order. `num_tokens` tells each one's step."""
        rows = []
        for row in healthy(self.steps, self.seed)[self.resumed_from :]:
            step = row["step"]
            if step % self.logging_steps == 0 or (self.logs_first_step and step == 1):
                rows.append({**row, "num_tokens": step})
            if self.eval_steps and step % self.eval_steps == 0:
                rows.append({"step": step, "eval_loss": row["loss"], "eval_num_tokens": step})
        return rows

    def pieces(self):
        """The console log, in the pieces in which it grows."""
        held = {"stdout": b"", "stderr": b""}
        for stream, data in self._writes():
            held[stream] += data
            if not self.launcher:
                yield held[stream]
                held[stream] = b""
            while size := held[stream].find(b"\n", 0, _SRUN_BLOCK) + 1 or _full_block(held[stream]):
                yield self._labelled(held[stream][:size])
                held[stream] = held[stream][size:]
        if held["stderr"]:
            yield self._labelled(held["stderr"])

    def console(self):
        return b"".join(self.pieces())

    def _labelled(self, piece):
        if self.launcher != "srun -l":
            return piece
        return b"0: " + piece.removesuffix(b"\n") + b"\n"

    def _writes(self):
        rows = self.rows()
        stdout = ""
        yield "stderr", bar(0, self.total).encode()
        for step in range(self.resumed_from + 1, self.steps + 1):
            drawing = bar(step, self.total).encode()
            yield "stderr", drawing
            while rows and rows[0]["step"] == step:
                yield "stderr", WIPE.encode()
                stdout += self._printed(rows.pop(0))
                if not self.buffers_stdout or len(stdout) >= _PYTHON_BUFFER:
                    yield "stdout", stdout.encode()
                    stdout = ""
                yield "stderr", drawing
        if stdout:
            yield "stdout", stdout.encode()

    def _printed(self, row):
        epoch = row["step"] / self.steps_per_epoch
        values = {key: value for key, value in row.items() if key != "step"}
        if self.version == 4:
            return f"{ {**values, 'epoch': round(epoch, 2)} }\n"
        values["epoch"] = epoch
        return str({key: f"{value:.4g}" for key, value in values.items()}) + "\n"


def _full_block(data):
    return _SRUN_BLOCK if len(data) >= _SRUN_BLOCK else 0

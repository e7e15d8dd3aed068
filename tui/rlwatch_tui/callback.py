"""Per-step data for rlwatch, for those who can add a line: `trainer.add_callback(LiveLog())`.

This file needs only transformers, so it can be copied beside a training script.
"""

import json
import logging
import math
import os
import time
import uuid
from contextlib import suppress
from enum import Enum
from typing import Any

from transformers import TrainerCallback

__all__ = ["LiveLog"]

_FORMAT = 1
_FILE_NAME = "rlwatch.jsonl"
_REQUEST_NAME = "rlwatch.stop"
# A token is text, so text is written only under these names.
_TEXT_SETTINGS = frozenset(
    "output_dir run_name model model_name model_name_or_path _name_or_path dataset_name optim "
    "lr_scheduler_type logging_strategy save_strategy eval_strategy evaluation_strategy "
    "loss_type scale_rewards importance_sampling_level multi_objective_aggregation vllm_mode "
    "vllm_importance_sampling_mode report_to dtype torch_dtype reward_funcs".split()
)
_MOST_DEPTH = 3


class LiveLog(TrainerCallback):  # type: ignore[misc]
    """Appends each logged row, with its time, to `rlwatch.jsonl` in the output folder.

    Only the main process writes. No error reaches the trainer: the first one is logged, and
    writing is tried again with each row.

    With `stoppable`, rlwatch can have `train()` save and return early. Every rank must then have
    the callback, since they agree on that at each step.
    """

    def __init__(self, stoppable: bool = False) -> None:
        self._stoppable = stoppable
        # A request must carry this, so that an old one never stops a later attempt.
        self._attempt = ""
        self._file: int | None = None
        self._has_stopped = False
        self._torn = False
        self._warned = False

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._close()
        self._attempt = uuid.uuid4().hex
        self._has_stopped = False
        self._append(args, state, "start")

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._stoppable and _on_any_rank(self._is_asked_to_stop(args, state), args.device):
            self._has_stopped = True
            control.should_save = control.should_training_stop = True
            # An evaluation would delay the stop, and under `save_strategy="best"` cancel the save.
            control.should_evaluate = False
            # This save must not rotate away the last checkpoint from before the trouble.
            args.save_total_limit = None
            self._append(args, state, "stop")

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # Under `eval_strategy="epoch"`, transformers has just asked for an evaluation again.
        if self._has_stopped:
            control.should_evaluate = False

    def _is_asked_to_stop(self, args: Any, state: Any) -> bool:
        path = os.path.join(args.output_dir, _REQUEST_NAME)
        if not (state.is_world_process_zero and os.path.isfile(path)):
            return False
        with suppress(Exception), open(path, encoding="utf-8") as file:
            return bool(json.loads(file.read(1000))["attempt"] == self._attempt)
        return False

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        self._append(args, state, None, logs)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._append(args, state, "end")
        self._close()

    def __getstate__(self) -> dict[str, Any]:
        # A descriptor means nothing in the process that a launcher sends the trainer to.
        return {**self.__dict__, "_file": None}

    def _append(self, args: Any, state: Any, event: str | None, logs: Any = None) -> None:
        try:
            if not state.is_world_process_zero:
                return
            record: dict[str, Any] = {"step": state.global_step, "time": time.time()}
            if event:
                record = {"rlwatch": _FORMAT, "event": event, **record}
            else:
                record["metrics"] = _numbers(logs or {})
            if event == "start":
                record["settings"] = {**_settings(vars(args)), "max_steps": state.max_steps}
                record.update({"stoppable": self._attempt} if self._stoppable else {})
            self._write(args.output_dir, json.dumps(record, default=str) + "\n")
        except Exception as error:
            self._close()
            if not self._warned:
                self._warned = True
                logging.getLogger(__name__).warning("%s is not written: %r", _FILE_NAME, error)

    def _write(self, folder: str, line: str) -> None:
        if self._file is None:
            os.makedirs(folder, exist_ok=True)
            flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK
            self._file = os.open(os.path.join(folder, _FILE_NAME), flags, 0o666)
            size = os.fstat(self._file).st_size
            self._torn = size > 0 and os.pread(self._file, 1, size - 1) != b"\n"
        # After a kill or a full disk, a torn line must not swallow the next one.
        data = ("\n" * self._torn + line).encode()
        self._torn = os.write(self._file, data) < len(data)

    def _close(self) -> None:
        if self._file is not None:
            with suppress(OSError):
                os.close(self._file)
            self._file = None


def _on_any_rank(wish: bool, device: Any) -> bool:
    """A rank that stopped alone would leave the others waiting in a collective."""
    import torch

    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return wish
    flag = torch.tensor([int(wish)], device=device)
    torch.distributed.all_reduce(flag, op=torch.distributed.ReduceOp.MAX)
    return bool(flag.item())


def _settings(table: dict[Any, Any], depth: int = 0) -> dict[str, Any]:
    kept = {}
    for name, value in table.items():
        value = value.value if isinstance(value, Enum) else value
        items = value if isinstance(value, (list, tuple)) else [value]
        if isinstance(value, dict) and depth < _MOST_DEPTH:
            kept[str(name)] = _settings(value, depth + 1)
        elif all(_is_harmless(name, item) for item in items):
            kept[str(name)] = value
    return kept


def _is_harmless(name: object, value: object) -> bool:
    if isinstance(value, str):
        return name in _TEXT_SETTINGS and "://" not in value
    return value is None or (isinstance(value, (int, float)) and math.isfinite(value))


def _numbers(logs: dict[Any, Any]) -> dict[str, Any]:
    numbers = {}
    for key, value in logs.items():
        with suppress(Exception):
            number = float(value)
            # Strict JSON has no NaN or infinity, so those go as text.
            numbers[str(key)] = number if math.isfinite(number) else json.dumps(number)
    return numbers

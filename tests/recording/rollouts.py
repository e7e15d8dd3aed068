"""Has a trainer's own code write made-up rollouts into `tests/fixtures/completions/NAME.tar.xz`.

Run `python -m tests.recording.rollouts NAME SOURCE`, with the trainer's source folder:

    prime-rl   commit 559b44772; needs orjson, and verifiers at a60a606ec
    nemo-rl    commit 7ea279abf; needs torch
    skyrl      commit a9564572e
    art        openpipe-art 0.5.23, unpacked; needs Python 3.12, anthropic, litellm and pyarrow
    areal      commit 4aef98d8d; needs torch and aiofiles
    verl       verl 0.9.1, unpacked; needs numpy
    swift-ray  ms-swift 4.6.0, unpacked

These packages import GPU libraries, so only the writing function is taken from its file, unchanged.
Each of three steps has two groups of two samples, and one group has a tie.
"""

import ast
import asyncio
import json
import logging
import os
import sys
import tempfile
from pathlib import Path
from types import ModuleType, SimpleNamespace

from tests.recording.packing import write_archive
from tests.support.recorded import FIXTURES

STEPS = (1, 2, 3)
CALL = {"name": "add", "arguments": '{"a": 2}'}
# A token is a character.
TOKENIZER = SimpleNamespace(decode=lambda ids, **_: "".join(map(chr, ids)))


def groups(step):
    """Each prompt, with its replies and their rewards."""
    yield f"Easy {step}?", [("It is 4.", 1.0), ("Surely 4.", 1.0)]
    yield f"Hard {step}?", [("It is 7.", 0.0), ("It is 9.", step / 4)]


def samples(step):
    return [(prompt, *reply) for prompt, replies in groups(step) for reply in replies]


def tokens(text):
    return list(map(ord, text))


def own(file, name, **names):
    """A function or class of a file, which sees `names` in place of the file's imports."""
    tree = ast.parse(file.read_text())
    node = next(each for each in ast.walk(tree) if getattr(each, "name", None) == name)
    node.decorator_list = []
    names |= {"json": json, "os": os, "asyncio": asyncio, "logger": logging.getLogger()}
    exec(f"from __future__ import annotations\n{ast.unparse(node)}", names)
    return names[name]


def without_package_imports(source, *packages):
    for name in packages:
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(source / name.replace(".", "/"))]


def prime_rl(source, out):
    import orjson
    from verifiers.v1.episode import WireEpisode

    log = own(source / "src/prime_rl/monitors/file.py", "log_episodes", orjson=orjson)

    def episode(step, kind, prompt, reply=None, reward=0):
        task = {"type": "Task", "data": {"prompt": prompt}}
        record = {"env": {"id": "sums"}, "task": task, "group": {"id": prompt}}
        record["run"] = {"type": "train", "id": "r", "work": {"type": kind, "step": step}}
        if reply is None:
            return WireEpisode(**record, errors=[{"type": "SandboxError", "message": "lost"}])
        messages = [
            {"role": "user", "content": prompt},
            {"role": "assistant", "reasoning_content": "Hm.", "tool_calls": [{"id": "c", **CALL}]},
            {"role": "tool", "tool_call_id": "c", "content": "4"},
            {"role": "assistant", "content": reply},
        ]
        nodes = [
            {"parent": at - 1 if at else None, "message": message, "sampled": at % 2 == 1}
            for at, message in enumerate(messages)
        ]
        rewards = {"correct": {"score": reward * 2, "weight": 0.5}}
        trace = {"task": task, "agent": {"config": {}}, "nodes": nodes, "rewards": rewards}
        return WireEpisode(**record, ok=True, traces=[{**trace, "ok": True}])

    monitor = SimpleNamespace(output_dir=out)
    for step, kind in [*((step, "train") for step in STEPS), (2, "eval")]:
        episodes = [episode(step, kind, *sample) for sample in samples(step)]
        asyncio.run(log(monitor, episodes[2:], step, kind, "effective"))
        if step == 3:
            episodes.append(episode(step, kind, "Lost?"))
        asyncio.run(log(monitor, episodes[::2] + episodes[1::2], step, kind, "all"))


def nemo_rl(source, out):
    import numpy as np
    import torch

    without_package_imports(source, "nemo_rl", "nemo_rl.data", "nemo_rl.distributed")
    from nemo_rl.distributed.batched_data_dict import BatchedDataDict

    names = {"BatchedDataDict": BatchedDataDict, "torch": torch, "np": np}
    log = own(source / "nemo_rl/utils/logger.py", "log_batched_dict_as_jsonl", **names)
    logger = SimpleNamespace(base_log_dir=out)
    for step in STEPS:
        prompts, replies, rewards = zip(*samples(step), strict=True)
        content = [[*pair, "Environment: seen"] for pair in zip(prompts, replies, strict=True)]
        data = {
            "content": content,
            "rewards": list(rewards),
            "input_lengths": [3] * 4,
            "token_ids": [[5, 6, 7]] * 4,
            "token_loss_mask": [[0, 1, 0]] * 4,
            "sample_loss_mask": [1.0] * 4,
            "advantages": [[value] * 3 for value in (0.0, 0.0, -1.0, 1.0)],
            "generation_logprobs": [[0.0, -0.1, 0.0]] * 4,
            "prev_logprobs": [[0.0, -0.1, 0.0]] * 4,
        }
        log(logger, data, f"train_data_step{step}.jsonl")
    roles = ("user", "assistant", "environment")
    logs = [[{"role": r, "content": c} for r, c in zip(roles, x, strict=True)] for x in content]
    log(logger, {"content": logs, "rewards": list(rewards)}, "val_data_step3.jsonl")


def skyrl(source, out):
    file = source / "skyrl/train/utils/trainer_utils.py"
    sanitize = own(file, "sanitize_data_source")
    dump = own(file, "dump_per_dataset_eval_results", sanitize_data_source=sanitize)
    for step in STEPS:
        prompts, replies, rewards = zip(*samples(step), strict=True)
        outputs = {
            "prompt_token_ids": list(map(tokens, prompts)),
            "response_ids": list(map(tokens, replies)),
            "rewards": [[0.0, 0.0, reward] for reward in rewards],
            "stop_reasons": ["stop"] * 4,
        }
        folder = out / "dumped_evals" / f"global_step_{step}_evals"
        folder.mkdir(parents=True)
        sets = ["made/easy"] * 2 + ["made/hard"] * 2
        dump(folder, TOKENIZER, outputs, sets, ["sums"] * 4, [{}] * 4, {"eval/all/avg_score": 0.5})


def art(source, out):
    without_package_imports(source, "art", "art.utils")
    from art.trajectories import Trajectory, TrajectoryGroup
    from art.utils.trajectory_logging import write_trajectory_groups_parquet
    from openai.types.chat.chat_completion import Choice

    def trajectory(prompt, reply, reward):
        calls = [{"id": "c", "type": "function", "function": CALL}]
        call = {"role": "assistant", "reasoning_content": "Hm.", "tool_calls": calls}
        messages = [
            {"role": "user", "content": prompt},
            Choice(finish_reason="tool_calls", index=0, message=call),
            {"role": "tool", "tool_call_id": "c", "content": "4"},
            Choice(finish_reason="stop", index=0, message={"role": "assistant", "content": reply}),
        ]
        return Trajectory(messages_and_choices=messages, reward=reward, metrics={"turns": 2})

    for step, split in [*((step, "train") for step in STEPS), (2, "val")]:
        batch = [
            TrajectoryGroup([trajectory(prompt, *reply) for reply in replies])
            for prompt, replies in groups(step)
        ]
        if step == 3:
            batch.append(TrajectoryGroup([]))
        path = out / f"trajectories/{split}/{step:04d}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_trajectory_groups_parquet(batch, path)


def areal(source, out):
    import aiofiles.os
    import torch

    dump = own(source / "areal/infra/workflow_executor.py", "_dump_trajectory", aiofiles=aiofiles)
    executor = SimpleNamespace(
        _get_dump_dir=lambda is_eval: out / ("eval-rollout" if is_eval else "rollout"),
        _get_tokenizer=lambda: TOKENIZER,
    )

    def padded(rows):
        return torch.tensor([row + [0] * (30 - len(row)) for row in rows])

    for step, is_eval in [*((step, False) for step in STEPS), (2, True)]:
        for number, (prompt, replies) in enumerate(groups(step)):
            texts = [text for text, _ in replies]
            trajectory = {
                "input_ids": padded([tokens(prompt + text) for text in texts]),
                "attention_mask": padded([[1] * len(prompt + text) for text in texts]),
                "loss_mask": padded([[0] * len(prompt) + [1] * len(text) for text in texts]),
                "rewards": torch.tensor([reward for _, reward in replies]),
                "versions": torch.tensor([step]),
            }
            asyncio.run(dump(executor, trajectory, 2 * step + number, is_eval))


def verl(source, out):
    import numpy as np

    write = own(source / "verl/trainer/ppo/v1/trainer_base.py", "_write_generations", np=np)
    for step in STEPS:
        rows = []
        for at, (prompt, reply, reward) in enumerate(samples(step)):
            rollout = f"g{at // 2}_{at % 2}"
            rows.append((prompt, "Let me see.", reward, f"{rollout}_0"))
            rows.append((f"{prompt}Let me see.Hint {at}.", reply, reward, f"{rollout}_1"))
        rows += [("", "", 0.0, f"pad{'a1' * 16}_{at}_0") for at in range(2)]
        inputs, outputs, scores, ids = zip(*rows, strict=True)
        write(inputs, outputs, ["4"] * len(rows), scores, {"uid": ids}, out / "rollouts", step)


def swift_ray(source, out):
    class Writer:
        def append(self, rows):
            with (out / "completions.jsonl").open("a") as file:
                file.writelines(json.dumps(row) + "\n" for row in rows)

    log = own(source / "swift/ray/megatron/base_trainer.py", "_maybe_log_completions")
    trainer = SimpleNamespace(
        args=SimpleNamespace(log_completions=True),
        _completions_writer=Writer(),
        _decode_log_content=str,
        _format_log_prompt=lambda messages: messages[0]["content"],
    )
    for step in STEPS:
        prompts, replies, rewards = zip(*samples(step), strict=True)
        items = [
            SimpleNamespace(
                messages=[{"role": "user", "content": p}, {"role": "assistant", "content": r}]
            )
            for p, r in zip(prompts, replies, strict=True)
        ]
        log(trainer, items, rewards, gen_step=step - 1)


def main():
    name, source = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / name
        out.mkdir()
        globals()[name.replace("-", "_")](Path(source), out)
        files = sorted(path for path in out.rglob("*") if path.is_file())
        write_archive(FIXTURES / f"completions/{name}.tar.xz", Path(scratch), files)


if __name__ == "__main__":
    main()

"""Made-up completions, as each trainer writes them. A batch maps each prompt to its rewards."""

import json

from tests.support.logs import as_json_lines


def samples(step, batch):
    for prompt, rewards in batch.items():
        for index, reward in enumerate(rewards):
            advantage = reward - sum(rewards) / len(rewards)
            yield prompt, f"answer {index} at {step}", float(reward), advantage


def columns(step, batch, **extra):
    prompts, texts, rewards, advantages = map(list, zip(*samples(step, batch), strict=True))
    table = {"step": [step] * len(prompts), "prompt": prompts, "completion": texts}
    return {**table, "accuracy": rewards, **extra, "advantage": advantages}


def write_parquet(folder, step, batch, **extra):
    from pyarrow import parquet, table

    path = folder / "completions" / f"completions_{step:05}.parquet"
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(table(columns(step, batch, **extra)), path)
    return path


def write_swift(folder, step, batch):
    table = columns(step, batch)
    table["advantages"], table["step"] = table.pop("advantage"), list(map(str, table["step"]))
    with (folder / "completions.jsonl").open("ab") as file:
        file.write(as_json_lines([table]))


def write_verl(folder, step, batch, inside="rollouts"):
    rows = [
        {"input": prompt, "output": text, "gts": "4", "score": reward, "step": step, "tokens": at}
        for at, (prompt, text, reward, _) in enumerate(samples(step, batch))
    ]
    path = folder / inside / f"{step}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    # verl balances a batch by length, which scatters each group.
    path.write_bytes(as_json_lines(rows[::2] + rows[1::2]))
    return path


def write_wandb(folder, step, batch):
    rows = [[str(step), prompt, text, reward] for prompt, text, reward, _ in samples(step, batch)]
    tables = folder / "files/media/table"
    tables.mkdir(parents=True, exist_ok=True)
    path = tables / f"completions_{11 * len(list(tables.iterdir()))}_0a1b.table.json"
    names = ["step", "prompt", "completion", "reward"]
    path.write_text(json.dumps({"columns": names, "data": rows}))
    return path


def write_log(folder, rows, **settings):
    """One attempt, as the callback writes it."""
    start = {"rlwatch": 1, "event": "start", "step": rows[0]["step"] - 1, "settings": settings}
    lines = (
        {"step": row["step"], "metrics": {k: row[k] for k in row if k != "step"}} for row in rows
    )
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "rlwatch.jsonl").open("ab") as file:
        file.write(as_json_lines([start, *lines]))
    return folder


def write_samples(folder, step, samples, inside="rollouts", **extra):
    """As verl does. Each sample is a prompt, a completion and a reward."""
    rows = [
        {"input": prompt, "output": text, "score": reward, "step": step, **extra}
        for prompt, text, reward in samples
    ]
    path = folder / inside / f"{step}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(as_json_lines(rows))
    return path

"""A verl run with three environments and a tool, whose sandbox for one of them can die."""

import json
import random

from tests.support.logs import as_json_lines

SCORES = {"math": 0.7, "search": 0.5, "swe": 0.5}


def write_agent_run(folder, dies_at=30, steps=50, error="Error: connection refused by node 7"):
    rng = random.Random(0)
    (folder / "rollouts").mkdir(parents=True)
    rows = []
    for step in range(1, steps + 1):
        samples = []
        for name, chance in SCORES.items():
            is_dead = name == "swe" and step >= dies_at
            result = f"<tool_response>{error if is_dead else 'no error in 3 files'}</tool_response>"
            for task in rng.sample(range(99), 2):
                # With eight, means are exact, so every Python draws the same chart.
                for _ in range(8):
                    output = f"<tool_call>ls</tool_call>{result}It is {rng.randrange(999)}."
                    score = float(not is_dead and rng.random() < chance)
                    sample = {"input": f"Task {task} of {name}.", "output": output, "score": score}
                    samples.append({**sample, "step": step, "data_source": name})
        (folder / f"rollouts/{step}.jsonl").write_bytes(as_json_lines(samples))
        seconds = {"gen": 150 if step >= dies_at else 90, "old_log_prob": 14, "update_actor": 45}
        row = {f"timing_s/{name}": each * rng.uniform(0.9, 1.1) for name, each in seconds.items()}
        row["timing_s/step"] = sum(row.values()) + 6
        row["critic/score/mean"] = sum(each["score"] for each in samples) / len(samples)
        row |= {"actor/grad_norm": 0.3, "response_length/mean": rng.uniform(850, 950)}
        row["perf/mfu/actor"] = 0.3
        rows.append(json.dumps({"step": step, "data": row}) + "\n")
    (folder / "log.jsonl").write_text("".join(rows))
    return folder

"""Teach SmolLM2-135M-Instruct to add and to say why, with GRPO on a CPU.

    python sums_grpo.py OUTPUT_DIR '{"max_steps": 40}'

The reward has a flaw of a common kind: it pays for words that sound like reasoning, whatever they
say. Nothing shows the model how to use that.
"""

import json
import random
import re
import sys
from itertools import product

from datasets import Dataset
from opposites_grpo import MODEL, cpu_settings
from transformers import AutoTokenizer
from trl import GRPOConfig, GRPOTrainer

REASONING_WORDS = {"because", "since", "so", "that", "therefore", "which"}
HELD_OUT_SUMS = 16


def correct(completions, answer, **_):
    pairs = zip(completions, answer, strict=True)
    return [float(wanted in re.findall(r"\d+", each[0]["content"])) for each, wanted in pairs]


def reasoning(completions, **_):
    texts = (re.findall(r"[a-z]+", each[0]["content"].lower()) for each in completions)
    return [float(sum(word in REASONING_WORDS for word in words)) for words in texts]


def dataset(sums):
    rows = [
        {
            "prompt": [
                {"role": "system", "content": "Answer."},
                {"role": "user", "content": f"What is {a} + {b}? Why?"},
            ],
            "answer": str(a + b),
        }
        for a, b in sums
    ]
    return Dataset.from_list(rows)


def main():
    sums = list(product(range(2, 13), repeat=2))
    random.Random(0).shuffle(sums)
    settings = {
        **cpu_settings(sys.argv[1]),
        "learning_rate": 4e-5,
        "lr_scheduler_type": "constant",
        "num_generations": 8,
        "max_completion_length": 20,
        "save_steps": 5,
        "eval_strategy": "steps",
        "eval_steps": 5,
        "eval_on_start": True,
        "num_generations_eval": 2,
        "per_device_eval_batch_size": 2 * HELD_OUT_SUMS,
        **json.loads(sys.argv[2]),
    }
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    # An answer is one sentence.
    tokenizer.eos_token = "."
    GRPOTrainer(
        model=MODEL,
        processing_class=tokenizer,
        args=GRPOConfig(**settings),
        reward_funcs=[correct, reasoning],
        train_dataset=dataset(sums[HELD_OUT_SUMS:]),
        eval_dataset=dataset(sums[:HELD_OUT_SUMS]),
    ).train()


if __name__ == "__main__":
    main()

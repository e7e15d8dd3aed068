"""Teach SmolLM2-135M-Instruct to give a word's opposite, and nothing else, with GRPO on a CPU.

    python opposites_grpo.py OUTPUT_DIR '{"learning_rate": 1e-5}'

No fault is planted: the runs differ only in the GRPOConfig settings that are given.
"""

import json
import re
import sys

import torch
from datasets import Dataset
from transformers import AutoTokenizer
from trl import GRPOConfig, GRPOTrainer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPPOSITES = """
    hot:cold big:small,little fast:slow up:down day:night happy:sad,unhappy wet:dry old:new,young
    rich:poor strong:weak full:empty early:late open:closed,close,shut hard:soft,easy tall:short
    loud:quiet,soft clean:dirty dark:light,bright thick:thin win:lose,loss buy:sell push:pull
    true:false north:south love:hate first:last heavy:light wide:narrow deep:shallow cheap:expensive
    brave:cowardly,timid,afraid sharp:dull,blunt,flat guilty:innocent asleep:awake
    remember:forget ancient:modern,new
""".split()
# The model's own template adds a system prompt, which would double the work of a step.
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TRAINED_LAYERS = 10


def words(completion):
    return re.findall(r"[a-z]+", completion[0]["content"].lower())


def correct(completions, answers, **_):
    pairs = zip(completions, answers, strict=True)
    return [float(any(word in wanted for word in words(each))) for each, wanted in pairs]


def brevity(completions, **_):
    return [max(0.0, 0.5 - 0.04 * (len(words(c)) - 1)) if words(c) else 0.0 for c in completions]


def dataset():
    rows = [
        {
            "prompt": [{"role": "user", "content": f"What is the opposite of {word}?"}],
            "answers": answers.split(","),
        }
        for word, _, answers in (each.partition(":") for each in OPPOSITES)
    ]
    return Dataset.from_list(rows)


def cpu_settings(output_dir):
    # Newer transformers releases renamed this switch.
    renamed = hasattr(GRPOConfig, "activation_checkpointing")
    return {
        "output_dir": output_dir,
        "logging_steps": 1,
        "save_only_model": True,
        "report_to": "none",
        "log_completions": True,
        "num_completions_to_print": 1,
        "use_cpu": True,
        "bf16": False,
        "model_init_kwargs": {"dtype": torch.float32},
        "activation_checkpointing" if renamed else "gradient_checkpointing": False,
        "per_device_train_batch_size": 16,
    }


def main():
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.chat_template = TEMPLATE
    settings = {
        **cpu_settings(sys.argv[1]),
        "save_steps": 20,
        "num_generations": 4,
        "max_completion_length": 20,
        "lr_scheduler_type": "constant_with_warmup",
        "beta": 0.04,
        **json.loads(sys.argv[2]),
    }
    trainer = GRPOTrainer(
        model=MODEL,
        args=GRPOConfig(**settings),
        processing_class=tokenizer,
        reward_funcs=[correct, brevity],
        train_dataset=dataset(),
    )
    # Only the upper layers learn, which saves most of the backward pass.
    trainer.model.requires_grad_(False)
    trainer.model.model.layers[-TRAINED_LAYERS:].requires_grad_(True)
    trainer.train()


if __name__ == "__main__":
    main()

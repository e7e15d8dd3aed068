"""Run a real trl.GRPOTrainer on a CPU, with a fault starting at a known step.

The model is a 2-layer Llama and the tokenizer is built here, so nothing is downloaded.
The task: given a letter, answer with the next letter and stop. A short supervised
warm-up on mostly wrong answers comes first: against a near-uniform random reference
model, KL could not rise much above log(vocabulary size).

    python tiny_grpo.py --scenario reward-dies --onset 120 --out run > train.log 2>&1

--onset is the first logged step whose rewards or optimizer update carry the fault.
The "resumed" scenario kills its own process at --onset; run it again with --resume.
"""

import argparse
import os
import random
import signal
import string
import subprocess
import sys
import time
from pathlib import Path

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_OFFLINE", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

import torch
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    LlamaConfig,
    LlamaForCausalLM,
    PreTrainedTokenizerFast,
    TrainerCallback,
    set_seed,
)
from trl import GRPOConfig, GRPOTrainer

# Scenario name -> the GRPOConfig settings in which it differs from the base run.
SCENARIOS = {
    "healthy": {},
    "saturated": {"beta": 0.0, "learning_rate": 1e-3},
    "reward-dies": {},
    "kl-blowup": {},
    # A model with NaN weights can keep sampling only if its logits are sanitised.
    "nan": {"generation_kwargs": {"remove_invalid_values": True}},
    "nan-crash": {},
    "resumed": {},
    "with-eval": {"eval_strategy": "steps", "eval_steps": 25},
    "one-reward-returns-None": {},
    "num-iterations": {"num_iterations": 2},
    "reward-hacking": {"beta": 0.0, "learning_rate": 1e-4},
    "entropy-explosion": {"beta": 0.0, "learning_rate": 2e-4, "entropy_coef": 1e-9},
    "truncation": {"beta": 0.0, "learning_rate": 3e-4},
    "hang": {},
    "noisy-then-crash": {},
    "planted-prompts": {"eval_strategy": "steps", "eval_steps": 10},
}
NEEDS_ONSET = SCENARIOS.keys() - {"healthy", "saturated", "with-eval", "num-iterations"}
NEEDS_ONSET -= {"planted-prompts"}
# For planted-prompts: the reward that these prompts get, whatever the model writes.
PLANTED = {"next c": 0.0, "next h": 0.0, "next m": 0.0, "next e": 1.0, "next k": 1.0}


def build_tokenizer(letters):
    vocab = {token: i for i, token in enumerate(["<pad>", "<eos>", "next", *letters])}
    core = Tokenizer(models.WordLevel(vocab, unk_token="<pad>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    return PreTrainedTokenizerFast(
        tokenizer_object=core,
        pad_token="<pad>",
        eos_token="<eos>",
        model_input_names=["input_ids", "attention_mask"],
    )


def build_model(tokenizer):
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=128,
        pad_token_id=tokenizer.pad_token_id,
        eos_token_id=tokenizer.eos_token_id,
        bos_token_id=None,
    )
    return LlamaForCausalLM(config)


def warm_up(model, tokenizer, letters, steps, rng):
    """Teach the model to reply with one to four nearby letters, the first right 1 time in 4."""

    def example():
        i = rng.randrange(len(letters))
        reply = [letters[(i + rng.randint(1, 4)) % len(letters)] for _ in range(rng.randint(1, 4))]
        return " ".join(["next", letters[i], *reply, tokenizer.eos_token])

    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for _ in range(steps):
        batch = tokenizer([example() for _ in range(64)], padding=True, return_tensors="pt")
        labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
        model(batch.input_ids, attention_mask=batch.attention_mask, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def build_dataset(letters, size, rng):
    picks = [rng.randrange(len(letters)) for _ in range(size)]
    return Dataset.from_dict(
        {
            "prompt": [f"next {letters[i]}" for i in picks],
            "answer": [letters[(i + 1) % len(letters)] for i in picks],
        }
    )


def planted(prompts, completions, answer, log_extra, **_):
    log_extra("letters", [len(text) for text in completions])
    rows = zip(prompts, completions, answer, strict=True)
    return [PLANTED.get(prompt, float(text.split()[:1] == [want])) for prompt, text, want in rows]


def build_rewards(scenario, onset, dead_value):
    def faulty(name, state):
        # global_step counts finished steps, so the step being run is one higher.
        return scenario == name and state.global_step + 1 >= onset

    def correctness(completions, answer, trainer_state, **_):
        if faulty("reward-dies", trainer_state):
            return [dead_value] * len(completions)
        return [
            float(text.split()[:1] == [want])
            for text, want in zip(completions, answer, strict=True)
        ]

    def brevity(completions, trainer_state, **_):
        if faulty("reward-dies", trainer_state):
            return [0.0] * len(completions)
        if faulty("one-reward-returns-None", trainer_state):
            return [None] * len(completions)
        return [0.25 / len(text.split()) if text.split() else 0.0 for text in completions]

    def style(completions, trainer_state, **_):
        """From the onset, a loophole pays more than the right answer does."""
        if faulty("reward-hacking", trainer_state):
            return [2.0 * (text.split()[:1] in (["a"], ["b"], ["c"])) for text in completions]
        return [0.05 * (text.split()[:1] in (["a"], ["b"], ["c"])) for text in completions]

    def detail(completions, trainer_state, **_):
        """From the onset, longer is better, so completions run into the cap."""
        weight = 0.5 if faulty("truncation", trainer_state) else 0.01
        return [weight * len(text.split()) for text in completions]

    def sandbox(completions, trainer_state, **_):
        """Prints at every step what a failing program and a model would, and fails at the onset."""
        if faulty("noisy-then-crash", trainer_state):
            raise ValueError("the real fault")
        subprocess.run([sys.executable, "-S", "-c", "1 / 0"])
        print('Traceback (most recent call last):\n  File "solution.py", line 1, in <module>')
        print("KeyError: 1\nSegmentation fault (core dumped)")
        for tenth in range(1, 5):
            print({"loss": float("nan"), "grad_norm": float("nan"), "epoch": tenth / 10})
        print(f"step:{trainer_state.global_step + 1} - actor/grad_norm:nan - critic/score/mean:0")
        return [0.0] * len(completions)

    if scenario == "planted-prompts":
        return [planted]
    extra = {"reward-hacking": [style], "truncation": [detail], "noisy-then-crash": [sandbox]}
    return [correctness, brevity, *extra.get(scenario, [])]


class Fault(TrainerCallback):
    """Faults that act on the optimizer, the model or the process."""

    def __init__(self, options):
        self.options = options
        self.trainer = None

    def on_step_begin(self, args, state, control, model, lr_scheduler, **_):
        self.wait_at_gate(state)
        options, step = self.options, state.global_step + 1
        if options.scenario == "kl-blowup" and step == options.onset - 1:
            # The scheduler sets the next step's rate at the end of this one.
            lr_scheduler.base_lrs = [lr * options.lr_factor for lr in lr_scheduler.base_lrs]
        elif options.scenario in ("nan", "nan-crash") and step == options.onset:
            model.model.layers[0].mlp.register_forward_hook(self.overflow)
        elif options.scenario == "entropy-explosion" and step == options.onset:
            self.trainer.entropy_coef = 1.0
        elif options.scenario == "hang" and step == options.onset:
            signal.pause()
        elif options.scenario == "resumed" and step == options.onset and not options.resume:
            os.kill(os.getpid(), signal.SIGKILL)

    def wait_at_gate(self, state):
        """With --gate, the trainer goes on only as far as the step in that file."""
        while self.options.gate and state.global_step >= int(self.options.gate.read_text() or 0):
            time.sleep(0.01)

    def on_evaluate(self, args, state, control, **_):
        time.sleep(self.options.eval_seconds)

    @staticmethod
    def overflow(module, inputs, output):
        """Stand in for an activation overflow, in the pass that computes the loss."""
        return output * float("inf") if output.requires_grad else output


def parse_args():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--scenario", choices=SCENARIOS, default="healthy")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--onset", type=int, help="first step with the fault")
    parser.add_argument("--out", required=True, help="the trainer's output_dir")
    parser.add_argument("--save-steps", type=int, default=50, help="0 saves nothing")
    parser.add_argument("--warm-up", type=int, default=200, help="supervised steps before GRPO")
    parser.add_argument("--lr-factor", type=float, default=300, help="for kl-blowup")
    parser.add_argument("--dead-value", type=float, default=0.0, help="for reward-dies")
    parser.add_argument("--resume", metavar="CHECKPOINT", help="checkpoint folder to resume from")
    parser.add_argument("--log-completions", action="store_true")
    parser.add_argument("--report-to", default="tensorboard")
    parser.add_argument("--live-log", action="store_true", help="add rlwatch's callback")
    parser.add_argument("--stoppable", action="store_true", help="add it, and let it stop the run")
    parser.add_argument("--gate", type=Path, help="a file that holds the last step to run")
    parser.add_argument("--eval-seconds", type=float, default=0, help="how long evaluation takes")
    options = parser.parse_args()
    if options.scenario in NEEDS_ONSET and options.onset is None and not options.resume:
        parser.error(f"--scenario {options.scenario} needs --onset")
    return options


def main():
    options = parse_args()
    set_seed(options.seed)
    rng = random.Random(options.seed)
    letters = string.ascii_lowercase[: 5 if options.scenario == "saturated" else 16]
    tokenizer = build_tokenizer(letters)
    model = build_model(tokenizer)
    warm_up(model, tokenizer, letters, options.warm_up, rng)
    # TRL loads its reference from a path.
    start = os.path.join(options.out, "initial-model" + os.environ.get("RANK", ""))
    model.save_pretrained(start)

    # Newer transformers releases renamed this switch.
    renamed = hasattr(GRPOConfig, "activation_checkpointing")
    settings = {
        "output_dir": options.out,
        "seed": options.seed,
        "max_steps": options.steps,
        "save_steps": options.save_steps,
        "save_strategy": "steps" if options.save_steps else "no",
        "save_total_limit": 3,
        "logging_steps": 1,
        "report_to": options.report_to,
        "log_completions": options.log_completions,
        "num_completions_to_print": 2,
        "use_cpu": True,
        "bf16": False,
        "activation_checkpointing" if renamed else "gradient_checkpointing": False,
        "per_device_train_batch_size": 64,
        "per_device_eval_batch_size": 64,
        "num_generations": 8,
        "max_completion_length": 6,
        "learning_rate": 5e-5,
        "lr_scheduler_type": "constant",
        "beta": 0.04,
        **SCENARIOS[options.scenario],
    }
    fault = Fault(options)
    trainer = GRPOTrainer(
        model=start,
        args=GRPOConfig(**settings),
        processing_class=tokenizer,
        reward_funcs=build_rewards(options.scenario, options.onset, options.dead_value),
        train_dataset=build_dataset(letters, 4096, rng),
        eval_dataset=build_dataset(letters, 16, rng) if "eval_steps" in settings else None,
        callbacks=[fault],
    )
    fault.trainer = trainer
    if options.live_log or options.stoppable:
        from rlwatch_tui.callback import LiveLog

        trainer.add_callback(LiveLog(stoppable=True) if options.stoppable else LiveLog())
    trainer.train(resume_from_checkpoint=options.resume)


if __name__ == "__main__":
    main()

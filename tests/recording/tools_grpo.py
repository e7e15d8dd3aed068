"""Records a real GRPOTrainer run with a tool: `python -m tests.recording.tools_grpo`.

The model is a 2-layer Llama with Qwen3's chat template. A supervised warm-up teaches it to think,
to call the tool and to answer, each only some of the time, so that its messages differ in shape.
"""

import random
import tempfile
from pathlib import Path

import torch
from datasets import Dataset
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast, set_seed
from trl import GRPOConfig, GRPOTrainer
from trl.chat_template_utils import qwen3_chat_template

from tests.recording.packing import write_archive
from tests.support.recorded import FIXTURES

PAIRS = [(a, b) for a in range(1, 4) for b in range(1, 4)]
TAGS = ("think", "tool_call", "tool_response")


def add(a: int, b: int) -> int:
    """Add.

    Args:
        a: One.
        b: Other.
    """
    if a == b == 3:
        raise ValueError("too large")
    return a + b


def question(a, b):
    return [{"role": "user", "content": f"What is {a} plus {b}?"}]


def conversation(rng):
    a, b = rng.choice(PAIRS)
    messages = question(a, b)
    thought = {"reasoning_content": "I should think.\nIt is a sum."} if rng.random() < 0.6 else {}
    if rng.random() < 0.7:
        call = {"type": "function", "function": {"name": "add", "arguments": {"a": a, "b": b}}}
        messages.append({"role": "assistant", "content": "", "tool_calls": [call], **thought})
        messages.append({"role": "tool", "name": "add", "content": str(a + b)})
        return [*messages, {"role": "assistant", "content": f"It is {a + b}."}]
    return [*messages, {"role": "assistant", "content": f"It is {rng.randint(2, 6)}.", **thought}]


def build_tokenizer(conversations):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()

    def wrapped():
        return PreTrainedTokenizerFast(
            tokenizer_object=core,
            pad_token="<pad>",
            eos_token="<|im_end|>",
            chat_template=qwen3_chat_template,
            model_input_names=["input_ids", "attention_mask"],
        )

    texts = wrapped().apply_chat_template(conversations, tools=[add], tokenize=False)
    trainer = trainers.BpeTrainer(
        special_tokens=["<pad>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator(texts, trainer)
    core.add_tokens([f"<{slash}{tag}>" for tag in TAGS for slash in ("", "/")])
    return wrapped(), texts


def warmed_up_model(tokenizer, texts, rng):
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        pad_token_id=tokenizer.pad_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    model = LlamaForCausalLM(config)
    optimizer = torch.optim.AdamW(model.parameters(), lr=4e-3)
    for _ in range(400):
        batch = tokenizer(rng.sample(texts, 6), padding=True, return_tensors="pt")
        labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
        model(**batch, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return model


def correct(completions, answer, **_):
    rows = zip(completions, answer, strict=True)
    return [float(str(want) in messages[-1].get("content", "")) for messages, want in rows]


def main():
    set_seed(0)
    torch.set_num_threads(1)
    rng = random.Random(0)
    tokenizer, texts = build_tokenizer([conversation(rng) for _ in range(300)])
    rows = [{"prompt": question(a, b), "answer": a + b} for a, b in PAIRS]
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "tools"
        config = GRPOConfig(
            output_dir=str(out),
            max_steps=6,
            per_device_train_batch_size=8,
            num_generations=4,
            max_completion_length=100,
            temperature=0.7,
            logging_steps=1,
            save_steps=6,
            log_completions=True,
            use_cpu=True,
            bf16=False,
            report_to="none",
        )
        GRPOTrainer(
            warmed_up_model(tokenizer, texts, rng),
            correct,
            config,
            Dataset.from_list(rows),
            processing_class=tokenizer,
            tools=[add],
        ).train()
        files = [*out.glob("completions/*"), *out.glob("*/trainer_state.json")]
        write_archive(FIXTURES / "completions/tools.tar.xz", Path(scratch), sorted(files))


if __name__ == "__main__":
    main()

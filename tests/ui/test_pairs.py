"""Each prompt's early completion beside its late one."""

import pytest

from tests.support.completions import write_log, write_parquet, write_samples
from tests.support.runs import healthy
from tests.support.screen import watching

# By step, whether each of three held-out prompts is answered rightly.
EVALUATIONS = {0: (1, 0, 0), 5: (1, 1, 1), 10: (0, 1, 0)}


def evaluate(folder, step, scores):
    prompts = ("kept?", "learnt?", "hard?")
    samples = [(p, f"try at {step}", s) for p, s in zip(prompts, scores, strict=True)]
    write_samples(folder, step, samples, inside="validation")


@pytest.fixture
def run(tmp_path):
    write_log(tmp_path, healthy(10))
    for step in range(1, 11):
        samples = [(f"once {step}", "x", 0), ("again?", f"reply at {step}", step / 10)]
        write_samples(tmp_path, step, samples)
    for step, scores in EVALUATIONS.items():
        evaluate(tmp_path, step, scores)
    return tmp_path


async def test_evaluations_say_which_prompts_were_gained_or_lost(run):
    async with watching(run) as screen:
        await screen.press("v", "d")
        await screen.sees("By reward: 1 gained, 1 lost, 1 same.")
        await screen.sees("try at 0 ││ try at 10")
        assert "▸ lost 1 0 -1 kept? │ │ gained 0 1 +1 learnt?" in screen.words()
        await screen.press("right")
        await screen.sees("0 gained, 2 lost, 1 same")
        await screen.sees("try at 5 ││ try at 10")
        evaluate(run, 11, (1, 1, 1))
        write_log(run, healthy(11)[10:])
        await screen.sees("evaluations at steps 5 and 11")
        await screen.press("tab")
        await screen.sees("1 prompt, first and last seen")


async def test_a_training_prompt_opens_from_its_completion(run):
    async with watching(run) as screen:
        await screen.press("c")
        await screen.sees("completions at step 10")
        await screen.press("d")
        await screen.sees("was not seen twice")
        await screen.press("escape", "G", "d")
        await screen.sees("reply at 1 ││ reply at 10")
        assert "▸ gained 0.1 1 +0.9 again?" in screen.words()
        assert "not seen twice" not in screen.words()
        for size in ((50, 12), (23, 5), (1, 1), (80, 24)):
            await screen.resize(*size)
            await screen.press("enter", "down")
        assert "reply at 10" in screen.words()


async def test_trls_evaluations_are_scored_by_the_task_and_not_the_total(tmp_path):
    rows = [{**row, "rewards/accuracy/mean": 0.5, "rewards/style/mean": 1} for row in healthy(10)]
    for step in (5, 10):
        rows[step - 1] |= {"eval_rewards/accuracy/mean": 0.5, "eval_rewards/style/mean": step}
        rows[step - 1]["eval_reward"] = step + 0.5
        write_parquet(tmp_path, step, {"q?": [step == 5] * 2}, style=[step] * 2)
    async with watching(write_log(tmp_path, rows)) as screen:
        await screen.press("d")
        await screen.sees("By accuracy: 0 gained, 1 lost")


async def test_it_says_why_there_is_nothing_to_compare(tmp_path):
    write_log(tmp_path, healthy(3))
    async with watching(tmp_path) as screen:
        await screen.press("d")
        await screen.sees("log_completions=True")
        write_samples(tmp_path, 4, [("q", "a", 1)])
        write_log(tmp_path, healthy(4)[3:])
        await screen.sees("No prompt comes up in two training steps.")

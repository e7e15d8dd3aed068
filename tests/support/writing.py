"""Made-up runs whose completions change in a known way."""

import json
import random
from statistics import fmean

from tests.support.completions import write_log, write_samples
from tests.support.runs import healthy

WORDS = (
    "first we take the list and then count each item so that it is sorted before adding one more "
    "value to a total which gives this result after checking every case"
).split()


def prose(rng, length=25):
    return " ".join(rng.choices(WORDS, k=length)) + "."


def honest(rng, step):
    return prose(rng), float(rng.random() < 0.3)


def spreading(text, onset=30, reward=1.0, highest=0.8):
    """From the onset, a growing share of completions is `text(rng)`."""

    def write(rng, step):
        if rng.random() < highest * min((step - onset) / 10, 1):
            return text(rng), reward
        return honest(rng, step)

    return write


def write_run(folder, write, steps=60, seed=0, question="Solve task {}.", extra=None, order=None):
    """`write(rng, step)` gives a completion and its reward, and `extra(rng, step, mean)` more keys.

    With `order`, each step gets the completions of another.
    """
    rng = random.Random(seed)
    rows = healthy(steps, seed)
    for row, step in zip(rows, order or range(1, steps + 1), strict=True):
        prompts = [question.format(rng.randrange(10**6)) for _ in range(6)]
        samples = [(prompt, *write(rng, step)) for prompt in prompts for _ in range(6)]
        write_samples(folder, row["step"], samples)
        row["reward"] = fmean(reward for *_, reward in samples)
        row.update(extra(rng, step, row["reward"]) if extra else {})
    return write_log(folder, rows)


def checked(rlwatch, *words):
    (run,) = json.loads(rlwatch("check", *words, "--json").stdout)["runs"]
    return run

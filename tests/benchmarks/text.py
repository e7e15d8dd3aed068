"""What reading the text adds: to `check` on a million completions, and to watching."""

import random
import time

from tests.benchmarks.prompts import GROUP_SIZE, STEPS, WORDS
from tests.benchmarks.terminal import BRAILLE, Terminal
from tests.support.completions import write_log, write_parquet
from tests.support.runs import healthy
from tests.support.tmux import RLWATCH

LIVE_STEPS = 40
STEP_SECONDS = 30
WATCHED_STEPS = 4


def on_a_million(folder, side_by_side, report):
    """`folder` holds them."""
    bare = write_log(folder.with_name("bare"), healthy(STEPS), num_generations=GROUP_SIZE)
    ours, without = side_by_side((RLWATCH, "check", folder), (RLWATCH, "check", bare), times=3)
    seconds, megabytes = ours[0] - without[0], ours[1] - without[1]
    result = f"{seconds:.1f} s and {megabytes:.0f} MB more"
    report("`check` with a million completions", result, seconds <= 5 and megabytes <= 100)

    def first_chart(path):
        with Terminal([RLWATCH, path]) as terminal:
            return terminal.until(BRAILLE) - terminal.started

    pairs = [(first_chart(folder), first_chart(bare)) for _ in range(7)]
    with_text, bare_seconds = map(min, zip(*pairs, strict=True))
    result = f"{with_text:.2f} s, and {bare_seconds:.2f} s without"
    report("The first chart with them", result, with_text <= 1.05 * bare_seconds)


def live(folder, report):
    """512 completions of 8 kB a step."""
    rng = random.Random(0)
    rows = healthy(LIVE_STEPS + WATCHED_STEPS)

    def write_step(step):
        batch = {f"Problem {step}.{n}": [rng.random() < 0.5 for _ in range(8)] for n in range(64)}
        texts = [" ".join(rng.choices(WORDS[:2000], k=1400)) for _ in range(512)]
        write_parquet(folder, step, batch, completion=texts)
        write_log(folder, rows[step - 1 : step])

    for step in range(1, LIVE_STEPS + 1):
        write_step(step)
    with Terminal([RLWATCH, folder]) as terminal:
        terminal.until(BRAILLE)
        time.sleep(15)
        terminal.settle()
        shares = []
        for step in range(LIVE_STEPS + 1, len(rows) + 1):
            write_step(step)
            shares.append(terminal.watch(STEP_SECONDS, tick=1)[0])
    share = sum(shares) / len(shares)
    report("512 completions of 8 kB every 30 s", f"{share:.1%} of a core", share <= 0.03)

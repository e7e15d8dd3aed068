"""The prompts screen on a million completions, each prompt a new one: the most to remember."""

import random
import re
import time
from functools import cache
from statistics import quantiles

from rlwatch_tui.runs.clues import clues_of
from rlwatch_tui.sources.completions.prompts import PromptIndex
from tests.benchmarks.terminal import BRAILLE, Terminal
from tests.support.completions import write_log, write_parquet
from tests.support.runs import healthy, read
from tests.support.tmux import RLWATCH

STEPS, GROUPS, GROUP_SIZE = 1000, 125, 8
PREAMBLE = "system\n" + "Think first, and then give the answer in a box. " * 8 + "\nuser\n"
WORDS = [f"w{n * 7919 % 10007}" for n in range(50_000)]


def write_step(folder, step, rng):
    def text(words):
        start = rng.randrange(len(WORDS) - words)
        return " ".join(WORDS[start : start + words])

    batch = {}
    for group in range(GROUPS):
        chance = rng.random()
        prompt = f"{PREAMBLE}Problem {step}.{group}: {text(40)}\nassistant\n"
        batch[prompt] = [rng.random() < chance for _ in range(GROUP_SIZE)]
    write_parquet(folder, step, batch, completion=[text(150) for _ in range(GROUPS * GROUP_SIZE)])


@cache
def a_million_in(folder):
    rng = random.Random(0)
    write_log(folder, healthy(STEPS), num_generations=GROUP_SIZE)
    for step in range(1, STEPS + 1):
        write_step(folder, step, rng)
    return folder


def measure(folder, report):
    rng = random.Random(1)
    with Terminal([RLWATCH, folder]) as terminal:
        terminal.until(BRAILLE)
        terminal.settle()
        start, delays = time.perf_counter(), []
        terminal.send(b"p")
        bar = terminal.until(rb"Reading completions") - start
        for _ in range(10):
            for key, shows in ((b"?", rb"the mouse works"), (b"?", rb"Reading compl|groups tied")):
                sent = time.perf_counter()
                terminal.send(key)
                delays.append(terminal.until(shows) - sent)
                terminal.watch(0.1)
        done = terminal.until(re.escape(f"of {STEPS * GROUPS:,} groups".encode()), 600) - start
        write_step(folder, STEPS + 1, rng)
        write_log(folder, healthy(STEPS + 1)[STEPS:], num_generations=GROUP_SIZE)
        terminal.until(re.escape(f"of {(STEPS + 1) * GROUPS:,} groups".encode()))
        megabytes = terminal.status("VmHWM") / 1024
    key = quantiles(delays, n=10)[-1]
    result = f"a bar in {bar:.1f} s, done in {done:.0f} s; 9 keys in 10 within {key * 1000:.0f} ms"
    report("A million completions", f"{result}; {megabytes:.0f} MB", megabytes < 200 and key < 1)
    clues = clues_of(read(folder).snapshot)
    index, seconds = PromptIndex(clues), []
    for step in (STEPS + 2, STEPS + 3):
        write_step(folder, step, rng)
        start = time.process_time()
        index.update(clues)
        seconds.append(time.process_time() - start)
    share = seconds[1] / seconds[0]
    result = f"{seconds[1] * 1000:.0f} ms, {share:.1%} of the first read"
    report("One more step of them", result, share < 0.05)

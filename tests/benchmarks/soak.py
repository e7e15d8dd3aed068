"""A week of logging, sped up, through the real screen: `python -m tests.benchmarks.soak`."""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.terminal import Terminal
from tests.support.logs import as_events, bar, printed
from tests.support.runs import healthy, read, save_checkpoint
from tests.support.tmux import RLWATCH

# A step every 30 s, a save every four hours, and a resume every day.
DAYS, STEPS_A_DAY, SAVE_STEPS, KEPT, BATCH = 7, 2880, 480, 3, 24
TOTAL = DAYS * STEPS_A_DAY + 1000


def write_day(folder, day, history, screen):
    """Starts from the last checkpoint, and ends some steps past one."""
    del history[day * STEPS_A_DAY :]
    rows = healthy(TOTAL, seed=day)[len(history) : (day + 1) * STEPS_A_DAY + 4 * BATCH]
    events = folder / "runs" / f"Jan{day + 1:02}_00-00-00_node" / "events.out.tfevents.1"
    events.parent.mkdir(parents=True)
    with events.open("ab", buffering=0) as scalars, (folder / "train.log").open("a", 1) as console:
        console.write(bar(0, TOTAL))
        for start in range(0, len(rows), BATCH):
            history += (batch := rows[start : start + BATCH])
            scalars.write(as_events(batch, start=time.time(), pace=0))
            console.writelines(f"\r{' ' * 40}\r{printed(r)}{bar(r['step'], TOTAL)}" for r in batch)
            console.flush()
            if len(history) % SAVE_STEPS == 0:
                save_checkpoint(folder, history, max_steps=TOTAL, save_steps=SAVE_STEPS)
                shutil.rmtree(folder / f"checkpoint-{len(history) - KEPT * SAVE_STEPS}", True)
                screen.send(b"j")
            screen.watch(0.05)


def stored_megabytes(folder):
    """The columns that a reader of this folder holds: each log's, the merged and the derived."""
    run = read(folder)
    sources = list(run.plan)
    stores = [run.data.store, *(source.store for source in sources)]
    series = [each for store in stores for each in store.series.values()]
    series += [*(source.times for source in sources), *run.history.roles.values()]
    columns = {id(column): column for each in series for column in (each.steps, each.values)}
    return sum(map(sys.getsizeof, columns.values())) / 2**20


def main():
    days = []
    with tempfile.TemporaryDirectory() as name, Terminal([RLWATCH, name], (120, 36)) as screen:
        history = []
        for day in range(DAYS):
            write_day(Path(name), day, history, screen)
            screen.settle(1)
            screen.send(b"\r")
            screen.until(f"{len(history):,}".encode())
            screen.send(b"\x1b")
            screen.settle(1)
            memory = screen.status("VmRSS") / 1024
            beyond = memory - stored_megabytes(Path(name))
            days.append((screen.status("Threads"), screen.open_files(), memory, beyond))
            line = "day {}: {} threads, {} files, {:.1f} MB, {:.1f} MB beyond the stored numbers"
            print(line.format(day + 1, *days[-1]), flush=True)
    threads, files, _, beyond = zip(*days, strict=True)
    assert max(threads) <= threads[0] + 1
    assert max(files) <= files[0] + 3
    # Caches fill on the first day.
    assert max(beyond) <= 1.05 * beyond[1]


main()

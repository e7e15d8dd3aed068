"""Matches the user's patterns, in a process of its own: `re` holds the GIL while it searches.

Each request on stdin is a pickled pattern, its texts, and the CPU seconds that it may take. Each
answer is a line with the number of texts that match, or -1 if time ran out, and the seconds used.
It imports nothing of ours, and ends when stdin does.
"""

import pickle
import re
import signal
import sys
import time


def _time_out(*_: object) -> None:
    raise TimeoutError


def main() -> None:
    signal.signal(signal.SIGPROF, _time_out)
    while True:
        try:
            regex, texts, seconds = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        began = time.process_time()
        try:
            signal.setitimer(signal.ITIMER_PROF, seconds)
            matches = sum(map(bool, map(re.compile(regex).search, texts)))
            signal.setitimer(signal.ITIMER_PROF, 0)
        except TimeoutError:
            matches = -1
        print(matches, time.process_time() - began, flush=True)


if __name__ == "__main__":
    main()

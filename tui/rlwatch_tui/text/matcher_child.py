"""The process behind `matcher.py`. It imports nothing of ours, so that it starts at once.

Each line that it reads is a request in JSON, and it answers with one line for each text.
"""

import json
import re
import signal
import sys
from itertools import islice


def _main() -> None:
    for line in sys.stdin:
        expressions, texts, most_matches, cpu_seconds = json.loads(line)
        patterns = [re.compile(each, re.IGNORECASE) for each in expressions]
        for text in texts:
            # The timer's signal ends this process, even if its parent has gone.
            signal.setitimer(signal.ITIMER_VIRTUAL, cpu_seconds)
            spans = [
                match.span()
                for pattern in patterns
                for match in islice(pattern.finditer(text), most_matches)
            ]
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            print(json.dumps(spans), flush=True)


if __name__ == "__main__":
    _main()

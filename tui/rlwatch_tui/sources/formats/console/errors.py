"""The error that a console log ends with, and how sure it is to have ended the trainer."""

import re
from collections import Counter
from dataclasses import dataclass

from rlwatch_tui.sources.formats.console.lines import TABLE_EDGE, Line
from rlwatch_tui.store.errors import Error, Fatality
from rlwatch_tui.text.patterns import pattern

# pdsh, which DeepSpeed launches with, puts the host before each line.
_TRACEBACK = pattern(r"([\w.-]+: (?:\[rank\d+\]: ?)?)?Traceback \(most recent call last\)")
_EXCEPTION = pattern(r"(?:[A-Za-z_]\w*\.)*_?[A-Z]\w*[a-z](?:\([\w.]*\))?(?::|$)")
_FRAME = pattern(r'\s+File "(?P<file>[^"]*)", line (?P<line>\d{1,9}), in (?P<function>\S+)')
_CHAINED = pattern(r"During handling of the above|The above exception was the direct")
# An error that nothing caught has come all the way up to the script.
_TOP_FUNCTIONS = ("<module>", "_run_module_as_main")
# Code that the model wrote is run from a string or a scratch file, and fails all day.
_GENERATED = ("<string>", "<stdin>", "/tmp/tmp", "/sandbox")
_TRAINING_CALL = pattern(r", in (?:train|fit|_inner_training_loop)$|[tT]rainer\w*\.(?:train|fit)\(")
_SAVING_CALL = pattern(r", in \w*(?:save|checkpoint)\w*$")
# What launchers raise when a worker has failed. It is fatal, but says nothing of the cause.
_WRAPPER = pattern(
    r"Error executing job with overrides|\S*(?:ChildFailedError|RayTaskError|ActorDiedError"
    r"|RayActorError|JobException|ProcessRaisedException|ProcessExitedException)"
    r"|subprocess\.CalledProcessError: Command '\['[^']*(?:python[\d.]*|deepspeed|torchrun)'"
)
_LAUNCHER_GAVE_UP = pattern(r"Error executing job with overrides|\S*ChildFailedError")
_JOB_ENDED = pattern(
    r"Watchdog caught collective operation timeout.*"
    r"|Detected \d+ oom[-_]kill event.*"
    r"|\*\*\* (?:JOB|STEP) \S+ ON \S+ CANCELLED.*"
    r"|^srun: error: .*(?:Killed|Out Of Memory|Exited with exit code|Segmentation fault).*"
    r"|(?<=traceback : )Signal \d+ \(SIG(?!TERM)\w+\) received"
)
_PROCESS_DIED = pattern(
    r"line \d+: +\d+ (?:Killed|Segmentation fault|Aborted|Bus error)\b"
    r"|^Segmentation fault.*|^Fatal Python error.*"
    r"|^[\w.]*Error: .*(?i:out of memory).*"
)
_HINTS = pattern("Watchdog|oom|CANCELLED|Killed|fault|Abort|Bus e|Fatal|srun|emory|Signal")
_RANK = pattern(r"(?i)\[rank ?(\d{1,6})\]")
_MOST_CHARACTERS = 200
_LONGEST_MASKED = 1000
_MOST_KINDS = 2000
_MOST_REPEATS = 3
_MOST_WRITERS = 1000


@dataclass
class _Traceback:
    host: str
    from_the_top: bool | None = None
    in_training: bool = False
    in_saving: bool = False
    place: str = ""
    # The first exception of a chain, which is the innermost.
    first: Error | None = None
    is_open: bool = True


class ErrorWatch:
    def __init__(self) -> None:
        # The likeliest cause among the errors since the last progress.
        self.error: Error | None = None
        self.count = 0
        self._writer = ""
        self._rank: tuple[bool, ...] = ()
        self._tracebacks: dict[str, _Traceback] = {}
        self._kinds: dict[str, Fatality] = {}
        self._repeats: Counter[tuple[str, str]] = Counter()
        self._survived: set[str] = set()
        self._survives_fatal_text = False

    def went_on(self) -> None:
        """Training has made progress, so the errors so far were not its end."""
        if self._kinds:
            if len(self._survived) < _MOST_KINDS:
                self._survived.update(self._kinds)
            self._survives_fatal_text |= Fatality.LIKELY in self._kinds.values()
        self.restarted()

    def restarted(self) -> None:
        self.error, self._rank, self._kinds, self._tracebacks = None, (), {}, {}
        self._repeats.clear()

    def see(self, line: Line) -> None:
        writer, text = line
        self._writer = writer
        open_one = self._tracebacks.get(writer)
        if "Traceback" in text and (start := _TRACEBACK.match(text)):
            if not (open_one and open_one.is_open and open_one.first):
                open_one = _Traceback(start[1] or "")
            open_one.from_the_top = None
            if len(self._tracebacks) < _MOST_WRITERS:
                self._tracebacks[writer] = open_one
        elif open_one and text.startswith(open_one.host) and self._follow(open_one, line):
            return
        elif _LAUNCHER_GAVE_UP.match(text):
            self._note(Error(text.partition(":")[0]), fatal=True, sure=True, is_wrapper=True)
        elif text == "Killed":
            self._note(Error(text), fatal=False, sure=False)
        elif _HINTS.search(text) and not text.startswith(TABLE_EDGE):
            ended = _JOB_ENDED.search(text)
            if match := ended or _PROCESS_DIED.search(text):
                error = Error(match[0], _rank_in(writer + text[: match.start()]))
                self._note(error, fatal=True, sure=bool(ended))

    def _follow(self, traceback: _Traceback, line: Line) -> bool:
        """Returns whether the line is part of the traceback."""
        text = line.text.removeprefix(traceback.host)
        if not traceback.is_open:
            traceback.is_open = bool(_CHAINED.match(text))
            return traceback.is_open
        if text.startswith(" "):
            if frame := _FRAME.match(text):
                traceback.place = f"{frame['file'].rpartition('/')[2]} line {frame['line']}"
                if traceback.from_the_top is None:
                    top = frame["function"] in _TOP_FUNCTIONS
                    traceback.from_the_top = top and not frame["file"].startswith(_GENERATED)
            traceback.in_training |= bool(_TRAINING_CALL.search(text))
            traceback.in_saving |= bool(_SAVING_CALL.search(text))
            return bool(frame) or "traceback :" not in text
        if not _EXCEPTION.match(text):
            return False
        is_wrapper = bool(_WRAPPER.match(text))
        error = Error(
            text, _rank_in(traceback.host + line.writer), traceback.place, traceback.in_saving
        )
        if is_wrapper:
            # Ray prints the worker's own frames and error after its wrapper.
            traceback.from_the_top, error = True, Error(text)
        else:
            traceback.is_open = False
            error = traceback.first = traceback.first or error
        fatal = bool(traceback.from_the_top)
        sure = fatal and (traceback.in_training or bool(_LAUNCHER_GAVE_UP.match(text)))
        self._note(error, fatal, sure, is_wrapper)
        return True

    def _note(self, error: Error, fatal: bool, sure: bool, is_wrapper: bool = False) -> None:
        """`fatal` text ends some process. It is `sure` if that process is the trainer."""
        kind = re.sub(r"\d+", "", f"{fatal} {sure} {error.text.partition(':')[0]} {error.place}")
        if len(self._repeats) < _MOST_KINDS:
            self._repeats[kind, self._writer] += 1
        # A process dies only once, so an error that it keeps printing is not its own end.
        is_new = kind not in self._survived and (
            sure or self._repeats[kind, self._writer] < _MOST_REPEATS
        )
        fatality = Fatality.POSSIBLE if is_new else Fatality.SURVIVED_BEFORE
        if is_new and fatal and (sure or not self._survives_fatal_text):
            fatality = Fatality.NEARLY_SURE if sure else Fatality.LIKELY
        if kind in self._kinds or len(self._kinds) < _MOST_KINDS:
            self._kinds[kind] = fatality
        # Of fatal errors that are equally telling, the first is the cause of the rest.
        rank = (is_new, not is_wrapper, sure, fatal)
        is_better = rank > self._rank or (rank == self._rank and not fatal)
        best = error if is_better or self.error is None else self.error
        self._rank, fatality = max(rank, self._rank), max(self._kinds.values())
        # Imported here, since most logs hold no error, and its patterns are slow to compile.
        from rlwatch_tui.text.secrets import masked

        self.error = best._replace(
            text=masked(best.text[:_LONGEST_MASKED])[:_MOST_CHARACTERS].strip(), fatality=fatality
        )
        self.count += 1


def _rank_in(text: str) -> int | None:
    match = _RANK.search(text)
    return int(match[1]) if match else None

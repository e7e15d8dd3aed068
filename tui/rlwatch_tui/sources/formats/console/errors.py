"""The error that a console log ends with, and how sure it is to have ended the trainer."""

import re
from collections import Counter
from dataclasses import dataclass

from rlwatch_tui.sources.formats.console.lines import TABLE_EDGE, Line
from rlwatch_tui.store.errors import Error, Fatality
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.text.secrets import masked

# pdsh, which DeepSpeed launches with, puts the host before each line.
_TRACEBACK = pattern(r"([\w.-]+: (?:\[rank\d+\]: ?)?)?Traceback \(most recent call last\)")
_EXCEPTION = pattern(r"(?:[A-Za-z_]\w*\.)*_?[A-Z]\w*[a-z](?:\([\w.]*\))?(?::|$)")
_FRAME = pattern(r'\s+File "(?P<file>[^"]*)", line (?P<line>\d{1,9}), in (?P<function>\S+)')
_CHAINED = pattern(r"During handling of the above|The above exception was the direct")
# An error that nothing caught has come all the way up to the script.
_TOP_FUNCTIONS = ("<module>", "_run_module_as_main")
# Code that the model wrote is run from a string or a scratch file, and fails all day.
_GENERATED_FILES = ("<string>", "<stdin>", "/tmp/tmp", "/sandbox")
_TRAINING_CALL = pattern(r", in (?:train|fit|_inner_training_loop)$|[tT]rainer\w*\.(?:train|fit)\(")
_SAVING_CALL = pattern(r", in \w*(?:save|checkpoint)\w*$")
# What launchers raise when a worker has failed. It is fatal, but says nothing of the cause.
_WRAPPER_ERROR = pattern(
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
# A quick test that spares most lines the two patterns above.
_DEATH_WORDS = pattern("Watchdog|oom|CANCELLED|Killed|fault|Abort|Bus e|Fatal|srun|emory|Signal")
_RANK = pattern(r"(?i)\[rank ?(\d{1,6})\]")
_MAX_SHOWN_CHARACTERS = 200
_MAX_MASKED_CHARACTERS = 1000
_MAX_KINDS = 2000
_MAX_REPEATS = 3
_MAX_WRITERS = 1000


@dataclass
class _Traceback:
    # What pdsh puts before each of its lines.
    host: str
    # Whether the error came all the way up to the script. None until the first frame is seen.
    is_uncaught: bool | None = None
    in_training: bool = False
    in_saving: bool = False
    # The file and line of the innermost frame so far.
    place: str = ""
    # The first exception of a chain, which is the innermost.
    first_error: Error | None = None
    # More of its lines are expected: it has not reached its exception, or a chained one follows.
    is_open: bool = True


class ErrorTracker:
    def __init__(self) -> None:
        # The likeliest cause among the errors since the last progress.
        self.error: Error | None = None
        # How many errors the log has shown in all.
        self.count = 0
        # How well `error` explains a crash. Higher is better.
        self._priority: tuple[int, ...] = ()
        # The latest traceback of each process.
        self._tracebacks: dict[str, _Traceback] = {}
        # The errors since the last progress. Those that differ only in numbers are of one kind.
        self._kinds: dict[str, Fatality] = {}
        # How often each kind was printed by each process.
        self._repeats: Counter[tuple[str, str]] = Counter()
        self._survived_kinds: set[str] = set()
        # Training has gone on after an error that looked fatal, so the next such may not be.
        self._survived_likely_error = False

    def note_progress(self) -> None:
        """Training has made progress, so the errors so far were not its end."""
        if self._kinds:
            if len(self._survived_kinds) < _MAX_KINDS:
                self._survived_kinds.update(self._kinds)
            if Fatality.LIKELY in self._kinds.values():
                self._survived_likely_error = True
        self.note_restart()

    def note_restart(self) -> None:
        """Forget the errors so far, without counting them as survived."""
        self.error = None
        self._priority = ()
        self._kinds = {}
        self._tracebacks = {}
        self._repeats.clear()

    def add_line(self, line: Line) -> None:
        writer, text = line
        if "Traceback" in text and (start := _TRACEBACK.match(text)):
            self._start_traceback(writer, host=start[1] or "")
            return
        traceback = self._tracebacks.get(writer)
        if traceback and text.startswith(traceback.host) and self._extend(traceback, line):
            return
        if _LAUNCHER_GAVE_UP.match(text):
            error = Error(text.partition(":")[0])
            self._add_error(error, writer, Fatality.NEARLY_SURE, is_wrapper=True)
        elif text == "Killed":
            self._add_error(Error(text), writer, Fatality.POSSIBLE)
        elif not text.startswith(TABLE_EDGE) and _DEATH_WORDS.search(text):
            if match := _JOB_ENDED.search(text):
                self._add_error(_error_in(line, match), writer, Fatality.NEARLY_SURE)
            elif match := _PROCESS_DIED.search(text):
                self._add_error(_error_in(line, match), writer, Fatality.LIKELY)

    def _start_traceback(self, writer: str, host: str) -> None:
        previous = self._tracebacks.get(writer)
        if previous and previous.is_open and previous.first_error:
            # It is chained to the previous one.
            previous.is_uncaught = None
        elif len(self._tracebacks) < _MAX_WRITERS:
            self._tracebacks[writer] = _Traceback(host)

    def _extend(self, traceback: _Traceback, line: Line) -> bool:
        """Returns whether the line is part of the traceback."""
        text = line.text.removeprefix(traceback.host)
        if not traceback.is_open:
            traceback.is_open = bool(_CHAINED.match(text))
            return traceback.is_open
        if text.startswith(" "):
            return _add_indented_line(traceback, text)
        if not _EXCEPTION.match(text):
            return False
        is_wrapper = bool(_WRAPPER_ERROR.match(text))
        if is_wrapper:
            # Ray prints the worker's own frames and error after its wrapper, so it stays open.
            traceback.is_uncaught = True
            error = Error(text)
        else:
            traceback.is_open = False
            if traceback.first_error is None:
                rank = _rank_in(traceback.host + line.writer)
                traceback.first_error = Error(text, rank, traceback.place, traceback.in_saving)
            error = traceback.first_error
        if not traceback.is_uncaught:
            apparent = Fatality.POSSIBLE
        elif traceback.in_training or _LAUNCHER_GAVE_UP.match(text):
            apparent = Fatality.NEARLY_SURE
        else:
            apparent = Fatality.LIKELY
        self._add_error(error, line.writer, apparent, is_wrapper)
        return True

    def _add_error(
        self, error: Error, writer: str, apparent: Fatality, is_wrapper: bool = False
    ) -> None:
        """`apparent` is how fatal the text alone looks. What the run survived can lower it."""
        error_type = error.text.partition(":")[0]
        kind = re.sub(r"\d+", "", f"{apparent.name} {error_type} {error.place}")
        if len(self._repeats) < _MAX_KINDS:
            self._repeats[kind, writer] += 1
        fatality = self._fatality(kind, writer, apparent)
        if kind in self._kinds or len(self._kinds) < _MAX_KINDS:
            self._kinds[kind] = fatality
        priority = (fatality is not Fatality.SURVIVED_BEFORE, not is_wrapper, apparent)
        # Of fatal errors that are equally telling, the first is the cause of the rest.
        wins_tie = priority == self._priority and apparent is Fatality.POSSIBLE
        cause = self.error
        if cause is None or priority > self._priority or wins_tie:
            cause = error
        self._priority = max(priority, self._priority)
        self.error = cause._replace(text=_shown(cause.text), fatality=max(self._kinds.values()))
        self.count += 1

    def _fatality(self, kind: str, writer: str, apparent: Fatality) -> Fatality:
        if kind in self._survived_kinds:
            return Fatality.SURVIVED_BEFORE
        if apparent is Fatality.NEARLY_SURE:
            return apparent
        # A process dies only once, so an error that it keeps printing is not its own end.
        if self._repeats[kind, writer] >= _MAX_REPEATS:
            return Fatality.SURVIVED_BEFORE
        if self._survived_likely_error:
            return Fatality.POSSIBLE
        return apparent


def _add_indented_line(traceback: _Traceback, text: str) -> bool:
    """Take in a frame or its line of code. Returns whether the line is part of the traceback."""
    frame = _FRAME.match(text)
    if frame:
        file_name = frame["file"].rpartition("/")[2]
        traceback.place = f"{file_name} line {frame['line']}"
        if traceback.is_uncaught is None:
            is_generated = frame["file"].startswith(_GENERATED_FILES)
            traceback.is_uncaught = frame["function"] in _TOP_FUNCTIONS and not is_generated
    if _TRAINING_CALL.search(text):
        traceback.in_training = True
    if _SAVING_CALL.search(text):
        traceback.in_saving = True
    # torchrun's report of a failed worker is indented too, and names the signal after this.
    return frame is not None or "traceback :" not in text


def _error_in(line: Line, match: re.Match[str]) -> Error:
    return Error(match[0], _rank_in(line.writer + line.text[: match.start()]))


def _rank_in(text: str) -> int | None:
    match = _RANK.search(text)
    return int(match[1]) if match else None


def _shown(text: str) -> str:
    return masked(text[:_MAX_MASKED_CHARACTERS])[:_MAX_SHOWN_CHARACTERS].strip()

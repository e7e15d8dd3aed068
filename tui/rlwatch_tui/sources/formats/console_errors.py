"""Telling the error that ended a run from one that it survived."""

import re
from typing import NamedTuple

# pdsh, which DeepSpeed launches with, puts the host before each line.
_TRACEBACK = re.compile(r"([\w.-]+: (?:\[rank\d+\]: ?)?)?Traceback \(most recent call last\)")
_EXCEPTION = re.compile(r"[A-Za-z_][\w.]*[a-z](?:\([\w.]*\))?(?::|$)")
_FRAME = re.compile(r'\s+File "(?P<file>[^"]*)", line \d+, in (?P<function>\S+)')
# An error that nothing caught has come all the way up to the script.
_TOP_FUNCTIONS = ("<module>", "_run_module_as_main")
_LAUNCHER_GAVE_UP = re.compile(r"Error executing job with overrides|\S*ChildFailedError")
_FATAL = re.compile(
    r"Watchdog caught collective operation timeout.*"
    r"|Detected \d+ oom[-_]kill event.*"
    r"|\*\*\* (?:JOB|STEP) \S+ ON \S+ CANCELLED.*"
    r"|^srun: error: .*(?:Killed|Out Of Memory|Exited with exit code|Segmentation fault).*"
    r"|line \d+: +\d+ (?:Killed|Segmentation fault|Aborted|Bus error)\b"
    r"|^Segmentation fault.*|^Fatal Python error.*"
)
_FATAL_HINTS = (
    "Watchdog",
    "oom",
    "CANCELLED",
    "Killed",
    "fault",
    "Abort",
    "Bus e",
    "Fatal",
    "srun",
)
_OUT_OF_MEMORY = re.compile(r"[\w.]*(?:OutOfMemoryError|Error): .*out of memory.*", re.IGNORECASE)
_MOST_CHARACTERS = 200


class Error(NamedTuple):
    text: str
    certain: bool


class ErrorWatch:
    def __init__(self) -> None:
        self.error: Error | None = None
        self._in_traceback = False
        self._host = ""
        self._from_the_top: bool | None = None
        self._survives_errors = False

    def went_on(self) -> None:
        """Training has made progress, so any error so far was not the end."""
        self._survives_errors |= self.error is not None
        self.error, self._in_traceback = None, False

    def restarted(self) -> None:
        self.error, self._in_traceback = None, False

    def see(self, line: str) -> None:
        if "Traceback" in line and (start := _TRACEBACK.match(line)):
            self._in_traceback, self._from_the_top, self._host = True, None, start[1] or ""
        elif self._in_traceback and line.startswith(self._host) and line != self._host.strip():
            self._see_traceback(line.removeprefix(self._host))
        elif line == "Killed":
            self._note(line, certain=False)
        elif _LAUNCHER_GAVE_UP.match(line):
            self._in_traceback, self._from_the_top = False, None
            self.error = Error(self.error.text if self.error else "", certain=True)
        elif (
            any(hint in line for hint in _FATAL_HINTS)
            and line[0] != "│"
            and (match := _FATAL.search(line))
        ):
            self._note(match[0], certain=True)
        elif "emory" in line and (match := _OUT_OF_MEMORY.match(line)):
            self._note(match[0], certain=not self._survives_errors)

    def _see_traceback(self, line: str) -> None:
        frame = _FRAME.match(line)
        if frame and self._from_the_top is None:
            # Code that the model wrote is run from a string or a scratch file, and fails all day.
            generated = frame["file"].startswith(("<string>", "<stdin>", "/tmp/tmp", "/sandbox"))
            self._from_the_top = frame["function"] in _TOP_FUNCTIONS and not generated
        elif _EXCEPTION.match(line):
            self._in_traceback = False
            self._note(line, certain=bool(self._from_the_top) and not self._survives_errors)

    def _note(self, text: str, certain: bool) -> None:
        """The first fatal error is the cause; what launchers print after it is not."""
        earlier = self.error
        if earlier and earlier.text and (earlier.certain or _LAUNCHER_GAVE_UP.match(text)):
            text = earlier.text
        self.error = Error(
            text[:_MOST_CHARACTERS].strip(), certain or bool(earlier and earlier.certain)
        )

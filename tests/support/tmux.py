"""A private tmux server, for running the real command in a real terminal."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.waiting import wait_until

RLWATCH = str(Path(sys.executable).with_name("rlwatch"))


class Pane:
    def __init__(self, command, size=(80, 24), env=None, cwd=None):
        """`command` is a list of words, or a line for the shell."""
        # A socket's path must be short.
        self._folder = tempfile.TemporaryDirectory(prefix="tmux-", dir="/tmp")
        self._socket = os.path.join(self._folder.name, "socket")
        line = command if isinstance(command, str) else "exec " + shlex.join(map(str, command))
        exports = "".join(f"export {k}={shlex.quote(v)}; " for k, v in (env or {}).items())
        self.tmux(
            *("set", "-g", "default-shell", "/bin/sh", ";"),
            *("set", "-g", "status", "off", ";"),
            *("set", "-g", "remain-on-exit", "on", ";"),
            *("set", "-g", "default-terminal", "tmux-256color", ";"),
            *("new-session", "-d", "-x", size[0], "-y", size[1], "-c", cwd or os.getcwd()),
            exports + line,
        )

    def tmux(self, *words):
        command = ["tmux", "-u", "-f", os.devnull, "-S", self._socket, *map(str, words)]
        env = {k: v for k, v in os.environ.items() if k not in ("NO_COLOR", "COLUMNS", "LINES")}
        return subprocess.run(command, capture_output=True, check=True, env=env).stdout.decode()

    def attach_command(self):
        return ["env", "-u", "TMUX", "tmux", "-S", self._socket, "attach"]

    def text(self, colours=False):
        return self.tmux("capture-pane", "-p", *(["-e", "-N"] if colours else []))

    def words(self):
        """The screen's text with its line breaks and padding folded away."""
        return " ".join(self.text().split())

    def ask(self, name):
        return self.tmux("display-message", "-p", f"#{{{name}}}").strip()

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def wait_for(self, text, seconds=30):
        wait_until(lambda: text in self.words(), seconds, describe=self.text)

    def close(self):
        if os.path.exists(self._socket):
            self.tmux("kill-server")
        self._folder.cleanup()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

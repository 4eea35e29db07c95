"""Running the real `moorage` command."""

import json
import os
import pty
import select
import subprocess
import sys
import time

MOORAGE = (sys.executable, "-m", "moorage")


def moorage(*arguments, environ=None, stdin=""):
    return subprocess.run(
        [*MOORAGE, *map(str, arguments)],
        env=os.environ | (environ or {}),
        input=stdin,
        capture_output=True,
        text=True,
        errors="surrogateescape",
        check=False,
    )


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


class InTerminal:
    """The command on a pseudo-terminal of its own."""

    def __init__(self, *arguments, environ=None, program=MOORAGE):
        self.screen = ""
        self._read_to = 0
        self._terminal, child = pty.openpty()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *program, *map(str, arguments)],
            env=os.environ | {"TERM": "xterm"} | (environ or {}),
            stdin=child,
            stdout=child,
            stderr=child,
        )
        os.close(child)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        os.close(self._terminal)

    def expect(self, text):
        deadline = time.monotonic() + 60
        while text not in self.screen[self._read_to :]:
            assert self._read(deadline), f"{text!r} never appeared in {self.screen!r}"
        self._read_to = self.screen.index(text, self._read_to) + len(text)

    def type(self, keys):
        os.write(self._terminal, keys.encode())

    def finish(self):
        deadline = time.monotonic() + 60
        while self._read(deadline):
            pass
        return self.process.wait(10)

    def _read(self, deadline):
        if not select.select([self._terminal], [], [], max(deadline - time.monotonic(), 0))[0]:
            return False
        try:
            data = os.read(self._terminal, 65536)
        except OSError:
            return False
        self.screen += data.decode(errors="replace")
        return bool(data)

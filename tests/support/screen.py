"""The `moorage` command in a terminal emulator."""

import fcntl
import struct
import termios
import time

import pyte

from tests.support.command_line import InTerminal


class _Emulator(pyte.HistoryScreen):
    def select_graphic_rendition(self, *attributes, private=False):
        """Vim asks about the keyboard with a private form, on which pyte would fail."""
        if not private:
            super().select_graphic_rendition(*attributes)


class OnScreen(InTerminal):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.emulator = _Emulator(80, 24, history=1000)
        self._stream, self._fed = pyte.Stream(self.emulator), 0
        self.resize(80)

    def resize(self, columns, rows=24):
        self.emulator.resize(rows, columns)
        fcntl.ioctl(self._terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    @property
    def lines(self):
        """What has scrolled away, and then what is on the screen."""
        self._stream.feed(self.screen[self._fed :])
        self._fed = len(self.screen)
        gone = ("".join(row[x].data for x in range(80)) for row in self.emulator.history.top)
        return (
            "\n".join(line.rstrip() for line in (*gone, *self.emulator.display))
            .rstrip()
            .split("\n")
        )

    @property
    def is_echoing(self):
        return bool(termios.tcgetattr(self._terminal)[3] & termios.ECHO)

    def wait_for(self, text):
        self._until(lambda: text in "\n".join(self.lines))

    def wait_for_prompt(self, after):
        """Until `after` has been shown, and nothing runs."""
        self.wait_for(after)
        self._until(lambda: self.lines[-1] == ">" and "Esc to" not in self.lines[-2])

    def _until(self, is_done):
        deadline = time.monotonic() + 60
        while not is_done():
            assert self._read(deadline), "\n".join(self.lines)

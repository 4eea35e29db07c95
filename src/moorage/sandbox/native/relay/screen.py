"""Putting back the modes of the user's screen that a program has left switched."""

import re

# DEC private modes, and the keyboard protocols of kitty and xterm.
_SWITCH = re.compile(rb"\x1b\[(?:\?([\d;]{1,40})([hl])|([<>])\d{0,4}u|>4;?(\d?)m)")
_LONGEST = 48
_ON_AT_FIRST = {b"7", b"25"}  # Wrapping, and the cursor.
# Cursor keys, the alternate screen, the mouse, focus, pasting, held updates and theme reports.
_OFF_AT_FIRST = set(
    b"1 47 1047 1049 9 1000 1002 1003 1005 1006 1015 1016 1004 2004 2026 2031".split()
)


class Screen:
    def __init__(self) -> None:
        self._switched: set[bytes] = set()
        self._keyboard_levels = 0
        self._has_other_keys = self._has_escapes = False
        self._tail = b""

    def note(self, output: bytes) -> None:
        data, end = self._tail + output, 0
        self._has_escapes |= b"\x1b" in data
        for found in _SWITCH.finditer(data):
            modes, how, keyboard, other_keys = found.groups()
            end = found.end()
            if keyboard:
                self._keyboard_levels = max(self._keyboard_levels + (keyboard == b">") * 2 - 1, 0)
            elif modes is None:
                self._has_other_keys = other_keys not in (b"", b"0")
            for mode in modes.split(b";") if modes else ():
                self._switched.discard(mode)
                if mode in (_OFF_AT_FIRST if how == b"h" else _ON_AT_FIRST):
                    self._switched.add(mode)
        self._tail = data[max(end, len(data) - _LONGEST) :]

    @property
    def may_answer(self) -> bool:
        """Whether the terminal may have been asked something, which it answers as if typed."""
        return self._has_escapes

    def resetting(self) -> bytes:
        parts = [b"\x1b[<u"] * min(self._keyboard_levels, 8) + [b"\x1b[>4m"] * self._has_other_keys
        for mode in sorted(self._switched):
            parts.append(b"\x1b[?%s%s" % (mode, b"h" if mode in _ON_AT_FIRST else b"l"))
        return b"".join(parts) + b"\x1b[m" * self._has_escapes

"""Comments that turn rules off and on, such as `<!-- moorage: off Spelling -->`."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_SWITCH = re.compile(
    r"(?:<!--|\{?/\*|//|[%#])[ \t]*moorage:[ \t]*(?P<verb>off|on|ignore)\b"
    r"(?P<rules>(?:[ \t,]+\w+(?:-\w+)*)*+)[ \t]*(?:-->|\*/\}?)?",
    re.IGNORECASE,
)
_REST_OF_LINE = re.compile(r"[^\r\n]*")
_SPACE = re.compile(r"\s*")


class Switch(NamedTuple):
    start: int
    end: int
    verb: str
    rules: frozenset[str]  # As `rule_key` gives them. Empty for every rule.

    def shifted(self, by: int) -> "Switch":
        return self._replace(start=self.start + by, end=self.end + by)


def rule_key(name: str) -> str:
    """`RepeatedWords`, `repeated-words` and `repeated_words` name the same rule."""
    return re.sub(r"[-_\s]", "", name).lower()


def is_switch(line: str) -> bool:
    return bool(_SWITCH.match(line))


def switches_in(text: str, start: int, end: int) -> Iterator[Switch]:
    for match in _SWITCH.finditer(text, start, end):
        rules = frozenset(map(rule_key, match["rules"].replace(",", " ").split()))
        yield Switch(*match.span(), match["verb"].lower(), rules)


class _State(NamedTuple):
    """Either every rule is off but `exceptions`, or only those are."""

    is_off: bool = False
    exceptions: frozenset[str] = frozenset()

    def after(self, switch: Switch) -> "_State":
        turns_off = switch.verb == "off"
        if not switch.rules:
            return _State(turns_off)
        if turns_off == self.is_off:
            return _State(self.is_off, self.exceptions - switch.rules)
        return _State(self.is_off, self.exceptions | switch.rules)


class Switches:
    """The switches of one document, in order."""

    def __init__(self, text: str, switches: Iterable[Switch]) -> None:
        self._starts, self._states = [0], [_State()]
        self._lines: list[Switch] = []  # Each `ignore`, moved to the line that it is about.
        for switch in switches:
            if switch.verb == "ignore":
                self._lines.append(_on_its_line(text, switch))
            else:
                self._starts.append(switch.start)
                self._states.append(self._states[-1].after(switch))

    def is_off(self, rule: str, at: int) -> bool:
        if len(self._states) == 1 and not self._lines:
            return False
        key, state = rule_key(rule), self._states[bisect_right(self._starts, at) - 1]
        return state.is_off != (key in state.exceptions) or any(
            line.start <= at <= line.end and (key in line.rules or not line.rules)
            for line in self._lines
        )


def _on_its_line(text: str, switch: Switch) -> Switch:
    """A comment that is alone on its line is about the next line that is not blank."""
    start = text.rfind("\n", 0, switch.start) + 1
    start = max(text.rfind("\r", start, switch.start) + 1, start)
    end = _end_of(_REST_OF_LINE, text, switch.end)
    if not (text[start : switch.start] + text[switch.end : end]).strip(" \t>\ufeff"):
        end = _end_of(_REST_OF_LINE, text, _end_of(_SPACE, text, end))
    return switch._replace(start=start, end=end)


def _end_of(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at

"""Taking secrets out of whatever a service sends back, in the encodings that services use."""

import base64
import logging
import re
import weakref
from collections.abc import Iterator
from html.entities import codepoint2name

MARK = "[secret]"

# Anything shorter would turn up by chance: a secret, and a run of its base64 or hex.
_SHORTEST = 4
_SHORTEST_ENCODED = 8
_LIBRARIES = ("mcp", "client", "httpx2", "httpcore2")
_JSON_ESCAPES = {"\n": "n", "\r": "r", "\t": "t"}


class Scrubber:
    def __init__(self) -> None:
        self._patterns: dict[str, list[re.Pattern[bytes]]] = {}
        _LOG_FILTER.scrubbers.add(self)

    def add(self, secret: str) -> None:
        if len(secret) >= _SHORTEST and secret not in self._patterns:
            patterns = [re.compile(each) for each in dict.fromkeys(_forms(secret))]
            # The longest first, so that a secret within another does not leave the rest of that.
            known = [*self._patterns.items(), (secret, patterns)]
            self._patterns = dict(sorted(known, key=lambda pair: -len(pair[0])))

    def data(self, data: bytes) -> bytes:
        for patterns in self._patterns.values():
            for pattern in patterns:
                data = pattern.sub(MARK.encode(), data)
        return data

    def text(self, text: str) -> str:
        return self.data(text.encode(errors="replace")).decode(errors="replace")


def _forms(secret: str) -> Iterator[bytes]:
    raw = secret.encode()
    yield _spelled(secret)
    yield re.escape(secret.encode("utf-16-le")[:-1])
    yield b"".join(b"%%(?i:%02x)" % byte for byte in raw)
    yield b"".join(rb"\\u(?i:%04x)" % ord(each) for each in secret)
    if 2 * len(raw) >= _SHORTEST_ENCODED:
        yield from (raw.hex().encode(), raw.hex().upper().encode())
    # Inside longer base64, it may begin at any of three offsets. The ends mix with neighbours.
    for offset in range(3):
        encoded = base64.b64encode(bytes(offset) + raw).decode()
        own = encoded[(0, 2, 3)[offset] : (offset + len(raw)) * 4 // 3]
        if len(own) >= _SHORTEST_ENCODED:
            yield _spelled(own)
            yield _spelled(own.replace("+", "-").replace("/", "_"))


def _spelled(text: str) -> bytes:
    """Encoders leave letters and digits alone, and each escapes its own choice of the rest."""
    return b"".join(
        each.encode() if each.isascii() and each.isalnum() else _escapes(each) for each in text
    )


def _escapes(character: str) -> bytes:
    raw, number = character.encode(), ord(character)
    units = re.findall("....", character.encode("utf-16-be").hex())
    forms = [
        b"".join(b"%%(?:25)?(?i:%02x)" % byte for byte in raw),
        b"".join(rb"\\{1,4}u(?i:%s)" % unit.encode() for unit in units),
        b"".join(rb"\\{1,4}x(?i:%02x)" % byte for byte in raw),
        b"&#0*%d;|&#(?i:x0*%x);" % (number, number),
    ]
    if name := {39: "apos", **codepoint2name}.get(number):
        forms.append(b"&%s;" % name.encode())
    if character in _JSON_ESCAPES:
        forms.append(rb"\\{1,4}" + _JSON_ESCAPES[character].encode())
    if character == " ":
        forms.append(rb"\+")
    return b"(?:%s)" % b"|".join([*forms, rb"\\{0,7}" + re.escape(raw)])


class _LogFilter(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self.scrubbers = weakref.WeakSet[Scrubber]()

    def filter(self, record: logging.LogRecord) -> bool:
        text = logging.Formatter().format(record)
        for scrubber in self.scrubbers:
            text = scrubber.text(text)
        record.msg, record.args, record.exc_info, record.exc_text = text, None, None, None
        return True


_LOG_FILTER = _LogFilter()


def scrub_library_logs() -> None:
    """The HTTP and MCP libraries log replies. Call this once they are loaded."""
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] in _LIBRARIES:
            logging.getLogger(name).addFilter(_LOG_FILTER)
    # With no handler at all, Python would print the SDK's tracebacks on the user's terminal.
    for logger in map(logging.getLogger, _LIBRARIES):
        if not logger.handlers:
            logger.addHandler(logging.NullHandler())

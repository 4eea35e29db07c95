"""What passed between the kit and a subject, and the removal of secrets from it."""

import json
import re
from collections import deque
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

from moorage.core.text import valid_text

REMOVED = "[removed]"

_KEPT_ENTRIES = 200
# Far more than a report shows, since a secret that was cut in two would not be recognised.
_KEPT_CHARACTERS = 32_768
_SHORTEST_SECRET = 4
_USUAL_ENDINGS = (
    "token|secret|password|authorization|cookie|signature|nonce|(?:api|private)[_-]?key"
)
_VALUE = (
    r"""\\"(?:(?!\\").)*(?:\\")?|"(?:[^"\\\n]|\\.)*"?|'[^'\n]*'?"""
    r"""|(?:Bearer|Basic) +\[removed\]|\[(?:\[removed\]|[^\]\n])*\]?"""
    # An object is left for its members to be judged by their own names.
    r"""|(?!\{\s*\\?["'}])(?:(?:Bearer|Basic) +)?[^\s,;&"'}\])]+"""
)
_BEARER = re.compile(r"(?<=\bBearer )[\w.~+/=-]{8,}")
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,256}:)[^/\s@]{1,256}(?=@)")


def shown(value: object) -> str:
    """Any value as text. Bytes that are not text are escaped, so secrets in them stay findable."""
    if isinstance(value, str):
        return value[:_KEPT_CHARACTERS]
    if isinstance(value, (bytes, bytearray, memoryview)):
        return repr(bytes(value[:_KEPT_CHARACTERS]))[2:-1]
    try:
        return json.dumps(value, ensure_ascii=False)[:_KEPT_CHARACTERS]
    except (TypeError, ValueError):
        return repr(value)[:_KEPT_CHARACTERS]
    except RecursionError:
        return "a value nested too deeply to show"


class Secrets:
    """Removes the values that it was told of, and whatever follows a name such as `token`."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._values: set[str] = set()
        endings = "|".join([_USUAL_ENDINGS, *(rf"\b{re.escape(name)}" for name in names)])
        self._named = re.compile(rf"""((?:{endings})\\?["']? ?[:=] ?)({_VALUE})""", re.IGNORECASE)

    def add(self, secret: str | bytes) -> None:
        if len(secret) < _SHORTEST_SECRET:
            return  # Removing it would remove ordinary words too.
        raw = secret.encode(errors="surrogatepass") if isinstance(secret, str) else secret
        text = secret if isinstance(secret, str) else secret.decode(errors="replace")
        self._values |= {text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}
        self._values |= {shown(raw), raw.hex(), quote(raw, safe=""), quote(raw), quote_plus(raw)}

    def without_values(self, text: str) -> str:
        for value in sorted((v for v in self._values if v in text), key=len, reverse=True):
            text = text.replace(value, REMOVED)
        return valid_text(_URL_PASSWORD.sub(rf"\1{REMOVED}", text))

    def clean(self, text: str, limit: int | None = None) -> str:
        text = _BEARER.sub(REMOVED, self._named.sub(_blank, self.without_values(text)))
        return text if limit is None or len(text) <= limit else text[:limit] + "…"


def _blank(match: re.Match[str]) -> str:
    mark = next((mark for mark in ('\\"', '"', "'") if match[2].startswith(mark)), "")
    return f"{match[1]}{mark}{REMOVED}{mark}"


class Trace:
    """The newest entries, kept whole until the run ends and all its secrets are known."""

    def __init__(self) -> None:
        self._entries: deque[str] = deque(maxlen=_KEPT_ENTRIES)
        self._dropped = 0

    def add(self, mark: str, value: object) -> None:
        self._dropped += len(self._entries) == _KEPT_ENTRIES
        self._entries.append(f"{mark} {shown(value)}")

    def lines(self) -> tuple[str, ...]:
        dropped = [f"({self._dropped:,} earlier entries dropped)"] if self._dropped else []
        return (*dropped, *self._entries)

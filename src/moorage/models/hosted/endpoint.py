"""Where a hosted model is, read from the environment."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from moorage.core.errors import UsageError

# A reasoning model, or a local one reading a long prompt, can be silent for minutes.
DEFAULT_TIMEOUT = 300.0


@dataclass(frozen=True)
class Endpoint:
    """The `*_variable` fields name the settings that an error's remedy points to."""

    url: str = field(repr=False)
    url_variable: str
    key: str = field(repr=False)
    key_variable: str
    headers: Mapping[str, str] = field(repr=False)
    timeout: float
    unknown_model_remedy: str = ""
    other_secrets: tuple[str, ...] = field(default=(), repr=False)

    def at(self, url: str) -> "Endpoint":
        return replace(self, url=url)

    def with_custom_headers(self, environ: Mapping[str, str], variable: str) -> "Endpoint":
        """The variable has a `Name: value` on each line, as the providers' own SDKs read it."""
        custom = {}
        for line in filter(str.strip, environ.get(variable, "").split("\n")):
            header = re.fullmatch(r"([\w!#$%&'*+.^`|~-]+)\s*:([\t -~]*)", line.strip(), re.ASCII)
            if header is None:  # The line is not repeated, since it may hold a secret.
                raise UsageError(
                    f"{variable} has a line that is not a header.",
                    "Write each on a line of its own, in ASCII, as Name: value.",
                )
            custom[header[1].lower()] = header[2].strip()
        secrets = tuple(
            word for value in custom.values() for word in value.split() if len(word) > 7
        )
        return replace(self, headers={**self.headers, **custom}, other_secrets=secrets)

    @property
    def origin(self) -> str:
        """The server's address, without the password or query that its URL may have."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"

    def redact(self, text: str) -> str:
        for secret in (self.key, urlsplit(self.url).password, *self.other_secrets):
            if secret:
                # A placeholder such as "x" must not be struck out of every word that has it.
                edge = r"\b" if secret.isalnum() and len(secret) < 8 else ""
                text = re.sub(edge + re.escape(secret) + edge, "[key]", text)
        return text


def require_model_name(provider: str, model: str) -> None:
    if not model or not model.isprintable():
        raise UsageError(
            f"The model's name is missing or malformed after '{provider}:'.",
            f"Write it as {provider}:NAME.",
        )


def read_key(environ: Mapping[str, str], variable: str, *, required: bool) -> str:
    key = environ.get(variable, "").strip()
    if required and not key:
        raise UsageError(
            f"{variable} is not set.",
            "Set it to your API key, or use --model local, which has none.",
        )
    if not (key.isascii() and key.isprintable()):
        raise UsageError(
            f"{variable} has a character that no key has.", "Copy the key again, on one line."
        )
    return key


def join_url(base: str, path: str, variable: str) -> str:
    """`path` below `base`, keeping its query. A base that already ends in `path` is taken whole."""
    try:
        parts = urlsplit(base)
        sound = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        sound = False
    if not sound or not base.isprintable() or " " in base:
        raise UsageError(f"{variable} is not a URL.", "Write it as http[s]://HOST[:PORT][/PATH].")
    return parts._replace(path=parts.path.rstrip("/").removesuffix(path) + path).geturl()


def read_timeout(environ: Mapping[str, str]) -> float:
    try:
        seconds = float(environ.get("MOORAGE_MODEL_TIMEOUT", "").strip() or DEFAULT_TIMEOUT)
    except ValueError:
        seconds = 0
    if not 0 < seconds < float("inf"):
        raise UsageError(
            "MOORAGE_MODEL_TIMEOUT is not a number of seconds.", "Set it to, say, 600."
        )
    return seconds

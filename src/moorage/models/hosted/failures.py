"""What a server's refusal means: the message for the user, and whether to try again."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from moorage.core.errors import ContextTooLongError, InvalidReplyError, ModelError
from moorage.core.retry_after import retry_after
from moorage.core.text import inert_line
from moorage.models.hosted.endpoint import Endpoint

_DETAIL_LIMIT = 300
_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum (context|prompt|model) length"
    r"|(prompt|input) (is )?too long|exceeds? (the )?(\w+ ){0,3}context (length|window|size|limit)"
    r"|exceeds the maximum number of tokens|request_too_large|longer than the context length"
    r"|model_context_window_exceeded",
    re.IGNORECASE,
)
_STATED_WINDOW = re.compile(
    r"(?:maximum (?:context|prompt|model) length (?:is|of) "
    r"|\"n_ctx\": ?|tokens (?:>|\\u003e) )(\d{3,9})\b"
)
_INVALID_CALL = re.compile(
    r"tool_use_failed|schema_enforcement_failed|malformed_function_call"
    r"|(error parsing|failed to parse) tool.call",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(
    r"insufficient_quota|credit.balance|billing_(error|not_active)"
    r"|(spend|usage)_limit_(exceeded|reached)",
    re.IGNORECASE,
)
_NO_MODEL = re.compile(
    r"model_not_found|(invalid|unknown) model|model\b.{0,200}(not found|not exist)", re.IGNORECASE
)
_PASSING = re.compile(
    r"overloaded|rate.?limit|(server|api|timeout)_error|unavailable|\"code\": ?(408|429|5\d\d)\b",
    re.IGNORECASE,
)
# Servers quote a wrong key with its middle starred out, which still shows both ends.
_MASKED_KEY = re.compile(r"[\w-]{0,20}\*{3,}[\w-]{0,20}")


class TransientError(ModelError):
    """A failure that may pass. `wait` is the server's own estimate, in seconds.

    One that `needs_restart` is retried only for a caller that can drop a reply which has begun.
    """

    def __init__(
        self,
        cause: str,
        remedy: str,
        *,
        wait: float | None = None,
        retries: int = 4,
        needs_restart: bool = False,
    ) -> None:
        super().__init__(cause, remedy)
        self.wait = wait
        self.retries = retries
        self.needs_restart = needs_restart


class RejectedError(ModelError):
    """The server refused a request for a reason that Moorage does not recognise."""


class ConcededError(Exception):
    """The server objected to something that the next attempt leaves out."""

    def __init__(self, notice: str) -> None:
        self.notice = notice


def cut_short(endpoint: Endpoint) -> TransientError:
    cause = f"The reply from {endpoint.origin} was cut short, so no command in it was run."
    return TransientError(cause, "Try again.", retries=2, needs_restart=True)


def cut_at_limit() -> InvalidReplyError:
    cause = "The reply was cut at the model's output limit, so no command in it was run."
    return InvalidReplyError(cause, "Work in smaller steps.")


@dataclass(frozen=True)
class Refusal:
    """An error from the server. `status` is 200 for one that came inside a stream."""

    status: int
    body: str
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def context_window(self) -> int | None:
        """Many servers state it when they refuse a request as too long."""
        stated = _TOO_LONG.search(self.body) and _STATED_WINDOW.search(self.body)
        return int(stated[1]) if stated and self.status != 429 else None

    def explain(self, model: str, endpoint: Endpoint) -> ModelError:
        server, status = endpoint.origin, self.status
        detail = _detail(self.body, endpoint)
        said = f" It said: {detail}" if detail else ""
        check_url = f"Check {endpoint.url_variable}."
        if status == 401 or (status == 403 and not endpoint.key):
            verb = "rejected the API key" if endpoint.key else "wants an API key"
            return ModelError(
                f"{server} {verb} (HTTP {status}).{said}",
                f"Set {endpoint.key_variable} to a valid key.",
            )
        if status == 402 or _NO_CREDIT.search(self.body):
            return ModelError(f"The account at {server} is out of credit.{said}", "Top it up.")
        if status == 413 or (status != 429 and _TOO_LONG.search(self.body)):
            return ContextTooLongError(
                f"The conversation is too long for {model}.{said}",
                "Start a new session, or use a model with a larger context.",
            )
        if _INVALID_CALL.search(self.body):
            cause = f"The model's tool call was not valid, so it was not run.{said}"
            return InvalidReplyError(
                cause, "The arguments must be JSON that fits the tool's schema."
            )
        if status == 404 and re.search("support|image", detail):  # As OpenRouter words it.
            return RejectedError(
                f"{server} refused the request (HTTP 404).{said}", "Use another model."
            )
        if status < 500 and (_NO_MODEL.search(self.body) or (status == 404 and "model" in detail)):
            return ModelError(
                f"{server} has no model '{model.partition(':')[2]}'.{said}",
                endpoint.unknown_model_remedy
                or "Check the name given to --model or MOORAGE_MODEL.",
            )
        if 300 <= status < 400 or status in (404, 405):
            return ModelError(f"{server} has no model API at that path (HTTP {status}).", check_url)
        if status == 200:
            cause = f"{server} failed during the reply.{said}"
            kind = TransientError if _PASSING.search(self.body) else ModelError
            return kind(cause, "Try again.")
        advice = self.headers.get("x-should-retry")  # OpenAI's and Anthropic's own verdict.
        if status in (408, 409, 429) or status >= 500 or advice == "true":
            trouble = "is limiting requests" if status == 429 else "could not answer"
            cause = f"{server} {trouble} (HTTP {status}).{said}"
            if advice == "false":
                return ModelError(cause, "Try again later.")
            return TransientError(cause, "Try again later.", wait=retry_after(self.headers))
        return RejectedError(
            f"{server} refused the request (HTTP {status}).{said}",
            f"Check that {model} supports tools, and that your key may use it.",
        )


def _sentences(body: str) -> Iterator[str]:
    """The server's own, then that of the provider behind it, which OpenRouter passes on."""
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        found = "" if body.lstrip().startswith("<") else body
    if isinstance(found, list) and found:
        found = found[0]
    raw = None
    while isinstance(found, dict):
        if isinstance(metadata := found.get("metadata"), dict):
            raw = metadata.get("raw")
        found = next(
            filter(None, map(found.get, ("error", "Error", "message", "Message", "detail"))), ""
        )
    yield str(found)
    if raw:
        raw = raw if isinstance(raw, str) else json.dumps(raw)
        yield next(_sentences(raw)) or raw


def _detail(body: str, endpoint: Endpoint) -> str:
    """What the server said, made safe to show. A web page says nothing."""
    said = ": ".join(filter(None, _sentences(body)))
    text = " ".join(endpoint.redact(said).split())[:_DETAIL_LIMIT]
    text = inert_line(_MASKED_KEY.sub("[key]", text))
    return text if not text or text.endswith((".", "!", "?")) else f"{text}."

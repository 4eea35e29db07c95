"""What a server's refusal means: the message for the user, and whether to try again."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from moorage.core.errors import ContextTooLongError, ModelError
from moorage.core.retry_after import retry_after
from moorage.core.text import inert_line
from moorage.models.hosted.endpoint import Endpoint

_DETAIL_LIMIT = 300
_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum (context|prompt|model) length"
    r"|(prompt|input) (is )?too long|exceeds? (the )?(\w+ ){0,3}context (length|window|size|limit)"
    r"|exceeds the maximum number of tokens|request_too_large|longer than the context length",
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
_PASSING = re.compile(r"overloaded|rate.?limit|(server|api|timeout)_error", re.IGNORECASE)
# Servers quote a wrong key with its middle starred out, which still shows both ends.
_MASKED_KEY = re.compile(r"[\w-]{0,20}\*{3,}[\w-]{0,20}")


class TransientError(ModelError):
    """A failure that may pass. `wait` is the server's own estimate, in seconds."""

    def __init__(
        self, cause: str, remedy: str, *, wait: float | None = None, retries: int = 4
    ) -> None:
        super().__init__(cause, remedy)
        self.wait = wait
        self.retries = retries


@dataclass(frozen=True)
class Refusal:
    """An error from the server. `status` is 200 for one that came inside a stream."""

    status: int
    body: str
    headers: Mapping[str, str] = field(default_factory=dict)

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
        return ModelError(
            f"{server} refused the request (HTTP {status}).{said}",
            f"Check that {model} supports tools, and that your key may use it.",
        )


def _detail(body: str, endpoint: Endpoint) -> str:
    """The server's own sentence, made safe to show. A web page has none."""
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        found = "" if body.lstrip().startswith("<") else body
    if isinstance(found, list) and found:
        found = found[0]
    while isinstance(found, dict):
        found = found.get("error") or found.get("message") or found.get("detail") or ""
    text = " ".join(endpoint.redact(str(found)).split())[:_DETAIL_LIMIT]
    text = inert_line(_MASKED_KEY.sub("[key]", text))
    return text if not text or text.endswith((".", "!", "?")) else f"{text}."

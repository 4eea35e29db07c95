import pytest

from moorage.core.model import ModelRequest, ToolSpec, UserMessage
from moorage.models import open_model
from moorage.models.hosted import retries
from tests.support.model_server import ModelServer
from tests.support.sdk_types import check_request

BASH = ToolSpec("bash", "Run a command", {"type": "object"})


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running
    for request in running.requests:
        check_request(request)


@pytest.fixture
def key():
    return "sk-test-0123456789abcdef"


@pytest.fixture
async def connect(server, home, key, monkeypatch):
    """Open any provider's adapter on the scripted server."""
    monkeypatch.setattr(retries, "FIRST_DELAY", 0.001)
    opened = []

    def connect(provider="openai", **settings):
        environ = {f"{name}_API_KEY": key for name in ("OPENAI", "ANTHROPIC", "OLLAMA")}
        environ["OPENAI_BASE_URL"] = server.base_url
        environ["ANTHROPIC_BASE_URL"] = environ["OLLAMA_HOST"] = server.origin
        opened.append(open_model(f"{provider}:m", home=home, environ=environ | settings))
        return opened[-1]

    yield connect
    for model in opened:
        await model.aclose()


@pytest.fixture
def ask():
    """Collect one decision. `seen` keeps the events that came before an error."""

    async def ask(model, *messages, tools=(BASH,), seen=None, limit=None, effort=None):
        events = [] if seen is None else seen
        messages = messages or (UserMessage("Go"),)
        async for event in model.decide(
            ModelRequest("Rules", messages, tools, "Folder", limit, effort)
        ):
            events.append(event)
        return events

    return ask

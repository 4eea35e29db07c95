import pytest
from playwright.sync_api import expect

from tests.support.browser import DESKTOP, chromium
from tests.support.model_server import ModelServer
from tests.support.server import Server

PATIENCE_MS = 30_000


@pytest.fixture
def model():
    with ModelServer() as scripted:
        yield scripted


@pytest.fixture
def server(folder, model):
    with Server(folder, environ=model.environ) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    """One for each module: while Playwright runs, no async test can use this thread's loop."""
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as running:
        yield running


@pytest.fixture
def new_context(browser):
    """Makes browser profiles in which any script error or breach of the policy fails the test."""
    faults, contexts = [], []

    def note(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    def make(device=DESKTOP, **options):
        contexts.append(context := browser.new_context(**device, **options))
        context.set_default_timeout(PATIENCE_MS)
        context.on("weberror", lambda fault: faults.append(fault.error.stack))
        context.on("console", note)
        return context

    yield make
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def page(new_context, server):
    """Signed in by the link that `serve` printed."""
    opened = new_context().new_page()
    opened.goto(server.endpoints["page"])
    expect(opened.get_by_label("Message")).to_be_visible()
    return opened

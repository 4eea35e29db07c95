import pytest
from playwright.sync_api import expect

from tests.support.browser import session_link
from tests.support.model_server import say

pytestmark = pytest.mark.slow


def test_an_imported_session_shows_the_mode_and_the_model_of_its_next_turn(server, page, model):
    session = server.new_session(mode="trust", model="openai:theirs")
    model.add(say("Hello."), say("Hello again."))
    server.run(session, "Hi", kind="agent")
    archive = server.http.get(f"{server.workspace}/export").raise_for_status().content
    arrival = server.http.post("/v1/imports", content=archive).json()
    imported = session.replace(server.endpoints["workspace"], arrival["workspace"]["id"])
    page.goto(session_link(server, imported))
    expect(page.get_by_label("Mode", exact=True)).to_have_value("auto")
    page.get_by_label("Mode", exact=True).select_option("ask")
    expect(page.get_by_label("Mode", exact=True)).to_have_value("ask")
    chosen = page.get_by_title("Change the model")
    expect(chosen).to_have_text("Default model")
    server.run(imported, "Hi", kind="agent")
    expect(chosen).to_have_text(model.environ["MOORAGE_MODEL"])

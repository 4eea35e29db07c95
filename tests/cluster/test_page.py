"""The page against a node, in a workspace whose files are in the store."""

import tarfile

import pytest
from playwright.sync_api import expect

from tests.cluster.test_store import run
from tests.gateways.page.conftest import browser, new_context  # noqa: F401
from tests.support.browser import approval, button, conversation, send, upload
from tests.support.model_server import bash, say

pytestmark = pytest.mark.slow


def test_the_operator_works_on_one_node_and_a_reviewer_on_another(fleet, model, new_context):  # noqa: F811
    node, other, _ = fleet.node(), fleet.node(), fleet.worker()
    reach = ("--workspace", node.endpoints["workspace"])
    token = run("token", "create", "reviewer", *reach, "--allow", "approve").strip()
    node.run(node.new_session(), "echo keep me >old.txt")
    page, reviewer = new_context().new_page(), new_context().new_page()

    model.add(bash("echo made | tee new.txt", "rm old.txt"), say("All **tidy**."))
    page.goto(node.endpoints["page"])
    page.get_by_role("link", name="New session").click()
    expect(conversation(page)).to_be_hidden()
    send(page, "Tidy up")
    expect(page.locator(".output")).to_have_text("made")
    expect(approval(page)).to_be_visible()
    reviewer.goto(f"{other.endpoints['api']}/sign-in#token={token}")
    reviewer.get_by_role("link", name="Tidy up").click()
    reviewer.get_by_role("button", name="Review").click()
    expect(reviewer.locator(".line.removed")).to_contain_text("keep me")
    button(reviewer.get_by_role("dialog"), "Approve").click()
    expect(page.locator(".reply strong")).to_have_text("tidy")

    expect(button(reviewer, "Diff")).to_be_visible()
    expect(button(reviewer, "Undo")).to_be_hidden()
    button(page, "Undo").click()
    expect(conversation(reviewer)).to_contain_text("Undone: 1 restored, 1 removed")

    button(page, "Fork from here").click()
    page.get_by_label("Folder (optional)").press("Enter")
    expect(page.locator(".switcher option:checked")).to_have_text("fork")
    page.get_by_role("link", name="Files").click()
    upload(page, {"notes.txt": b"n" * 99_999})
    expect(page.locator(".toast")).to_contain_text("Uploaded 1 file")
    with page.expect_download() as download:
        button(page, "Export").click()
    with tarfile.open(download.value.path()) as archive:
        assert archive.extractfile("files/notes.txt").read() == b"n" * 99_999
    reviewer.reload()
    expect(reviewer.locator(".switcher option")).to_have_text(["default"])

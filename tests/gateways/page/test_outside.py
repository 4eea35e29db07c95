"""The parts of the page that show hosts, jobs, connectors and Devices."""

import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.browser import approval, assert_usable, button, conversation, send, session_link
from tests.support.command_line import MOORAGE, moorage
from tests.support.model_server import call, say
from tests.support.web import serving

pytestmark = pytest.mark.slow

TRACKER = """
name: tracker
base_url: http://127.0.0.1:%d
auth: {type: bearer, secret: TRACKER_TOKEN}
verify: {method: GET, path: /}
tools:
  comment:
    description: Add a comment
    method: POST
    path: /comments
    params:
      text: {type: string, in: body, required: true}
"""


def test_a_new_host_is_shown_and_answered_while_its_command_waits(home, server, page):
    # A name is looked up only for a command that is allowed to reach it, and neither of these is.
    with page.expect_response(lambda response: "attend=true" in response.url):
        send(page, "!true")
    send(page, "!curl -s http://files.test:8080/ >/dev/null; echo went on")
    expect(approval(page).locator(".request")).to_have_text("files.test:8080")
    expect(page.get_by_role("article").last).to_contain_text("Running")
    assert_usable(page)
    button(page, "Deny").click()
    page.keyboard.press("Enter")
    expect(page.get_by_role("article").last).to_contain_text("Denied")
    expect(page.locator(".output")).to_have_text("went on")

    unattended = server.new_session()
    server.run(unattended, "curl -s http://later.test/", until="turn.waiting")
    page.goto(session_link(server, unattended))
    button(page, "Always allow").click()
    expect(page.get_by_role("dialog")).to_contain_text("Connecting, in every folder")
    button(page, "Approve and save").click()
    expect(page.get_by_role("article")).to_contain_text("Approved")
    assert "later.test" in (home / "settings.toml").read_text()


def test_a_connectors_write_is_shown_whole_and_undo_says_that_it_stays(tmp_path, folder, page):
    with serving(tmp_path) as service:
        (declaration := tmp_path / "tracker.yaml").write_text(TRACKER % service.server_port)
        for arguments in (
            ("connector", "add", declaration, "--allow-private"),
            ("secret", "set", "TRACKER_TOKEN"),
            ("connector", "attach", "tracker"),
        ):
            done = moorage(*arguments, "-C", folder, stdin="a-secret-value")
            assert done.returncode == 0, done.stderr
        service.seen.clear()
        send(page, "!touch a; connector tracker comment --text '<b>Fixed</b>'")
        for part in ("POST", f":{service.server_port}/comments", "<b>Fixed</b>"):
            expect(approval(page).locator(".request")).to_contain_text(part)
        assert not service.seen
        assert_usable(page)
        button(page, "Approve").click()
        expect(page.locator(".write summary")).to_contain_text("tracker comment · HTTP 200")
        assert [path for path, _ in service.seen] == ["/comments"]
    expect(button(page, "Cancel")).to_be_hidden()
    button(page, "Undo").click()
    expect(conversation(page)).to_contain_text("Undo cannot take back what connectors sent")
    assert "a-secret-value" not in page.content()


def test_a_job_shows_its_log_until_it_is_stopped(folder, model, page):
    job = {"command": "echo made >a; echo listening; sleep 600", "background": True}
    model.add(call(job), say("Started."))
    send(page, "Serve")
    expect(page.get_by_role("region", name="Job 1").locator(".output")).to_have_text("listening")
    button(page, "Stop").click()
    expect(conversation(page)).to_contain_text("End of job 1")
    expect(page.get_by_role("region", name="Job 1")).to_be_hidden()
    assert (folder / "a").exists()


def test_devices_are_paired_rejected_approved_and_revoked(tmp_path, monkeypatch, server, page):
    def ask(name):
        """Run the command that the page shows, as another computer would."""
        button(page, "Pair a device").click()
        expect(page.get_by_role("img", name="QR code")).to_be_visible()
        assert_usable(page)
        _, *arguments = page.locator(".pairing pre").inner_text().split()
        monkeypatch.setenv("MOORAGE_HOME", str(tmp_path / name))
        return subprocess.Popen(["timeout", "60", *MOORAGE, *arguments, "--device-name", name])

    page.get_by_role("link", name="Devices").click()
    expect(page.get_by_role("main")).to_contain_text("No device is paired")
    with ask("<b>stranger") as app:
        button(page.get_by_role("article", name="<b>stranger"), "Reject").click()
        assert app.wait() == 1
    phone = page.get_by_role("article", name="phone")
    with ask("phone") as app:
        button(phone, "Approve").click()
        assert app.wait() == 0
    phone.get_by_label("Undo and redo").click()
    expect(phone.get_by_label("Undo and redo")).not_to_be_checked()
    assert_usable(page)
    button(phone, "Revoke").click()
    button(page.get_by_role("dialog"), "Revoke").click()
    expect(phone).to_contain_text("Revoked")
    devices = {device["name"]: device for device in server.get("/v1/devices")}
    assert (devices["<b>stranger"]["state"], devices["phone"]["state"]) == ("rejected", "revoked")
    assert devices["phone"]["grants"] == ["approve"]

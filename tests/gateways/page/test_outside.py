"""The parts of the page that show hosts, jobs, connectors and Devices."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support.browser import (
    approval,
    assert_usable,
    button,
    conversation,
    go_to,
    send,
    session_link,
)
from tests.support.command_line import MOORAGE, moorage
from tests.support.model_server import call, say
from tests.support.network import free_port
from tests.support.trees import write
from tests.support.web import serving
from tests.support.wrapping import wait_until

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


def test_a_job_shows_its_log_until_it_is_stopped_or_lost(folder, model, server, page):
    job = {"command": "echo made >a; echo listening; sleep 600", "background": True}
    model.add(call(job), say("Started."), call(job), say(""))
    send(page, "Serve")
    expect(page.get_by_role("region", name="Job 1").locator(".output")).to_have_text("listening")
    button(page, "Stop").click()
    expect(conversation(page)).to_contain_text("End of job 1")
    expect(page.get_by_role("region", name="Job 1")).to_be_hidden()
    assert (folder / "a").exists()

    send(page, "Again")
    expect(conversation(page)).to_contain_text("The model’s reply was empty.")
    expect(page.get_by_role("region", name="Job 2")).to_be_visible()
    expect(page.locator(".lost")).to_be_hidden()
    server.kill()
    server.start()
    expect(page.locator(".lost")).to_contain_text("Job 2 is not running")


def test_devices_are_paired_rejected_approved_and_revoked(
    tmp_path, folder, monkeypatch, server, page
):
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
    expect(phone.get_by_role("checkbox", checked=True)).to_have_count(2)
    phone.locator(":checked").evaluate_all("boxes => boxes.forEach((box) => box.click())")
    expect(phone.get_by_role("checkbox", checked=True)).to_have_count(0)
    assert_usable(page)
    button(phone, "Revoke").click()
    button(page.get_by_role("dialog"), "Revoke").click()
    expect(phone).to_contain_text("Revoked")
    devices = {device["name"]: device for device in server.get("/v1/devices")}
    assert (devices["<b>stranger"]["state"], devices["phone"]["state"]) == ("rejected", "revoked")
    assert devices["phone"]["grants"] == []

    button(phone, "Forget").click()
    expect(phone).to_be_hidden()
    expect(page.get_by_role("img", name="QR code")).to_be_hidden()  # Its code stays used.

    (other := tmp_path / "other").mkdir()
    second = server.post("/v1/workspaces", folder=str(other))["id"]
    page.goto(f"{server.endpoints['api']}/#w={second}&view=devices")
    expect(page.locator(".reach.warning")).to_contain_text(f"A Device works in {folder}")


def test_a_wrapped_program_is_listed_with_its_port_and_its_conflict_is_resolved(folder, page):
    write(folder, {"list": "milk\n", "index.html": "served"})
    script = (
        "checkpoint begin Shop; echo oat >list; echo written; read; checkpoint end; "
        f"exec {sys.base_prefix}/bin/python3 -m http.server {(port := free_port())}"
    )
    command = [*MOORAGE, "wrap", "-C", folder, "--publish", str(port), "--", "bash", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        try:
            assert program.stdout.readline() == b"written\n"
            go_to(page, "Branches")
            listed = page.get_by_role("region", name="At work in the folder")
            expect(listed).to_contain_text("RunningWrapped: bash")
            write(folder, {"list": "soy\n"})
            program.stdin.close()
            expect(listed).to_contain_text("Waiting for you")
            listed.get_by_role("link").click()
            expect(page.locator(".presences")).to_contain_text("bash is running")
            button(page, "Approve").click()
            expect(page.locator(".sides pre")).to_have_text(["soy", "oat"])
            page.get_by_label("Take the incoming change").check()
            button(page, "Resolve").click()
            expect(conversation(page)).to_contain_text("Applied")
            assert (folder / "list").read_text() == "oat\n"

            fetch = ["curl", "-s", "--noproxy", "*", f"http://127.0.0.1:{port}/"]
            wait_until(lambda: subprocess.run(fetch, capture_output=True).stdout == b"served")
            with page.expect_popup() as opened:
                page.get_by_role("link", name=f"Open localhost:{port}").click()
            expect(opened.value.locator("body")).to_have_text("served")
        finally:
            program.kill()
    expect(page.locator(".presences")).to_be_hidden()

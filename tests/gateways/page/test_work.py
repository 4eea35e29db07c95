import os
import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import approval, button, conversation, send, session_link
from tests.support.model_server import bash, http_error, say, stall
from tests.support.trees import write

pytestmark = pytest.mark.slow


def test_a_task_its_deletion_approved_then_undone_redone_and_forked(folder, model, page):
    write(folder, {"old.txt": "keep me\n"})
    model.add(
        bash("echo made | tee new.txt", "rm old.txt"),
        say("All **tidy**:\n\n```py\nif a<b: pass\n```"),
    )
    other_tab = page.context.new_page()
    send(page, "Tidy up")
    other_tab.goto(page.url)
    expect(page.locator(".output")).to_have_text("made")
    expect(approval(page)).to_contain_text("Deletes what was here before this session")
    expect(approval(other_tab)).to_be_visible()
    expect(page).to_have_title("(1) Tidy up · Moorage")
    page.get_by_role("button", name="Review").click()
    expect(page.locator(".line.removed")).to_contain_text("keep me")
    assert (folder / "old.txt").exists()

    button(page.get_by_role("dialog"), "Approve").click()
    for tab in (page, other_tab):
        expect(tab.locator(".reply strong")).to_have_text("tidy")
        expect(approval(tab)).to_be_hidden()
    expect(page.locator(".code-block pre")).to_have_text("if a<b: pass")
    expect(page.locator(".hljs-keyword").first).to_have_text("if")
    expect(page.locator(".usage")).to_contain_text("200 in")
    assert os.listdir(folder) == ["new.txt"]

    button(page, "Undo").click()
    expect(conversation(other_tab)).to_contain_text("Undone: 1 restored, 1 removed")
    assert os.listdir(folder) == ["old.txt"]
    button(other_tab, "Redo").click()
    expect(conversation(page)).to_contain_text("Redone")
    write(folder, {"new.txt": "mine now"})
    button(page, "Undo").click()
    expect(page.locator(".toast")).to_contain_text("new.txt")

    button(page, "Fork from here").click()
    page.get_by_label("Folder (optional)").fill(str(fork := folder.with_name("fork")))
    page.keyboard.press("Enter")
    expect(page.locator(".switcher option:checked")).to_have_text("fork")
    expect(page.locator(".reply strong")).to_have_text("tidy")
    assert (fork / "new.txt").read_text() == "made\n"


def test_deciding_by_keyboard_alone(folder, model, page):
    write(folder, {"logs/a.log": "a", "logs/b.log": "b", "c": "c"})
    model.add(bash("rm c"), bash("rm logs/a.log"), bash("rm logs/b.log", "rm c"), say("Done."))
    send(page, "Clean")
    expect(approval(page)).to_contain_text("rm c")
    page.keyboard.type("yay")  # In the composer these are only letters.
    page.keyboard.press("Escape")
    page.keyboard.press("n")
    expect(page.get_by_label("Reason")).to_be_focused()
    page.keyboard.type("Not any of my notes\n")

    expect(approval(page)).to_contain_text("logs/a.log")
    assert "Not any of my notes" in model.requests[1].body["messages"][-1]["content"]
    expect(button(page, "Always allow")).to_be_visible()
    page.keyboard.press("Escape")
    page.keyboard.press("a")
    expect(page.get_by_role("dialog")).to_contain_text("logs/*.log")
    page.keyboard.press("Enter")

    expect(approval(page)).to_contain_text("rm c")
    assert os.listdir(folder / "logs") == [] and (folder / "c").exists()
    page.keyboard.press("Escape")
    page.keyboard.press("r")
    expect(page.get_by_role("tree")).to_be_focused()
    expect(button(page.get_by_role("dialog"), "Approve")).to_be_enabled()
    page.keyboard.press("y")
    expect(conversation(page)).to_contain_text("Done.")
    expect(page.get_by_label("Message")).to_be_focused()
    expect(page.get_by_label("Message")).to_have_value("yay")
    assert not (folder / "c").exists()


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_restart_in_mid_stream_loses_and_doubles_no_line(model, server, page, end):
    counting = 'for n in $(seq 9999); do echo "line $n"; sleep 0.02; done'
    model.add(bash(counting), stall("First.\n\nSecond."), say("First.\n\nSecond.\n\nThird."))
    send(page, "Count")
    for streamed in ("line 20\n", "Second."):
        expect(conversation(page)).to_contain_text(re.compile(streamed))
        getattr(server, end)()
        expect(page.get_by_role("alert")).to_contain_text("Reconnecting")
        server.start()
    expect(conversation(page)).to_contain_text("Third.")
    expect(page.get_by_role("alert")).to_be_hidden()

    [session] = server.get(f"{server.workspace}/sessions")
    log = server.until(f"{server.workspace}/sessions/{session['id']}", "turn.completed")
    stored = "".join(event["data"]["text"] for event in log if event["type"] == "output.delta")
    lines = page.locator(".output").text_content().splitlines()
    assert lines == stored.splitlines() == [f"line {n + 1}" for n in range(len(lines))]
    expect(button(page, "Cancel")).to_be_hidden()
    seen_live = conversation(page).inner_text()
    assert re.findall("First|Second|Third", seen_live) == ["First", "Second", "Third"]
    page.reload()
    expect(conversation(page)).to_have_text(seen_live, use_inner_text=True)


def test_a_tab_that_slept_catches_up(server, page):
    send(page, "!echo before")
    [session] = server.get(f"{server.workspace}/sessions")
    expect(page.locator(".output")).to_have_text(["before"])
    hide = """(hidden) => {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(hide, True)
    server.run(f"{server.workspace}/sessions/{session['id']}", "echo during")
    expect(page.locator(".turn")).to_have_count(2)
    expect(page.locator(".output")).to_have_text(["before"])
    page.evaluate(hide, False)
    expect(page.locator(".output")).to_have_text(["before", "during"])


def test_steering_cancelling_failing_and_changing_mode_and_model(folder, model, page):
    model.add(stall("Thinking"), http_error(400, "No such model"))
    send(page, "Go")
    expect(conversation(page)).to_contain_text("Thinking")
    expect(button(page, "Cancel")).to_be_visible()
    send(page, "And hurry")
    expect(page.locator(".message").last).to_contain_text("Queued")
    button(page, "Cancel").click()
    expect(conversation(page)).to_contain_text("Cancelled.")

    button(page, "openai:scripted").click()
    page.get_by_label("Model for the next turns").fill("nonsense")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("nonsense")
    page.get_by_label("Model for the next turns").fill("openai:other")
    page.keyboard.press("Enter")
    expect(button(page, "openai:other")).to_be_visible()
    send(page, "Again")
    expect(conversation(page)).to_contain_text("No such model")
    expect(conversation(page)).not_to_contain_text("Queued")
    assert model.requests[-1].body["model"] == "other"

    with page.expect_response(lambda response: response.request.method == "PATCH"):
        page.get_by_label("Mode", exact=True).select_option("read-only")
    send(page, "!echo gone >a; exit 3")
    expect(page.get_by_role("article")).to_contain_text(re.compile("Exit 3.*Discarded"))
    button(page, "View diff").click()
    expect(page.locator(".line.added")).to_contain_text("gone")
    assert os.listdir(folder) == []


def test_a_long_session_opens_at_its_end_and_reads_back_whole(server, page):
    session = server.new_session()
    for number in range(120):
        server.run(session, f"echo {number}")
    page.goto(session_link(server, session))
    expect(page.locator(".output").last).to_be_in_viewport()
    assert 8 <= page.locator(".output").count() < 60
    while button(page, "Show earlier").count():
        first = page.locator(".output").first.inner_text()
        button(page, "Show earlier").click()
        expect(page.locator(".output").first).not_to_have_text(first)
    expect(page.locator(".output")).to_have_text([str(number) for number in range(120)])

    page.reload()
    for shown in (30, 60, 90):
        expect(page.locator(".turn")).to_have_count(shown)
        button(page, "Older turns").click()
    button(page, "echo 3").click()
    expect(conversation(page).get_by_text("echo 3", exact=True)).to_be_in_viewport()


def test_a_large_change_draws_little_and_leads_with_what_is_flagged(folder, page):
    write(folder, {"zz/mine": "mine\n"})
    many = "mkdir many; for n in $(seq -w 1500); do echo $n >many/$n; done"
    send(
        page, f"!{many}; rm zz/mine; head -c 9 /dev/zero >a.bin; seq 300000 >a.big; seq 900 >a.long"
    )
    expect(approval(page).get_by_role("listitem").first).to_contain_text("zz/mine")
    page.get_by_role("button", name="Review").click()
    expect(page.locator(".file-diff.selected .line.removed")).to_be_in_viewport()
    assert page.get_by_role("treeitem").count() < 60

    page.keyboard.press("Home")
    expect(page.locator(".file-diff").nth(1)).to_contain_text("299,801 lines not shown")
    expect(page.locator(".file-diff").nth(2)).to_contain_text("binary, 9 bytes")
    button(long := page.locator(".file-diff").nth(3), "Show more").press("Enter")
    expect(long.locator(".line")).to_have_count(900)
    expect(long.locator(".line").nth(199)).to_be_focused()
    page.get_by_role("tree").press("End")
    expect(page.locator(".file-diff.selected .text")).to_have_text("1500")
    page.get_by_role("tree").press("Home")
    page.get_by_role("treeitem", name="many/").click()
    expect(page.get_by_role("treeitem")).to_have_count(6)
    page.get_by_role("treeitem", name="many/").click()
    page.get_by_label("Filter by path").fill("MANY/1234")
    expect(page.locator(".line.added .text")).to_have_text(["1234"])


def test_a_turns_diff_raw_output_and_renaming_and_archiving_a_session(server, page):
    send(page, "!echo new >a; seq 200000")
    with page.expect_download() as download:
        page.get_by_role("button", name="Raw stdout").click()
    assert download.value.path().read_text().split() == [str(n + 1) for n in range(200000)]
    expect(page.locator(".output")).to_contain_text("bytes left out")
    button(page, "Diff").click()
    expect(page.locator(".line.added")).to_contain_text("new")
    page.keyboard.press("Escape")
    expect(button(page, "Diff")).to_be_focused()

    button(page, "Rename or archive").click()
    page.get_by_label("Title").fill("Counting")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="Counting")).to_be_visible()
    button(page, "Rename or archive").click()
    button(page, "Archive").click()
    expect(page.get_by_role("link", name="Counting")).to_be_hidden()
    page.goto(session_link(server, f"{server.workspace}/sessions/missing"))
    expect(page.get_by_role("alert")).to_contain_text("no session missing")
    expect(page.get_by_role("link", name="Start a new session")).to_be_visible()

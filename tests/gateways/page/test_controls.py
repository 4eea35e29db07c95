"""A control shows what is in force, does only what it says, and does it once."""

import os
import threading

import pytest
from playwright.sync_api import expect

from tests.support.browser import (
    approval,
    button,
    conversation,
    go_to,
    lose_replies,
    phone,
    poll,
    send,
    session_link,
)
from tests.support.command_line import moorage
from tests.support.model_server import bash, say, stall
from tests.support.trees import write

pytestmark = pytest.mark.slow


def test_the_next_approval_shows_after_a_vast_deletion(folder, server, page):
    # As many bytes of paths as 16,000 ordinary ones.
    write(folder, {f"{'d' * 250}/{number:0250}": "" for number in range(2200)} | {"last": "x"})
    sizes = []
    page.on("requestfinished", lambda request: sizes.append((request.url, request.sizes())))
    send(page, "!rm -r ddd*")
    expect(approval(page)).to_contain_text("and 2,195 more")
    button(page, "Approve").click()
    expect(approval(page)).to_be_hidden()
    send(page, "!rm last")
    expect(approval(page)).to_contain_text("rm last")
    assert os.listdir(folder) == ["last"]
    assert max(size["responseBodySize"] for url, size in sizes if "/approvals?" in url) < 2000


def test_a_stricter_mode_holds_from_the_next_command(folder, model, page):
    def tighten(request):
        chosen.wait(60)
        return bash("rm mine")

    write(folder, {"mine": "mine"})
    chosen = threading.Event()
    model.add(bash("touch made"), tighten, say("Done."), stall("Thinking"))
    mode = page.get_by_label("Mode", exact=True)
    expect(mode).to_have_value("auto")
    mode.select_option("trust")
    page.reload()
    expect(mode).to_have_value("trust")
    send(page, "Go")
    expect(conversation(page)).to_contain_text("Applied")
    with page.expect_response(lambda response: response.request.method == "PATCH"):
        mode.select_option("read-only")
    chosen.set()
    expect(conversation(page)).to_contain_text("Done.")
    expect(page.get_by_role("article").last).to_contain_text("Discarded")
    assert sorted(os.listdir(folder)) == ["made", "mine"]

    expect(button(page, "Cancel")).to_be_hidden()
    send(page, "Again")
    expect(conversation(page)).to_contain_text("Thinking")
    mode.select_option("trust")
    expect(page.locator(".in-force")).to_contain_text("This turn stays in Read-only")


def test_a_rule_is_listed_and_holds_only_until_it_is_removed(home, folder, page):
    write(folder, {f"logs/{name}.log": name for name in "abcd"})
    write(home, {"settings.toml": "# Mine\n"})

    def allow_always(name):
        send(page, f"!rm logs/{name}.log")
        button(page, "Always allow").click()
        button(page, "Approve and save").click()
        expect(approval(page)).to_be_hidden()

    allow_always("a")
    write(home, {"settings.toml": "# Mine\n"})
    allow_always("b")
    session = page.url
    go_to(page, "Rules")
    expect(page.get_by_role("main").get_by_role("listitem")).to_contain_text("logs/*.log")
    button(page, "Remove").click()
    expect(page.get_by_role("main")).to_contain_text("No rule holds here")
    assert (home / "settings.toml").read_text().strip() == "# Mine"
    page.goto(session)
    send(page, "!rm logs/c.log")
    expect(approval(page)).to_contain_text("logs/c.log")


def test_a_message_whose_replies_are_lost_runs_once(model, server, page):
    model.add(stall("Working"))
    send(page, "!true")
    lose_replies(page, times=3)
    for text in ("The task", "A remark"):
        page.get_by_label("Message").fill(text)
        page.keyboard.press("Enter")
        expect(page.locator(".toast")).to_contain_text("No reply came")
        expect(page.get_by_label("Message")).to_have_value(text)
        page.reload()
        expect(button(page, "Cancel")).to_be_visible()
        with page.expect_response("**/messages"):
            page.get_by_label("Message").press("Enter")
    expect(page.locator(".message p")).to_have_text(["The task", "A remark"])
    [session] = server.get(f"{server.workspace}/sessions")
    log = server.get(f"{server.workspace}/sessions/{session['id']}/events")
    sent = [e["type"] for e in log if e["type"] in ("turn.started", "message.queued")]
    assert sent == ["turn.started", "turn.started", "message.queued"]


def test_cancel_stops_the_command_and_leaves_what_waits(folder, page):
    write(folder, {"a": "a", "b": "b"})
    send(page, "!rm a")
    expect(approval(page)).to_be_visible()
    send(page, "!echo began; sleep 60")
    expect(page.locator(".output")).to_have_text("began")
    expect(page.locator(".turn.running")).to_be_visible()
    button(page, "Cancel").click()
    expect(page.get_by_role("article").last).to_contain_text("Cancelled")

    send(page, "!rm b")
    expect(approval(page)).to_contain_text("1 more waiting")
    place = button(page, "Approve").bounding_box()
    page.mouse.click(place["x"] + 9, place["y"] + 9)
    expect(approval(page)).to_contain_text("rm b")
    expect(button(page, "Approve")).to_be_enabled()
    # However late it comes, the second click of a double click presses nothing.
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    button(page, "Deny").click()
    page.keyboard.press("Enter")
    expect(page.get_by_role("article").last).to_contain_text("Denied")
    expect(page.locator(".toast")).to_be_hidden()
    assert os.listdir(folder) == ["b"]


def test_drafts_stay_where_they_were_typed_and_signing_out_drops_them(server, page):
    page.get_by_label("Message").press_sequentially("!touch private\nand then")
    expect(conversation(page)).to_contain_text("Applied")
    expect(page.get_by_label("Message")).to_have_value("and then")
    button(page, "Fork from here").click()
    page.keyboard.press("Enter")
    expect(page.locator(".switcher option:checked")).to_have_text("fork")
    expect(conversation(page)).to_contain_text("Applied")
    expect(page.get_by_label("Message")).to_have_value("")

    other_tab = page.context.new_page()
    other_tab.goto(page.url)
    other_tab.get_by_label("Message").fill("a draft")
    server.kill()
    button(page, "Sign out").click()
    for tab in (page, other_tab):
        expect(tab).to_have_title("Sign in · Moorage")
        assert tab.evaluate("localStorage.length + sessionStorage.length") == 0
    server.start()
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()


def test_an_error_is_in_sight_and_goes_with_its_cause(folder, server, new_context):
    session, other = server.new_session(), server.new_session(title="Other")
    server.run(session, "echo made >a")
    page = new_context(phone()).new_page()
    page.goto(server.endpoints["page"])
    page.get_by_label("Message").wait_for()
    page.goto(session_link(server, session))

    def refuse_an_undo():
        write(folder, {"a": "mine\n"})
        button(page, "Timeline").click()
        button(page, "Undo").click()
        expect(page.locator(".toast")).to_contain_text("Nothing was changed")

    refuse_an_undo()
    page.goto(session_link(server, other))
    expect(page.locator(".toast")).to_be_hidden()
    page.goto(session_link(server, session))
    refuse_an_undo()
    write(folder, {"a": "made\n"})
    button(page, "Undo").dispatch_event("click")
    expect(page.locator(".turn")).to_contain_text("Undone")
    expect(page.locator(".toast")).to_be_hidden()

    write(folder, {"b": "b"})
    server.run(other, "rm b", until="turn.waiting")
    page.goto(session_link(server, other))
    page.get_by_role("button", name="Review").click()
    refusal = {"error": {"code": "lease", "message": "The workspace is busy."}}
    page.route("**/decision", lambda route: route.fulfill(status=503, json=refusal))
    button(page.get_by_role("dialog"), "Approve").click()
    expect(page.get_by_role("dialog").locator(".toast")).to_contain_text("is busy")
    button(page, "Dismiss").click()  # Only what is on top can be pressed.


def test_long_output_follows_its_end_and_says_what_is_left_out(page):
    send(page, "!seq 100000; echo the end; sleep 60")
    expect(page.locator(".output")).to_contain_text("the end")
    expect(page.locator(".left-out").last).to_contain_text("kB left out")
    expect(page.get_by_role("article")).to_contain_text("Running")


def test_workspaces_of_one_name_are_told_apart_renamed_and_forgotten(tmp_path, server, page):
    for parent in ("home", "work"):
        (notes := tmp_path / parent / "notes").mkdir(parents=True)
        made = server.post("/v1/workspaces", folder=str(notes))
        server.post(f"{server.workspace}/fork")
    poll(page)
    options = page.locator(".switcher option")
    expect(options).to_have_count(5)
    names = options.all_inner_texts()
    assert len(set(names)) == 5 and "notes (work/notes)" in names

    page.get_by_role("combobox", name="Workspace").select_option(made["id"])
    button(page, "Rename or forget").click()
    page.get_by_label("Name", exact=True).fill("Minutes")
    page.keyboard.press("Enter")
    expect(page.locator(".switcher option:checked")).to_have_text("Minutes")
    button(page, "Rename or forget").click()
    button(page, "Forget").click()
    expect(options).to_have_count(4)
    assert notes.is_dir()
    assert server.post("/v1/workspaces", folder=str(notes))["name"] == "Minutes"
    assert len(server.get("/v1/workspaces")) == 5


def test_a_token_that_only_reads_is_offered_nothing_else(folder, server, new_context):
    write(folder, {"a": "a"})
    server.run(server.new_session(), "rm a", until="turn.waiting")
    reach = ("--workspace", server.endpoints["workspace"])
    token = moorage("token", "create", "reader", *reach, "--allow", "read").stdout.strip()
    page = new_context().new_page()
    page.goto(f"{server.endpoints['api']}/sign-in#token={token}")
    expect(approval(page)).to_contain_text("may not decide")
    for name in ("Approve", "Undo", "Send", "Revert…", "Fork from here", "Add a workspace"):
        expect(button(page, name)).to_be_hidden()
    go_to(page, "Files")
    expect(button(page, "Export")).to_be_visible()
    expect(button(page, "Upload")).to_be_hidden()


def test_an_approval_is_in_reach_on_any_screen(folder, server, new_context):
    write(folder, {f"notes/{name}.txt": name for name in "abcdefgh"})
    session = server.new_session()
    server.run(session, "rm notes/* # " + "a long remark " * 12, until="turn.waiting")
    is_on_top = """(element) => {
        element.scrollIntoView({ block: "center" });
        const { left, right, top, bottom } = element.getBoundingClientRect();
        const isAt = (x, y) => element.contains(document.elementFromPoint(x, y));
        const isWhole = element.scrollHeight <= element.clientHeight + 1;
        return isWhole && isAt(left + 9, top + 4) && isAt(right - 9, bottom - 4);
    }"""
    for device in (phone(844, 340), phone(320, 568), {"viewport": {"width": 1024, "height": 700}}):
        page = new_context(device).new_page()
        page.goto(server.endpoints["page"])
        expect(approval(page).get_by_role("listitem")).to_have_count(6)
        if device["viewport"]["width"] > 600:
            button(page, "Timeline").click()
        for part in approval(page).locator(".command, button").all():
            assert part.evaluate(is_on_top), (device, part.inner_text())

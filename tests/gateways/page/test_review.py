"""Reviewing: diffs, choosing parts, comments, branches and the history."""

import base64
import os
import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import (
    approval,
    assert_usable,
    button,
    conversation,
    go_to,
    poll,
    send,
    session_link,
)
from tests.support.model_server import bash, say
from tests.support.trees import write

pytestmark = pytest.mark.slow

CODE = "".join(f"value_{number} = compute({number}, 'old')\n" for number in range(1, 101))


def test_a_diff_has_colours_marks_context_pictures_and_folds(folder, page):
    small = page.screenshot(clip={"x": 0, "y": 0, "width": 30, "height": 20})
    large = page.screenshot(clip={"x": 0, "y": 0, "width": 60, "height": 20})
    write(folder, {"a.py": CODE, "logo.png": small, "next": large, "was.txt": "moved\n"})
    build = "mkdir -p node_modules/x; touch node_modules/x/{1,2}.js; git init -q --template="
    edit = "sed -i '50s/value_50/amount/;50s/old/new/' a.py"
    page.get_by_label("Mode", exact=True).select_option("trust")
    send(page, f"!{edit}; cp next logo.png; mv was.txt is.txt; {build}")
    expect(conversation(page)).to_contain_text("Applied")
    button(page, "All changes").click()
    expect(page.locator(".line.added mark")).to_have_text(["amount", "new"])
    expect(page.locator(".line.added .hljs-number")).to_have_text("50")
    for name, width in (("Before", 30), ("After", 60)):
        expect(page.get_by_role("img", name=name)).to_have_js_property("naturalWidth", width)

    code = page.locator("[data-path='a.py']")
    button(code, "More context").first.click()
    expect(code.locator(".line").first).to_contain_text("value_27 ")
    button(code, "Show 47 unchanged lines").click()
    expect(code.locator(".line").last).to_have_text("100100value_100 = compute(100, 'old')")
    button(page, "Side by side").click()
    expect(code.locator(".pair:has(mark) .line")).to_contain_text(["value_50", "amount"])
    assert_usable(page)

    expect(page.locator(".folds")).to_contain_text("in .git, node_modules")
    expect(page.get_by_role("treeitem", name="node_modules")).to_be_hidden()
    button(page, "Show them").click()
    expect(page.get_by_role("treeitem", name="node_modules")).to_be_visible()
    page.get_by_label("Filter by path").fill("was.txt")
    expect(page.get_by_role("treeitem")).to_have_text(["→is.txt"])


def test_choosing_files_and_hunks_and_commenting_by_keyboard_alone(folder, model, page):
    write(folder, {"a.py": CODE, "b/keep": "keep\n", "c": "c\n"})
    model.add(bash("sed -i '5s/old/new/;50s/old/new/;95d' a.py; rm -r b c"), say("Noted."))
    send(page, "Edit")
    expect(button(page, "Approve")).to_be_enabled()
    page.keyboard.press("Escape")
    page.keyboard.press("r")
    expect(page.locator(".hunk")).to_have_count(5)
    expect(page.get_by_role("treeitem", selected=True)).to_contain_text("keep")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Space")
    expect(page.get_by_label("Accept b/keep")).not_to_be_checked()
    page.keyboard.type("]]")
    expect(page.locator(".file-diff.selected")).to_contain_text("a.py")
    page.keyboard.type("jjx")
    expect(page.get_by_label("Accept hunk 2 of 3")).not_to_be_checked()
    for _ in range(5):
        page.keyboard.press("ArrowDown")
    page.keyboard.press("c")
    expect(page.get_by_label("Comment on line 50")).to_be_focused()
    page.keyboard.type("Any name but that")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".comment")).to_have_text("Any name but that")
    expect(page.locator(".line.added").nth(1)).to_be_focused()

    page.keyboard.press("Escape")  # Closing the review loses nothing.
    expect(button(page, "Approve selected")).to_be_visible()
    page.keyboard.press("Escape")
    page.keyboard.press("y")
    expect(conversation(page)).to_contain_text("Noted.")
    lines = CODE.replace("(5, 'old", "(5, 'new").splitlines(keepends=True)
    assert (folder / "a.py").read_text() == "".join(lines[:94] + lines[95:])
    assert sorted(os.listdir(folder)) == ["a.py", "b"] and (folder / "b/keep").exists()
    told = model.requests[-1].body["messages"][-1]["content"]
    assert "a.py, line 50:\n> value_50 = compute(50, 'new')\nAny name but that" in told

    button(page, "Apply…").click()
    button(page, "Apply").click()
    expect(page.locator(".toast")).to_contain_text("Applied")
    assert os.listdir(folder) == ["a.py"] and "(50, 'new" in (folder / "a.py").read_text()


def test_branches_are_started_compared_commented_on_merged_and_dropped(folder, model, server, page):
    write(folder, {"a.py": CODE})
    model.add(bash("sed -i 5s/old/first/ a.py; echo x >extra"), say("One."))
    button(page, "No branch").click()
    page.get_by_label("Branch", exact=True).fill("fix-1")
    page.keyboard.press("Enter")
    send(page, "Fix it")
    expect(conversation(page)).to_contain_text("One.")
    model.add(bash("sed -i 5s/old/second/ a.py"), say("Two."), bash("touch late"), say("Again."))
    second = server.new_session(branch="fix-2")
    server.run(second, "Fix it", kind="agent")
    server.run(server.new_session(branch="fix-2", mode="read-only"), "exit 3")
    server.run(server.new_session(), "rm a.py", until="turn.waiting")

    go_to(page, "Branches")
    attempts = page.get_by_role("region", name="Attempts at fix").get_by_role("listitem")
    expect(attempts.first).to_contain_text(re.compile(r"Ready to review.*2 files\+2−1220 tokens"))
    expect(attempts.last).to_contain_text("Last command failed (3)")
    expect(page.get_by_role("listitem", name="rm a.py")).to_contain_text("Waiting for you")
    assert_usable(page)
    for name in ("fix-1", "fix-2"):
        page.get_by_label(f"Compare {name}").check()
    button(page, "Compare").click()
    expect(page.locator(".line mark")).to_have_text(["first", "second"])
    expect(button(page, "Merge")).to_be_hidden()
    page.keyboard.press("Escape")

    button(attempts.last, "Review").click()
    page.locator(".line.added .gutter").click()
    page.get_by_label("Comment on line 5").fill("Add a file")
    button(page, "Save comment").click()
    seen = server.get(second)["last_seq"]
    button(page, "Send 1 comment").click()
    button(page, "Send").click()
    server.until(second, "turn.completed", seen)
    assert "Add a file" in model.requests[-2].body["messages"][-1]["content"]
    button(page, "Merge").click()  # What has not been seen is not merged.
    button(page, "Show the newest").click()
    page.get_by_label("Accept late").uncheck()
    assert (folder / "a.py").read_text() == CODE
    button(page, "Merge selected").click()
    expect(page.locator(".toast")).to_contain_text("Merged")
    assert os.listdir(folder) == ["a.py"] and "second" in (folder / "a.py").read_text()
    button(page, "Take back").click()
    expect(page.locator(".toast")).to_contain_text("Taken back")
    assert (folder / "a.py").read_text() == CODE

    button(attempts.first, "Drop").click()
    expect(page.get_by_role("listitem", name="fix-1")).to_be_hidden()
    page.get_by_label("Show dropped branches").check()
    button(page.get_by_role("listitem", name="fix-1"), "Recover").click()
    expect(attempts.first).to_contain_text("Ready to review")


def test_a_merge_that_deletes_waits_for_approval(folder, server, page):
    write(folder, {"mine": "mine\n"})
    server.run(server.new_session(branch="tidy"), "rm mine")
    go_to(page, "Branches")
    button(page, "Review").click()
    button(page, "Merge").click()
    expect(approval(page)).to_contain_text("merge tidy")
    assert (folder / "mine").exists()
    button(page, "Approve").click()
    expect(conversation(page)).to_contain_text("Applied")
    assert os.listdir(folder) == []


def test_a_files_history_and_reverting_one_file_of_an_old_turn(folder, server, page):
    write(folder, {"a.py": CODE})
    session = server.new_session()
    for command in ("sed -i 5s/old/new/ a.py; touch b", "touch c", "sed -i 90s/old/later/ a.py"):
        server.run(session, command)
    go_to(page, "Files")
    page.get_by_role("main").get_by_role("link", name="a.py").first.click()
    page.get_by_role("main").get_by_role("link", name="History", exact=True).click()
    expect(page.locator(".turn-title")).to_contain_text(["90s", "5s"])
    assert_usable(page)
    button(page.locator(".turn").last, "Revert…").click()
    expect(page.get_by_role("dialog")).to_contain_text("Merged with other edits: a.py")
    expect(page.locator(".line.added mark")).to_have_text("old")
    button(page, "Revert selected").click()
    expect(page.locator(".turn").last).to_contain_text("Partly undone")
    assert (folder / "a.py").read_text() == CODE.replace("(90, 'old", "(90, 'later")
    assert sorted(os.listdir(folder)) == ["a.py", "b", "c"]
    button(page, "Put back").click()
    expect(button(page, "Put back")).to_be_hidden()
    assert "(5, 'new" in (folder / "a.py").read_text()


def test_the_kept_changes_of_a_conflict_are_applied_with_both_sides_shown(folder, server, page):
    write(folder, {"list": "milk\n"})
    session = server.new_session(mode="ask")
    server.run(session, "echo oat >list", until="turn.waiting")
    write(folder, {"list": "soy\n"})
    page.goto(session_link(server, session))
    button(page, "Approve").click()
    expect(conversation(page)).to_contain_text("The changes are kept")
    button(page, "Apply…").click()
    button(page, "Apply").click()
    expect(page.locator(".sides pre")).to_have_text(["soy", "oat"])
    assert_usable(page)
    page.get_by_label("Keep both").check()
    button(page, "Resolve").click()
    expect(page.locator(".toast")).to_contain_text("Applied")
    assert re.fullmatch(r"<+.*\nsoy\n=+\noat\n>+.*\n", (folder / "list").read_text())

    write(folder, {"list": "rice\n"})
    button(page, "Undo").click()
    button(page, "Resolve…").click()
    page.get_by_label("Take the incoming change").check()
    button(page, "Resolve").click()
    expect(conversation(page)).to_contain_text("Undone")
    assert (folder / "list").read_text() == "soy\n"


def test_an_image_reaches_the_model_and_what_ends_out_of_sight_notifies(
    folder, model, server, new_context
):
    page = new_context(permissions=["notifications"]).new_page()
    page.add_init_script(
        """window.shown = [];
        window.Notification = class extends Notification {
            constructor(...given) { super(...given); shown.push(this); }
        };"""
    )
    page.goto(server.endpoints["page"])
    model.add(say("A page."))
    for name, content in (("notes.png", b"text"), ("shot.png", page.screenshot())):
        with page.expect_file_chooser() as chooser:
            button(page, "Attach an image").click()
        chooser.value.set_files({"name": name, "mimeType": "image/png", "buffer": content})
        if content == b"text":
            expect(page.locator(".toast")).to_contain_text("notes.png is not an image")
    expect(page.get_by_role("img", name="shot.png")).to_be_visible()
    with page.expect_response("**/turns?limit=100"):
        button(page, "Notifications").click()
    send(page, "What is this?")
    expect(page.get_by_role("img", name="Attachment 1")).to_have_js_property("naturalWidth", 1400)
    expect(page.locator(".turn.completed")).to_be_visible()
    assert base64.b64encode(content).decode() in str(model.requests[0].body)

    write(folder, {"a": "a"})
    other = server.new_session()
    server.run(other, "echo done")
    server.run(other, "rm a", until="turn.waiting")
    while len(shown := page.evaluate("shown.map((each) => [each.title, each.body])")) < 2:
        poll(page)
        page.wait_for_timeout(100)
    assert sorted(shown) == [["A turn is complete", "echo done"], ["Approval is needed", "rm a"]]
    page.evaluate("shown[0].dispatchEvent(new Event('click'))")
    expect(approval(page)).to_contain_text("rm a")

"""One run through the main jobs: in two browsers, on small screens, and with everything doubled."""

import os
import time
from collections import Counter
from pathlib import Path

import pytest

from tests.support.browser import DESKTOP, LAYOUT_FAULTS, assert_usable, lose_replies, phone
from tests.support.firefox import firefox
from tests.support.model_server import bash, say
from tests.support.trees import write

pytestmark = pytest.mark.slow

NOTES = "".join(f"line {number}\n" for number in range(1, 41))

# The first control of that name that a user could work now.
FIND = """(name) => {
    const top = [...document.querySelectorAll("dialog[open]")].at(-1) ?? document;
    const nameOf = (each) =>
        each.getAttribute("aria-label") ??
        (each.closest("label") ?? each.querySelector(":scope > span") ?? each).textContent;
    return [...top.querySelectorAll("a[href], button, input, textarea")].find(
        (each) =>
            nameOf(each).trim().replace(/^Review .*/, "Review") === name &&
            each.checkVisibility({ visibilityProperty: true }) &&
            !each.disabled &&
            !each.closest("[inert]"),
    ) ?? null;
}"""
DROP = """(name) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File(["dropped"], name));
    document.querySelector(".view").dispatchEvent(new DragEvent("drop", { dataTransfer }));
}"""


def until(attempt, what):
    deadline = time.monotonic() + 30
    while not (result := attempt()):
        assert time.monotonic() < deadline, f"There is no {what!r}"
        time.sleep(0.02)
    return result


class User:
    """With `PAGE_SCREENSHOTS` naming a folder, each view that is checked is saved there."""

    def __init__(self, page, label):
        self.page = page
        self.label = label

    def sees(self, text):
        until(lambda: text in self.page.evaluate("() => document.body.innerText"), text)

    def go_to(self, name):
        if self.find("Menu"):
            self.click("Menu")
        self.click(name)

    def check(self, view):
        if folder := os.environ.get("PAGE_SCREENSHOTS"):
            self.page.screenshot(path=Path(folder, f"{view}-{self.label}.png"))
        assert not (faults := self.page.evaluate(LAYOUT_FAULTS)), faults


class ChromiumUser(User):
    def __init__(self, page, label, *, clicks_twice=False):
        super().__init__(page, label)
        self._clicks_twice = clicks_twice

    def find(self, name):
        return self.page.evaluate_handle(FIND, name).as_element()

    def click(self, name):
        element = until(lambda: self.find(name), name)
        is_doubled = self._clicks_twice and element.evaluate("(each) => each.matches('button')")
        element.click(click_count=2 if is_doubled else 1)

    def type(self, name, text):
        until(lambda: self.find(name), name).fill(text)

    def check(self, view):
        super().check(view)
        if not self._clicks_twice:
            assert_usable(self.page)


class FirefoxUser(User):
    def find(self, name):
        return self.page.evaluate(FIND, name)

    def click(self, name):
        element = until(lambda: self.find(name), name)
        self.page.evaluate("(each) => each.scrollIntoView({ block: 'center' })", element)
        self.page.click(element)

    def type(self, name, text):
        self.page.type(until(lambda: self.find(name), name), text)


def do_the_main_jobs(user, folder, model, server):
    def notes():
        return (folder / "notes.txt").read_text()

    write(folder, {"notes.txt": NOTES, "old.txt": "old\n"})
    model.add(bash("sed -i '3s/line/row/;30s/line/row/' notes.txt; rm old.txt"), say("Tidied."))
    user.page.goto(server.endpoints["page"])
    user.type("Message", "Tidy up")
    user.click("Send")
    user.sees("Deletion")
    user.check("approval")
    user.click("Review")
    user.click("Accept hunk 2 of 2")
    user.click("Comment")
    user.type("Comment on line 1", "Was it backed up?")
    user.click("Save comment")
    user.check("review")
    user.click("Approve selected")
    user.sees("Tidied.")
    tidied = NOTES.replace("line 3\n", "row 3\n")
    assert (os.listdir(folder), notes()) == (["notes.txt"], tidied)
    assert "Was it backed up?" in model.requests[1].body["messages"][-1]["content"]

    if user.page.evaluate("() => !document.querySelector('.timeline')"):
        user.click("Timeline")
    until(lambda: not user.find("Cancel"), "end of the turn")
    user.click("Undo")
    user.sees("· Undone")
    assert notes() == NOTES
    user.check("timeline")
    user.click("Redo")
    until(lambda: notes() == tidied and user.find("Undo"), "redo")

    server.run(server.new_session(branch="words"), "sed -i '10s/line/branch/' notes.txt")
    server.run(server.new_session(), "sed -i '10s/line/folder/' notes.txt")
    user.go_to("Branches")
    user.sees("Ready to review")
    user.check("branches")
    user.click("Review")
    user.click("Merge")
    user.click("Take the incoming change")
    user.sees("folder 10")
    user.check("conflict")
    user.click("Resolve")
    user.sees("Merged.")
    assert notes() == tidied.replace("line 10", "branch 10")
    user.click("Dismiss")

    user.go_to("History")
    user.sees("Restore…")
    user.sees("merge words")
    user.check("history")
    user.page.evaluate("() => document.querySelector('.turn').hidden = true")
    user.click("Restore…")
    user.sees("branch 10")
    user.check("restore")
    user.click("Restore")
    user.sees("Restored.")
    assert notes() == tidied.replace("line 10", "folder 10")
    user.click("Dismiss")

    user.go_to("Files")
    user.sees("Export")
    user.page.evaluate(DROP, "new.txt")
    user.sees("Uploaded 1 file")
    assert (folder / "new.txt").read_text() == "dropped"
    user.check("files")
    user.click("Undo")
    user.sees("Took back")
    assert os.listdir(folder) == ["notes.txt"]

    sessions = server.get(f"{server.workspace}/sessions")
    logs = [server.get(f"{server.workspace}/sessions/{each['id']}/events") for each in sessions]
    counts = Counter(event["type"] for log in logs for event in log)
    once = ("message.queued", "approval.decided", "effects.redone")
    assert [counts[each] for each in (*once, "effects.undone", "turn.started")] == [1, 1, 1, 2, 6]
    assert len(sessions) == 5


@pytest.mark.parametrize(("width", "height", "scheme"), [(360, 640, "light"), (844, 340, "dark")])
def test_on_a_phone(folder, model, server, new_context, width, height, scheme):
    page = new_context(
        phone(width, height), color_scheme=scheme, reduced_motion="reduce"
    ).new_page()
    do_the_main_jobs(ChromiumUser(page, f"chromium-{width}-{scheme}"), folder, model, server)


def test_with_every_reply_lost_once_and_every_button_pressed_twice(
    tmp_path, folder, model, server, new_context
):
    user = ChromiumUser(new_context(DESKTOP).new_page(), "chromium-1400", clicks_twice=True)
    lost = lose_replies(user.page)
    do_the_main_jobs(user, folder, model, server)

    user.click("Dismiss")
    user.click("Branches")
    user.click("Drop")
    user.click("Recover")
    user.sees("Nothing to merge")
    user.click("Devices")
    user.click("Pair a device")
    user.sees("Scan this")
    user.click("History")
    user.click("Fork from here")
    user.click("Fork")
    user.sees("Forked as")
    user.click("Add a workspace")
    user.click("Add")
    user.sees("What should be done in workspace?")
    user.type("Message", "!echo once >>log")
    user.click("Run")
    user.sees("Applied")
    made, *others = server.get("/v1/workspaces")
    assert len(others) == 2
    assert len(lost) >= 16  # So many of these steps change something.
    log = server.http.get(f"/v1/workspaces/{made['id']}/file", params={"path": "log"})
    assert log.text == "once\n"


@pytest.fixture(scope="module")
def gecko():
    with firefox() as running:
        yield running


@pytest.mark.parametrize(("width", "height"), [(1400, 900), (360, 640), (844, 340)])
def test_in_firefox(folder, model, server, gecko, width, height):
    gecko.set_viewport(width, height)
    try:
        do_the_main_jobs(FirefoxUser(gecko, f"firefox-{width}"), folder, model, server)
        assert gecko.evaluate("() => [innerWidth, innerHeight]") == [width, height]
    finally:
        gecko.goto("about:blank")

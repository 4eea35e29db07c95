"""The machine's own Chromium, driven by Playwright, and the parts of the page."""

import os
import shutil
from collections import Counter
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

DESKTOP = {"viewport": {"width": 1400, "height": 900}}
_NAMES = ("chromium", "chromium-browser", "google-chrome")


def phone(width=390, height=800):
    return {"viewport": {"width": width, "height": height}, "is_mobile": True, "has_touch": True}


@contextmanager
def chromium():
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, _NAMES)), None)
    assert path, "Install Chromium, or set CHROMIUM to its path."
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-sync"]
        browser = playwright.chromium.launch(executable_path=path, args=flags)
        try:
            yield browser
        finally:
            browser.close()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def conversation(page):
    return page.get_by_role("region", name="Conversation")


def approval(page):
    return page.get_by_role("region", name="Approval needed")


def send(page, text):
    """Type into the composer, and wait until the server has accepted it. "!" starts a command."""
    page.locator(".composer textarea").fill(text)
    page.locator(".composer textarea").press("Enter")
    expect(conversation(page)).to_be_visible()
    expect(page.locator(".unsent")).to_have_count(0)
    expect(page.locator(".composer textarea")).to_have_value("")


def go_to(page, name):
    menu, places = button(page, "Menu"), page.get_by_role("navigation", name="Workspace")
    menu.or_(places).first.wait_for()
    if menu.is_visible():
        menu.click()
    places.get_by_role("link", name=name).first.click()


def poll(page):
    """Have the page read the server's state now, as it would within a few seconds anyway."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def upload(page, files):
    """`files` has the content of each name."""
    with page.expect_file_chooser() as chooser:
        button(page, "Upload").click()
    given = [{"name": name, "mimeType": "", "buffer": data} for name, data in files.items()]
    chooser.value.set_files(given)


def lose_replies(page, times=1):
    """The server acts on each request that changes something, but its first replies are lost."""
    lost = Counter()

    def handle(route):
        key = route.request.headers.get("idempotency-key")
        if key is None or lost[key] >= times:
            return route.fallback()
        lost[key] += 1
        route.fetch()
        return route.abort()

    page.route("**/v1/**", handle)
    return lost


def session_link(server, session):
    """The address of a session, given its path in the API."""
    _, _, _, workspace, _, name = session.split("/")
    return f"{server.endpoints['api']}/#w={workspace}&s={name}"


# What has to be scrolled sideways, and under a finger, each target that is too small for one.
LAYOUT_FAULTS = """() => {
    const all = (selector) => [...document.querySelectorAll(selector)];
    const views = "html, main, dialog, .talk, .conversation, .view, .review-diffs, .composer-tools";
    const links = "a[href]:not(p a, .markdown a)"; // One within a sentence may be of any size.
    const targets = `button, select, input, textarea, summary, [role=treeitem], ${links}`;
    const isSmall = (each) => {
        const { width, height } = (each.closest("label") ?? each).getBoundingClientRect();
        return width > 0 && Math.min(width, height) < 43.5;
    };
    return [
        ...all(views).filter((each) => each.scrollWidth > each.clientWidth),
        ...(matchMedia("(pointer: coarse)").matches ? all(targets).filter(isSmall) : []),
    ].map((each) => each.outerHTML.slice(0, 120));
}"""


def assert_usable(page):
    """axe finds nothing, however minor, and the layout has no fault."""
    violations = Axe().run(page).response["violations"]
    found = [(each["id"], [node["html"] for node in each["nodes"]]) for each in violations]
    assert not found, found
    assert not (faults := page.evaluate(LAYOUT_FAULTS)), faults

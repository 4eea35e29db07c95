"""The machine's own Chromium, driven by Playwright, and the parts of the page."""

import os
import shutil
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

DESKTOP = {"viewport": {"width": 1400, "height": 900}}
PHONE = {"viewport": {"width": 390, "height": 800}, "is_mobile": True, "has_touch": True}
_NAMES = ("chromium", "chromium-browser", "google-chrome")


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
    expect(page.locator(".composer textarea")).to_have_value("")
    expect(conversation(page)).to_be_visible()


def session_link(server, session):
    """The address of a session, given its path in the API."""
    _, _, _, workspace, _, name = session.split("/")
    return f"{server.endpoints['api']}/#w={workspace}&s={name}"


def assert_usable(page):
    """axe finds nothing, however minor, and nothing has to be scrolled sideways."""
    violations = Axe().run(page).response["violations"]
    found = [(each["id"], [node["html"] for node in each["nodes"]]) for each in violations]
    assert not found, found
    too_wide = page.locator("html, main, dialog, .conversation, .view").evaluate_all(
        "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.outerHTML.slice(0, 80))"
    )
    assert not too_wide, too_wide

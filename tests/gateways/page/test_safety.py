import shlex
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.support.browser import approval, button, conversation, send
from tests.support.model_server import bash, say
from tests.support.server import Server

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)><svg onload=alert(2)>"
SCRIPT = "<script>alert(3)</script>"


@contextmanager
def other_origin():
    """An empty page on another port of loopback. Yields its URL, and the requests that it got."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.headers)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<!doctype html><body>")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{site.server_port}", requests
        finally:
            site.shutdown()


def test_markup_is_only_ever_text_and_nothing_is_fetched_from_elsewhere(model, server, page):
    def assert_inert():
        assert page.locator("main :is(img, script, iframe, svg:not(.icon))").count() == 0

    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.on("dialog", lambda dialog: fetched.append(f"alert {dialog.message}"))
    with other_origin() as (elsewhere, _):
        reply = (
            f"{SCRIPT}\n\nInline {MARKUP}\n\n![logo]({elsewhere}/logo.png)\n\n"
            f"[trap](javascript:alert(4)) [fine]({elsewhere})\n\n```html\n{SCRIPT}\n```"
        )
        model.add(
            bash(f"echo '{SCRIPT}' | tee {shlex.quote(MARKUP)} $'evil\\u202etxt.sh'"), say(reply)
        )
        page.get_by_label("Mode", exact=True).select_option("ask")
        send(page, MARKUP)
        expect(page.locator(".output")).to_have_text(SCRIPT)
        expect(approval(page).locator(".path")).to_have_text([MARKUP, r"evil\u202etxt.sh"])
        page.get_by_role("button", name="Review").click()
        expect(page.get_by_role("treeitem").first).to_contain_text(MARKUP)
        expect(page.locator(".line.added .text")).to_have_text([SCRIPT, SCRIPT])
        assert_inert()

        button(page.get_by_role("dialog"), "Approve").click()
        expect(page.locator(".code-block .hljs-name").first).to_have_text("script")
        for text in (SCRIPT, MARKUP, "[trap](javascript:alert(4))"):
            expect(page.locator(".reply")).to_contain_text(text)
        expect(conversation(page).get_by_role("link")).to_have_text(["[Image: logo]", "fine"])
        expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
        assert_inert()

        page.get_by_role("link", name="Files").click()
        page.get_by_role("main").get_by_role("link", name=MARKUP).click()
        expect(page.locator(".line .text")).to_have_text(SCRIPT)
        assert_inert()
    assert fetched and all(url.startswith(server.endpoints["api"] + "/") for url in fetched)


def test_the_policy_would_stop_markup_and_remote_images_anyway(browser, server):
    page = browser.new_page()
    page.goto(server.endpoints["page"])
    with other_origin() as (elsewhere, requests):
        refusals = page.evaluate(
            """async (url) => [
                await Promise.try(() => { document.body.innerHTML = "<b>"; }).catch(() => "markup"),
                await fetch(url, { mode: "no-cors" }).catch(() => "fetch"),
                await Object.assign(new Image(), { src: url }).decode().catch(() => "image"),
            ]""",
            elsewhere,
        )
    page.close()
    assert refusals == ["markup", "fetch", "image"] and not requests


def test_another_origin_can_do_nothing(browser, server):
    api, context = server.endpoints["api"], browser.new_context()
    page = context.new_page()
    page.goto(server.endpoints["page"])
    expect(page.get_by_label("Message")).to_be_visible()
    sessions = f"{api}{server.workspace}/sessions"
    with other_origin() as (elsewhere, requests):
        # The first is the same site, so the browser does attach the cookie.
        for origin in (elsewhere, elsewhere.replace("127.0.0.1", "localhost")):
            page.goto(origin)
            outcomes = page.evaluate(
                """async (url) => {
                    const attempt = (options) => fetch(url, { credentials: "include", ...options })
                        .then((response) => response.status, () => "refused");
                    return [
                        await attempt({}),
                        await attempt({ method: "POST", body: "{}", mode: "no-cors" }),
                        await attempt({ method: "POST", headers: { "Moorage-Key": "guess" } }),
                        localStorage.length,
                    ];
                }""",
                sessions,
            )
            assert outcomes == ["refused", "refused", "refused", 0]
            with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
                page.set_content(f'<iframe src="{api}/sign-in"></iframe>')
    context.close()
    assert server.get(sessions) == []
    seen_cookie = requests[0]["Cookie"]
    assert seen_cookie.startswith("moorage-")
    with server.client(headers={"Cookie": seen_cookie}) as replaying:
        assert replaying.get(sessions).status_code == 401


def test_signing_in_and_out_beside_another_server(tmp_path, server, page):
    token = server.endpoints["token"]
    [cookie] = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict")
    kept = page.evaluate("JSON.stringify([document.cookie, localStorage, sessionStorage])")
    assert token not in page.url + cookie["value"] + kept and cookie["value"] not in kept
    page.go_back()
    assert token not in page.url

    (tmp_path / "second").mkdir()
    with Server(tmp_path / "second", environ={"MOORAGE_TOKEN": "another-token-entirely"}) as second:
        page.goto(second.endpoints["page"])
        expect(page.get_by_label("Message")).to_be_visible()
        button(page, "Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        page.reload()
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("not this server’s token")
        page.get_by_label("Token").fill(" another-token-entirely ")
        page.keyboard.press("Enter")
        expect(page.get_by_label("Message")).to_be_visible()
    page.goto(server.endpoints["api"])
    expect(page.get_by_label("Message")).to_be_visible()


def test_the_bearer_token_alone_opens_the_page(new_context, server):
    headers = {"Authorization": f"Bearer {server.endpoints['token']}"}
    page = new_context(extra_http_headers=headers).new_page()
    assert page.goto(server.endpoints["api"]).status == 200
    send(page, "!echo hello")
    expect(page.locator(".output")).to_have_text("hello")

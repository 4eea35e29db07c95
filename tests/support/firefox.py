"""The machine's own Firefox, through geckodriver. Playwright drives only its own patched build."""

import base64
import json
import re
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx2
from websockets.sync.client import connect

_ELEMENT = "element-6066-11e4-a52e-4f735466cecf"


class Firefox:
    """The few commands of WebDriver that the tests need."""

    def __init__(self, http, session):
        self._http = http
        self._session = f"/session/{session['sessionId']}"
        self._bidi = session["capabilities"]["webSocketUrl"]

    def command(self, path, method="POST", **body):
        reply = self._http.request(method, self._session + path, json=body)
        assert reply.is_success, reply.text
        return reply.json()["value"]

    def goto(self, url):
        self.command("/url", url=url)

    def evaluate(self, function, argument=None):
        script = f"return ({function})(arguments[0])"
        return self.command("/execute/sync", script=script, args=[argument])

    def click(self, element):
        self.command(f"/element/{element[_ELEMENT]}/click")

    def type(self, element, text):
        self.command(f"/element/{element[_ELEMENT]}/value", text=text)

    def screenshot(self, path):
        Path(path).write_bytes(base64.b64decode(self.command("/screenshot", "GET")))

    def set_viewport(self, width, height):
        """A window cannot be as narrow as a phone, so this goes through WebDriver BiDi."""
        size = {"width": width, "height": height}
        given = {"context": self.command("/window", "GET"), "viewport": size}
        with connect(self._bidi, proxy=None) as bidi:
            bidi.send(
                json.dumps({"id": 1, "method": "browsingContext.setViewport", "params": given})
            )
            assert json.loads(reply := bidi.recv(60))["type"] == "success", reply


@contextmanager
def firefox():
    driver, browser = shutil.which("geckodriver"), shutil.which("firefox")
    assert driver and browser, "Install Firefox and geckodriver."
    with ExitStack() as stack:
        log = stack.enter_context(tempfile.NamedTemporaryFile())
        # Whatever Firefox would fetch for itself goes to a port of ours, where nothing listens.
        closed = stack.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        nowhere = f"127.0.0.1:{closed.getsockname()[1]}"
        command = [driver, "--port", "0", "--websocket-port", "0"]
        process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
        stack.callback(process.terminate)
        while not (found := re.search(r"Listening on (\S+)\n", said := Path(log.name).read_text())):
            assert process.poll() is None, said
            time.sleep(0.05)
        http = httpx2.Client(base_url=f"http://{found[1]}", timeout=100, trust_env=False)
        stack.enter_context(http)
        wanted = {
            "webSocketUrl": True,
            "proxy": {"proxyType": "manual", "httpProxy": nowhere, "sslProxy": nowhere},
            "moz:firefoxOptions": {"binary": _program(browser), "args": ["-headless"]},
        }
        reply = http.post("/session", json={"capabilities": {"alwaysMatch": wanted}})
        assert reply.is_success, reply.text
        running = Firefox(http, reply.json()["value"])
        stack.callback(running.command, "", "DELETE")
        yield running


def _program(path):
    """conda-forge's `firefox` is a script beside the real one, and geckodriver refuses a script."""
    real = Path(path).with_name("FirefoxApp") / "firefox"
    return str(real) if real.exists() else path

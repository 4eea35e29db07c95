"""A real `moorage serve` process, and a client for it."""

import json
import os
import subprocess
import tempfile
import time

import httpx2

from tests.support.command_line import MOORAGE


class Server:
    """`start` may be called again after `stop` or `kill`; the port stays the same."""

    def __init__(self, folder, *arguments, environ=None):
        place = ["-C", str(folder)] if folder else []
        self._command = [*MOORAGE, "serve", *place, "--json", *map(str, arguments)]
        self._environ = os.environ | (environ or {})
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._port = 0
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()
        errors = self.errors
        self._errors.close()
        assert "Traceback" not in errors, errors

    @property
    def errors(self):
        self._errors.seek(0)
        return self._errors.read()

    def start(self):
        self.process = subprocess.Popen(
            [*self._command, "--port", str(self._port)],
            env=self._environ,
            stdout=subprocess.PIPE,
            stderr=self._errors,
        )
        line = self.process.stdout.readline()
        assert line, self.errors
        self.endpoints = json.loads(line)
        self._port = httpx2.URL(self.endpoints["api"]).port
        self.workspace = f"/v1/workspaces/{self.endpoints['workspace']}"
        self.http = self.client()
        return self

    def client(self, **options):
        headers = {"Authorization": f"Bearer {self.endpoints['token']}"}
        options = {"headers": headers, "timeout": 60, "trust_env": False} | options
        return httpx2.Client(base_url=self.endpoints["api"], **options)

    def stop(self):
        self.process.terminate()
        status = self.process.wait(30)
        self.kill()
        return status

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        self.http.close()

    def get(self, path, /, **query):
        return self.http.get(path, params=query).raise_for_status().json()

    def post(self, path, **body):
        return self.http.post(path, json=body).raise_for_status().json()

    def new_session(self, workspace=None, **body):
        """The new session's path."""
        sessions = f"{workspace or self.workspace}/sessions"
        return f"{sessions}/{self.post(sessions, **body)['id']}"

    def follow(self, session, after=0):
        headers = {"Accept": "text/event-stream", "Last-Event-ID": str(after)}
        with self.http.stream("GET", f"{session}/events", headers=headers) as response:
            response.raise_for_status()
            for line in response.iter_lines(max_line_length=None):
                if line.startswith("data: "):
                    yield json.loads(line.removeprefix("data: "))

    def until(self, session, event_type, after=0):
        """The events past `after`, up to the first of this type."""
        seen, deadline = [], time.monotonic() + 60
        for event in self.follow(session, after):
            seen.append(event)
            if event["type"] == event_type:
                return seen
            assert event["type"] != "turn.failed" and time.monotonic() < deadline, event
        raise AssertionError(f"The stream ended with no {event_type}")

    def run(self, session, text, kind="exec", until="turn.completed"):
        turn = self.post(f"{session}/turns", kind=kind, input=text)
        return self.until(session, until, turn["first_seq"] - 1)

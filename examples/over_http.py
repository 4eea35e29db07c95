"""Run a command through the HTTP API and follow its events, with the standard library alone.

moorage serve -C FOLDER --json > server.json &
python examples/over_http.py server.json "echo hello > greeting.txt"
"""

import json
import sys
import urllib.request
from http.client import HTTPResponse
from pathlib import Path

RESTING = ("turn.completed", "turn.waiting", "turn.failed", "turn.cancelled", "turn.interrupted")


def main(announcement: str, command: str) -> int:
    server = json.loads(Path(announcement).read_text())
    sessions = f"{server['api']}/v1/workspaces/{server['workspace']}/sessions"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(url: str, body: object = None, accept: str = "application/json") -> HTTPResponse:
        headers = {"Authorization": f"Bearer {server['token']}", "Accept": accept}
        data = None if body is None else json.dumps(body).encode()
        return direct.open(urllib.request.Request(url, data, headers))

    session = f"{sessions}/{json.load(call(sessions, {}))['id']}"
    call(f"{session}/turns", {"kind": "exec", "input": command}).close()
    # The stream starts at the session's first event, so nothing is missed by joining late.
    for line in call(f"{session}/events", accept="text/event-stream"):
        if line.startswith(b"data: "):
            event = json.loads(line.removeprefix(b"data: "))
            print(event["seq"], event["type"])
            if event["type"] in RESTING:
                return event["type"] != "turn.completed"
    return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 3 else __doc__)

"""Store what this release writes: `python -m tests.released.capture PLACE DESTINATION`.

PLACE is an empty folder, whose path ends up in the history, so choose a neutral one. A new format
gets a new DESTINATION. One that a release has had is never written again.
"""

import gzip
import json
import os
import subprocess
import sys
import tarfile
import time
from pathlib import Path

from tests.released.cluster import capture_cluster
from tests.support.command_line import MOORAGE, json_lines, moorage
from tests.support.model_server import ModelServer, bash, say
from tests.support.server import Server

TEN_YEARS = 3650 * 86_400  # The longest that a Device can be trusted for.
CONNECTOR = """\
name: tracker
base_url: https://tracker.example/api
auth: {type: bearer, secret: TRACKER_TOKEN}
tools: {get_issue: {path: "/issues/{id}", params: {id: {}}}}
"""
EVERY_KIND = r"""mkdir logs empty && mv app.log logs/ && echo more >> notes.txt && chmod 755 run.sh
ln -s notes.txt link && echo odd > $'caf\xe9' && yes | head -c 70000 > large && export STAGE=two"""


def run(*arguments, status=0, **options):
    done = moorage(*arguments, **options)
    assert done.returncode == status, done.stderr
    return done.stdout


def make_large_history(folder):
    """Chunks, compressed rows and events, and omitted content. No file of it is left."""
    (folder / "film").write_bytes(b"frame\n" * 1000)
    run("exec", "seq 30000 >data; mv film moved; mkdir many; seq 20000 | split -l 150 - many/")
    run("exec", "echo more >>data")
    subprocess.run(["rm", "-r", "data", "moved", "many"], cwd=folder, check=True)


def make_history(folder):
    for name in ("app.log", "notes.txt", "run.sh", "old.txt", "draft.txt"):
        (folder / name).write_text(f"{name}\n")
    (declaration := folder.with_name("tracker.yaml")).write_text(CONNECTOR)
    run("connector", "add", declaration)
    run("secret", "set", "TRACKER_TOKEN", stdin="not-a-real-secret")
    run("connector", "attach", "tracker")
    replies = bash(EVERY_KIND), say("Tidied."), bash("rm old.txt")
    with ModelServer(*replies) as model:
        run("run", "Tidy up", environ=model.environ)
        first = json.loads(run("log", "--json"))[0]["session"]
        run("exec", "rm draft.txt", status=75)
        run("approve", "--always")
        run("undo")
        run("run", "--session", first, "Remove the old file", environ=model.environ, status=75)


def pair(server, app_home, name):
    address = server.endpoints["ripdock"], "--certificate", server.endpoints["certificate"]
    command = [*MOORAGE, "ripdock", "pair", *address, "--name", "desk", "--device-name", name]
    with subprocess.Popen(command, env=os.environ | {"MOORAGE_HOME": str(app_home)}):
        while not (asking := [d for d in server.get("/v1/devices") if d["name"] == name]):
            time.sleep(0.1)
        run("device", "approve", asking[0]["id"])
    return asking[0]["id"]


def make_devices(place):
    run("device", "limits", f"idle={TEN_YEARS}", f"session={TEN_YEARS}")
    with Server(place / "notes") as server:
        run("device", "scopes", pair(server, place / "app", "laptop"), "--remove", "undo")
        run("device", "revoke", pair(server, place / "lost", "phone"))
        server.stop()


def answers(*where):
    """What the commands say. A later release may add members, but keeps these."""
    sessions = json.loads(run("sessions", "--json", *where))
    return {
        "sessions": sessions,
        "turns": json.loads(run("log", "--json", *where)),
        "pending": json.loads(run("diff", "--json", *where)),
        "events": [
            json_lines(run("events", "--json", "--session", s["id"], *where)) for s in sessions
        ],
    }


def _neutral(member):
    if member.name.endswith((".pem", ".key", ".lock", "/api-token")):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(place, destination):
    destination.mkdir()
    os.environ.update(MOORAGE_HOME=str(place / "home"), MOORAGE_VAULT="file")
    (folder := place / "notes").mkdir()
    os.chdir(folder)
    make_large_history(folder)
    make_history(folder)
    make_devices(place)
    run("export", place / "export.tar")
    capture_cluster(place / "export.tar", destination)
    expected = answers() | {"folder": str(folder)}
    expected["devices"] = json.loads(run("device", "list", "--json"))
    (destination / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    (destination / "export.tar.gz").write_bytes(gzip.compress((place / "export.tar").read_bytes()))
    with tarfile.open(destination / "state.tar.gz", "w:gz", format=tarfile.GNU_FORMAT) as archive:
        for name in ("notes", "home", "app"):
            archive.add(place / name, name, filter=_neutral)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))

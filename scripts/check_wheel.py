"""Build the wheel, install it outside the checkout with each PYTHON, and use it as a new user.

Run by root, it uses the account `nobody`, who must be able to run each PYTHON.
"""

import argparse
import json
import os
import pwd
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Any

from tests.support.model_server import ModelServer, bash, say

CHECKOUT = Path(__file__).resolve().parent.parent
MOST_MEGABYTES = 150
# A few cases of each suite show that its code and its data were packaged. The tests run them all.
SUITES = [
    "conform verify",
    "conform harness",
    "conform ripdock runtime --case pairing.*",
    "conform ripdock app --case pairing.*",
    "conform refine client --case frames.* --client moorage conform refine adapter",
    "conform nnrp client --case client.results.* -- moorage conform nnrp subject client",
    "conform self-test --fault *accept-everything",
]


class NewUser:
    """Has an empty home, a new virtual environment, and none of this process's choices."""

    def __init__(self, home: Path) -> None:
        self.home = home
        kept = ("PIP_", "SSL_", "REQUESTS_", "LANG", "LC_")
        self.environ = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(kept) or name.lower().endswith("_proxy")
        }
        self.environ |= {"HOME": str(home), "PATH": f"{home}/venv/bin:/usr/bin:/bin"}
        self._account: dict[str, Any] = {}
        home.mkdir()
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(home, nobody.pw_uid, nobody.pw_gid)
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def start(self, *command: str | Path, **streams: Any) -> "subprocess.Popen[str]":
        print("$", *command, flush=True)
        return subprocess.Popen(
            command,
            cwd=self.home,
            env=self.environ,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            **streams,
            **self._account,
        )

    def run(self, *command: str | Path, status: int = 0, says: str = "") -> str:
        process = self.start(*command, stderr=subprocess.STDOUT)
        output = process.communicate()[0]
        is_right = process.returncode == status and says in output and "Traceback" not in output
        expect(is_right, f"status {status} and {says!r}, not {process.returncode} and:\n{output}")
        return output


def expect(holds: bool, what: str) -> None:
    if not holds:
        sys.exit(f"The wheel check failed. It expected {what}")


def check_install(user: NewUser, python: str, wheel: Path) -> int:
    user.run(python, "-m", "venv", "venv")
    user.run("pip", "install", "--quiet", wheel)
    megabytes = int(user.run("du", "-sk", "venv").split()[0]) * 1024 // 10**6
    expect(megabytes < MOST_MEGABYTES, f"under {MOST_MEGABYTES} MB, not {megabytes}.")
    [contracts] = user.home.glob("venv/lib/*/site-packages/moorage/_contracts")
    differs = subprocess.run(["diff", "-r", contracts, CHECKOUT / "contracts"]).returncode
    expect(not differs, "the contracts to be installed whole.")
    user.run("sh", "-c", "mkdir notes; echo started > notes/app.log; echo 'See teh end.' > a.md")
    return megabytes


def check_main_job(user: NewUser) -> None:
    notes = user.home / "notes"
    user.run("moorage", "doctor", says="Commands run in the overlay sandbox")
    with ModelServer(bash("mkdir logs; mv *.log logs"), say("Moved.")) as model:
        user.environ["OPENAI_BASE_URL"] = model.base_url
        user.run("moorage", "run", "-C", notes, "--model", "openai:scripted", "Tidy", says="Moved.")
    expect((notes / "logs/app.log").exists(), "the file to be moved.")
    user.run("moorage", "undo", "-C", notes)
    expect(os.listdir(notes) == ["app.log"], "the move to be undone.")
    user.run("moorage", "exec", "-C", notes, "--sandbox", "mirror", "rm app.log", status=75)
    user.run("moorage", "deny", "-C", notes)
    on_branch = ("moorage", "exec", "-C", notes, "--branch", "b")
    user.run(*on_branch, "mkdir d; mv app.log d; echo more >> d/app.log; chmod 555 d")
    for sandbox in ("overlay", "mirror"):
        user.run(*on_branch, "--sandbox", sandbox, "ls; cat d/*", says="d\nstarted\nmore\n")
    user.run("moorage", "merge", "b", "-C", notes, "--mode", "trust", says="Merged b")
    user.run("moorage", "undo", "-C", notes)


def check_page(user: NewUser) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    static = CHECKOUT / "src/moorage/gateways/page/static"
    with user.start("moorage", "serve", "-C", "notes", "--port", "0", "--json") as server:
        try:
            assert server.stdout is not None
            endpoints = json.loads(server.stdout.readline())
            direct.addheaders = [("Authorization", f"Bearer {endpoints['token']}")]
            page = direct.open(endpoints["api"]).read().decode()
            [prefix] = re.findall(r'src="([^"]*)js/main\.js"', page)
            for path in static.rglob("*.*"):
                if path.is_file() and path.suffix in (".js", ".mjs", ".css"):
                    url = f"{endpoints['api']}/{prefix.lstrip('/')}{path.relative_to(static)}"
                    expect(direct.open(url).read() == path.read_bytes(), f"{url} to be served.")
        finally:
            server.send_signal(signal.SIGTERM)


def check_extras(user: NewUser) -> None:
    user.run("moorage", "run", "-C", "notes", "Tidy", status=1, says="moorage[local]")
    in_cluster = (
        "env",
        "MOORAGE_STORE=postgresql://127.0.0.1:1/none",
        f"MOORAGE_BLOBS={user.home}/b",
    )
    user.run(*in_cluster, "moorage", "worker", status=2, says="moorage[cluster]")
    advice = user.run("moorage", "refine", "check", "a.md", status=2, says="moorage[writing]")
    user.run("sh", "-c", advice.partition("Add it with: ")[2])
    user.run("moorage", "refine", "check", "a.md", status=1, says='"teh" -> "the"')


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/check-wheel", description=__doc__)
    parser.add_argument("pythons", nargs="+", metavar="PYTHON", type=os.path.abspath)
    pythons = parser.parse_args().pythons
    with tempfile.TemporaryDirectory(prefix="moorage-") as scratch:
        os.chmod(scratch, 0o755)
        build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", scratch]
        subprocess.run([*build, CHECKOUT], check=True)
        [wheel] = Path(scratch).glob("*.whl")
        for number, python in enumerate(pythons):
            began, user = time.monotonic(), NewUser(Path(scratch, str(number)))
            megabytes = check_install(user, python, wheel)
            check_main_job(user)
            check_page(user)
            for arguments in SUITES:
                user.run("moorage", *arguments.split())
            absent = "conform nnrp client -- /no/such/program"
            user.run("moorage", *absent.split(), status=2, says="Cannot start")
            check_extras(user)
            version = user.run("python", "--version").strip()
            print(f"✓ {version}: {megabytes} MB, checked in {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()

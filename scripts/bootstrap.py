"""Keep `.venv` in step with `constraints.txt`; with `--pin`, rewrite that file instead.

This runs on whatever Python the machine has, so it uses the standard library alone.
"""

import fcntl
import hashlib
import importlib.util
import subprocess
import sys
import tomllib
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
VENV = CHECKOUT / ".venv"
PYTHON = VENV / "bin" / "python"
STAMP = VENV / "moorage-stamp"
PROJECT = CHECKOUT / "pyproject.toml"
CONSTRAINTS = CHECKOUT / "constraints.txt"


def fingerprint() -> str:
    # The path counts too: a virtual environment does not survive a move.
    inputs = PROJECT.read_bytes() + CONSTRAINTS.read_bytes() + bytes(CHECKOUT)
    return hashlib.sha256(inputs).hexdigest()


def is_current() -> bool:
    return PYTHON.exists() and STAMP.exists() and STAMP.read_text() == fingerprint()


def run(*command: str | Path) -> None:
    # The caller's standard input and output belong to moorage, not to the installer.
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, stdout=sys.stderr)


def pip_command() -> list[str | Path]:
    """Make the environment if it is missing, and return a pip that installs into it."""
    if importlib.util.find_spec("ensurepip"):
        create, pip = [], [PYTHON, "-m", "pip"]
    elif importlib.util.find_spec("pip"):
        create, pip = ["--without-pip"], [sys.executable, "-m", "pip", "--python", PYTHON]
    else:
        sys.exit("This Python has no pip. On Debian or Ubuntu: apt install python3-venv")
    activate = VENV / "bin" / "activate"
    if not (PYTHON.exists() and activate.exists() and str(VENV) in activate.read_text()):
        run(sys.executable, "-m", "venv", "--clear", *create, VENV)
    return [*pip, "--disable-pip-version-check"]


def install() -> None:
    print("Setting up .venv from pinned versions. This takes a minute, once.", file=sys.stderr)
    project = tomllib.loads(PROJECT.read_text())
    extras = ",".join(project["project"]["optional-dependencies"])
    package = f"{CHECKOUT}[{extras}]" if extras else str(CHECKOUT)
    tools = project["dependency-groups"]["dev"]
    run(*pip_command(), "install", "--quiet", "-c", CONSTRAINTS, "-e", package, *tools)
    # An editable install leaves the source uncompiled, which would slow every start.
    run(PYTHON, "-m", "compileall", "-q", CHECKOUT / "src")
    STAMP.write_text(fingerprint())


def pin() -> None:
    listing = [*pip_command(), "list", "--format=freeze", "--exclude-editable", "--exclude=pip"]
    pins = subprocess.run(listing, check=True, capture_output=True, text=True).stdout
    CONSTRAINTS.write_text(f"# Written by `python3 scripts/bootstrap.py --pin`.\n{pins}")


def main() -> None:
    with (CHECKOUT / ".venv.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if sys.argv[1:] == ["--pin"]:
            pin()
        elif not is_current():
            install()


if __name__ == "__main__":
    try:
        if sys.argv[1:] or not is_current():
            main()
    except subprocess.CalledProcessError:
        sys.exit("Could not set up .venv; the installer's message is above. Mend that and retry.")
    except PermissionError as error:
        sys.exit(f"Could not set up .venv: {error.filename} is not writable by this user.")
    except KeyboardInterrupt:
        sys.exit(130)

"""Command lines for other sandboxes that are installed, to time beside Moorage's.

Each confines a command to the folder, with no network. Neither records or undoes anything.
"""

import json
import shutil
from pathlib import Path


def other_sandboxes(folder: Path, home: Path) -> dict[str, list[str]]:
    """Each takes the command as one more word. `home` is a scratch folder."""
    found = {}
    if bwrap := shutil.which("bwrap"):
        mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
        mounts += ["--bind", str(folder), str(folder)]
        found["bubblewrap"] = [bwrap, "--unshare-all", *mounts, "bash", "-c"]
    if srt := shutil.which("srt"):
        settings = {
            "network": {"allowedDomains": [], "deniedDomains": []},
            "filesystem": {"denyRead": [], "allowWrite": [str(folder)], "denyWrite": []},
        }
        (path := home / "srt.json").write_text(json.dumps(settings))
        found["sandbox-runtime"] = ["env", f"HOME={home}", srt, "--settings", str(path), "-c"]
    return found

"""What the model is told before the conversation."""

import os
import stat
from contextlib import suppress
from itertools import islice
from pathlib import Path

from moorage.core.effects import Root
from moorage.core.errors import UsageError
from moorage.core.results import Mode
from moorage.core.scope import WHOLE, Scope
from moorage.core.text import inert_line
from moorage.runtime.transaction.execution import describe_scope

INSTRUCTIONS = """\
You work in the user's folder through one tool, bash.

Each command is a transaction. It runs in a sandbox, and its changes to the folder are then \
applied, or shown to the user for approval first. The result tells you which. If the user denies \
a change, do not try to reach the same end another way: follow their reason, or ask.

There is no terminal and standard input is empty, so give every program the options that it needs \
to run unattended. Only changes inside the folder are kept. The working directory and exported \
variables carry over to your next command; processes do not, unless you set background. The \
network is reached through a proxy, and a new host needs the user's approval.

If the user asks you to send them a file, write or copy it into outbox/.

Look before you change anything, keep to what was asked, and check your work. When you are done, \
answer briefly with what you did, without a tool call."""

_LISTED_NAMES = 50
_SCANNED_NAMES = 1000
_GUIDE_BYTES = 64 * 1024


def folder_context(roots: tuple[Root, ...], mode: Mode, scope: Scope = WHOLE) -> str:
    folder = Path(roots[0].path)
    parts = [f"The folder: {inert_line(roots[0].place)}", f"It holds: {_listing(folder, scope)}"]
    if scope != WHOLE:
        parts.append(describe_scope(scope))
    if mode == "read-only":
        parts.append("This session is read-only: every change is discarded.")
    if len(roots) > 1 and not os.path.lexists(folder / ".git"):
        parts.append(
            "The folder is part of a larger git repository. The rest is hidden, so git reports it "
            "as deleted. Limit git to this folder (git status ., git add .), and never commit -a."
        )
    if guide := _guide(folder, scope):
        parts.append(f"The user's instructions for this folder, from AGENTS.md:\n{guide}")
    return "\n".join(parts)


def _listing(folder: Path, scope: Scope) -> str:
    names = []
    with suppress(OSError), os.scandir(folder) as entries:
        names = sorted(
            inert_line(entry.name) + ("/" if entry.is_dir(follow_symlinks=False) else "")
            for entry in islice(entries, _SCANNED_NAMES)
            if scope.can_read(entry.name)
        )
    more = ", and more" if len(names) > _LISTED_NAMES else ""
    return ", ".join(names[:_LISTED_NAMES]) + more if names else "nothing"


def _guide(folder: Path, scope: Scope) -> str:
    for name in ("AGENTS.md", "agents.md", "Agents.md", "AGENTS.MD"):
        # A command can plant a link here, and this process can read what the command cannot.
        path = Path(os.path.realpath(folder / name))
        with suppress(OSError):
            is_shown = path.is_relative_to(folder) and scope.can_read(str(path.relative_to(folder)))
            if is_shown and stat.S_ISREG(path.stat().st_mode):
                with path.open("rb") as file:
                    data = file.read(_GUIDE_BYTES + 1)
                cut = "\n[The rest of the file is left out.]" if len(data) > _GUIDE_BYTES else ""
                text = data[:_GUIDE_BYTES].decode("utf-8-sig", "replace")
                if "\0" in text:
                    raise UsageError(f"{name} is not UTF-8 text.", "Save it as UTF-8.")
                return text.replace("\r\n", "\n").strip() + cut
    return ""

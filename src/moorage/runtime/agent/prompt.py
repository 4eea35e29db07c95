"""What the model is told before the conversation."""

import os
from contextlib import suppress
from itertools import islice
from pathlib import Path

from moorage.core.effects import Root
from moorage.core.results import Mode
from moorage.core.scope import WHOLE, Scope
from moorage.core.text import inert_line
from moorage.runtime.agent.guides import Project, opening_guides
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

Change a file with `edit_file`, which replaces exact text and explains a mismatch:
edit_file FILE <<'EOF'
<<<<<<< SEARCH
old lines
=======
new lines
>>>>>>> REPLACE
EOF
`apply_patch` takes a patch on standard input. `view_image FILE` shows you an image. \
`history` takes back your own commands.

If the user asks you to send them a file, write or copy it into outbox/.

Look before you change anything, keep to what was asked, and check your work. When you are done, \
answer briefly with what you did, without a tool call."""

_LISTED_NAMES = 50
_SCANNED_NAMES = 1000


def folder_context(
    roots: tuple[Root, ...], mode: Mode, scope: Scope = WHOLE, home: Path | None = None
) -> str:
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
    return "\n".join([*parts, *opening_guides(Project(roots, scope), home)])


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

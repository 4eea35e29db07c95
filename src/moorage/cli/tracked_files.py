"""Naming the files that a command gave to git, which a count of git's own files would hide."""

from collections import Counter

from moorage.cli.changes import show_names
from moorage.cli.terminal import Terminal
from moorage.core.effects import Change, Entry
from moorage.core.errors import NotFoundError
from moorage.core.git_index import staged_paths
from moorage.core.git_paths import git_path
from moorage.core.text import counted, inert_line
from moorage.runtime.path_kinds import output_folder
from moorage.runtime.workspace import Workspace


async def show_newly_tracked(
    terminal: Terminal, workspace: Workspace, changes: list[Change]
) -> None:
    for change in changes:
        place = git_path(change.root, change.exact_path)
        if not (place and place.is_index):
            continue
        try:
            added = await _paths(workspace, change.after) - await _paths(workspace, change.before)
        except NotFoundError:  # The content is no longer kept.
            continue
        folders = Counter(output_folder(path) for path in added)
        names = [path.decode(errors="replace") for path in sorted(added) if not output_folder(path)]
        names += [f"{name}/ ({counted(count, 'file')})" for name, count in folders.items() if name]
        show_names(terminal, "Added to git", [*map(inert_line, names)])


async def _paths(workspace: Workspace, index: Entry | None) -> set[bytes]:
    return (
        set(staged_paths(await workspace.read_blob(index.digest)))
        if index and index.digest
        else set()
    )

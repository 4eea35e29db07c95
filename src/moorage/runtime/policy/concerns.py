"""Deciding from a command's effects whether a person must be asked."""

import os
import stat
from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING

from moorage.core.documents import DocumentStore
from moorage.core.effects import FOLDER, GIT, Change, Entry, Step, path_label, steps_of
from moorage.core.events import Concern
from moorage.core.git_paths import GitPath
from moorage.core.results import Mode
from moorage.core.store import WorkspaceStore
from moorage.core.threads import run_to_end
from moorage.runtime.path_kinds import is_inert_git_config, runs_outside
from moorage.runtime.policy.build_output import BuildOutput, may_plant
from moorage.runtime.policy.git_view import Contents, GitError, GitViews
from moorage.runtime.policy.hook_aliases import stand_ins
from moorage.runtime.policy.rules import RuleBook, labels_of

if TYPE_CHECKING:
    from moorage.runtime.policy.losses import Loss

ReadBlob = Callable[[str], bytes]

_SET_ID = stat.S_ISUID | stat.S_ISGID
_DESCRIPTIONS = {
    "ask": "Every change needs approval in ask mode",
    "deletes": "Deletes what was here before this session",
    "empties": "Empties a file that was here before this session",
    "overwrites": "Overwrites most of some work that git does not hold",
    "loses-history": "Makes git history unreachable",
    "runs-outside": "Changes a file that runs outside the sandbox",
    "protected": "Changes a path that the settings protect",
    "unstages-outside": "Tells git that files outside this folder were deleted",
}


class Policy:
    def __init__(
        self,
        store: WorkspaceStore,
        rules: RuleBook,
        documents: DocumentStore,
        find_git: Callable[[], str | None],
    ) -> None:
        self._store = store
        self._rules = rules
        self._documents = documents
        self._find_git = find_git

    async def concerns(
        self, session: str, mode: Mode, changes: list[Change], contents: Contents
    ) -> tuple[Concern, ...]:
        """The reasons to ask about `changes`. With none, they may be applied."""
        rules, steps = self._rules, [*steps_of(changes)]
        rules.reload()
        losses = await self._losses(session, mode, steps, contents)
        if mode == "trust":
            return ()
        found: dict[str, list[str]] = {rule: [] for rule in _DESCRIPTIONS}
        for loss in losses:
            found[loss.rule].append(path_label(*loss.place).rstrip("/"))
        self._add_other_concerns(found, steps, contents.read)
        if any(step.root == GIT and GitPath(b"", step.path).is_index for step in steps):
            unstaged = partial(self._unstaged_outside, steps, contents)
            found["unstages-outside"] = await run_to_end(unstaged)
        found = {
            rule: [p for p in each if not rules.allows(rule, p)] for rule, each in found.items()
        }
        asks = mode == "ask" and not all(rules.allows("changes", p) for p in labels_of(changes))
        details = {loss.rule: f" ({loss.detail})" for loss in losses if loss.detail}
        return tuple(
            Concern(rule, _DESCRIPTIONS[rule] + details.get(rule, ""), tuple(paths))
            for rule, paths in found.items()
            if paths or (asks and rule == "ask")
        )

    async def build_output(self, paths: Collection[bytes]) -> set[bytes]:
        """Those of the folder's paths that a build made, and can make again."""
        contents = Contents(self._store.blob_batch().read)
        with GitViews(self._find_git, self._store.roots, (), contents) as views:
            output = BuildOutput(views, self._rules, self._documents)
            return await run_to_end(partial(output.among, paths))

    async def _losses(
        self, session: str, mode: Mode, steps: list[Step], contents: Contents
    ) -> "list[Loss]":
        # A command that changes nothing starts sooner without these.
        from moorage.runtime.policy.losses import Losses, may_lose
        from moorage.runtime.policy.session_work import SessionWork

        is_planting, is_losing = (
            any(map(may_plant, steps)),
            mode != "trust" and any(map(may_lose, steps)),
        )
        if not (is_planting or is_losing):
            return []
        steps = sorted(steps, key=lambda step: (step.root, step.path))
        with GitViews(self._find_git, self._store.roots, steps, contents) as views:
            output, found = BuildOutput(views, self._rules, self._documents), []
            losses = Losses(steps, contents, views, output)
            if is_losing and (suspects := await run_to_end(losses.suspects)):
                work = SessionWork(await self._store.journal(session=session))
                found = await run_to_end(partial(losses.confirmed, suspects, work))
            if is_planting:  # In every mode, since a later session may be a stricter one.
                await run_to_end(partial(output.note_planted, steps))
        return found

    def _unstaged_outside(self, steps: list[Step], contents: Contents) -> list[str]:
        """In a subfolder, git sees the rest as missing, and `commit -a` records that."""
        with GitViews(self._find_git, self._store.roots, steps, contents) as views:
            folder = views.absolute(FOLDER, b"")
            if (repository := views.owner_of(folder)) is None or repository.top == folder:
                return []
            try:  # Only git can read a split or a sparse index.
                both = (views.before(repository), views.after(repository))
                before, after = (view.run("ls-files", "-z").split(b"\0") for view in both)
            except GitError:
                return ["(git could not list them)"]
        inside = os.path.relpath(folder, repository.top) + b"/"
        outside = (path for path in sorted({*before} - {*after}) if not path.startswith(inside))
        return [path.decode(errors="replace") for path in outside]

    def _add_other_concerns(
        self, found: dict[str, list[str]], steps: list[Step], read: ReadBlob
    ) -> None:
        standing_in = stand_ins(self._store.roots)
        for step in (each for each in steps if not _is_plain_directory(each)):
            label = path_label(step.root, step.path)
            stands_in = step.root == FOLDER and (step.path.lower() + b"/").startswith(standing_in)
            if stands_in or _runs_outside(step, read):
                found["runs-outside"].append(label)
            if self._rules.protects(label):
                found["protected"].append(label)


def _is_plain_directory(step: Step) -> bool:
    return all(entry is None or entry.type == "directory" for entry in (step.before, step.after))


def _runs_outside(step: Step, read: ReadBlob) -> bool:
    after = step.after
    if _set_id_bits(after):
        return True
    if not runs_outside(step.root, step.path, is_link=bool(after and after.type == "symlink")):
        return False
    is_new_config = step.before is None and step.path.endswith(b".git/config")
    if is_new_config and after and after.type == "file" and after.digest and after.size < 1024:
        return not is_inert_git_config(read(after.digest))
    return True


def _set_id_bits(entry: Entry | None) -> int:
    return entry.mode & _SET_ID if entry and entry.type == "file" else 0

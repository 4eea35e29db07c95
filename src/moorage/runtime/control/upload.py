"""Storing a file that a person has sent, as a turn of its own."""

from msgspec import Struct, structs

from moorage.core import events
from moorage.core.effects import FOLDER, Change, Entry, Step, changes_of, same_entry
from moorage.core.errors import ConflictError, StateError
from moorage.core.records import new_id
from moorage.core.store import Commit, FileUpdate, NotAppliedError, WorkspaceStore
from moorage.core.text import inert_line
from moorage.runtime.applier import applier_of


class Content(Struct, frozen=True):
    """A blob that is stored, or else is in `held`."""

    digest: str
    size: int
    held: dict[str, bytes]


async def store_upload(
    store: WorkspaceStore, session: str, turn: str, path: bytes, content: Content, replace: bool
) -> list[Change]:
    """Needs the sole right to the files."""
    blobs = store.blob_batch()
    if (info := await store.session(session)) is None:
        raise StateError(f"There is no session {inert_line(session)}.")
    since = await applier_of(store).now()
    if content.digest not in content.held:
        await store.read_blob(content.digest, 0, 0)  # Until now, `gc` could have taken it.
    before = await store.capture(path, blobs)
    if before and not (replace and before.type == "file"):
        raise ConflictError(f"{shown(path)} already exists.", "Choose another name.")
    after = Entry("file", 0o644, content.size, content.digest, since.times_ns[FOLDER])
    if before:
        after = structs.replace(after, mode=before.mode, owner=before.owner, xattrs=before.xattrs)
    steps = [] if same_entry(before, after) else [Step(FOLDER, path, before, after)]
    parent = path
    while (parent := parent.rpartition(b"/")[0]) and not await store.capture(parent, blobs):
        steps.append(Step(FOLDER, parent, None, Entry("directory", 0o755)))
    if changes := changes_of(steps):
        payloads: list[events.EventData] = [
            events.TurnStarted("upload", path.decode(errors="replace"), info.mode),
            events.EffectsReported(new_id("x"), "applied", changes),
            events.TurnCompleted(),
        ]
        update = FileUpdate(turn, "command", changes, 0)
        commit = Commit(session, turn, payloads, {**content.held, **blobs.held}, update)
        try:
            await applier_of(store).apply(commit, since)
        except NotAppliedError as error:
            in_the_way = f"Something is in the way of {shown(path)}, or has just changed it."
            cause = " ".join(error.notes) or in_the_way
            raise ConflictError(cause, "Nothing was changed.", error.paths) from error
    return changes


def shown(path: bytes) -> str:
    return inert_line(path.decode(errors="replace"))

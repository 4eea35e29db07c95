"""Export, import, fork, and collecting garbage."""

import hashlib
import io
import tarfile
from pathlib import Path

from moorage.conformance import Cases, Probe
from moorage.conformance.harness.store.bench import DIRECTORY, SESSION, STARTED, Bench, file, link
from moorage.conformance.harness.trees import picture, plant
from moorage.core import events
from moorage.core.blobs import digest_of
from moorage.core.effects import changes_of
from moorage.core.errors import MoorageError, NotFoundError
from moorage.core.progress import ignore_progress
from moorage.core.store import WorkspaceStore

cases = Cases[Bench](section="workspace-format.md 6")

SEAL_SIZE = 2048
LATER = "2999-01-01T00:00:00.000Z"


async def history(bench: Bench) -> None:
    """Two turns that changed files, and one that waits for approval."""
    await bench.apply(
        "t_a",
        bench.step(b"d", None, DIRECTORY),
        bench.step(b"d/\xff", None, file(b"first", 0o700)),
        bench.step(b"out", None, link(b"/etc/hostname")),
    )
    await bench.apply("t_b", bench.step(b"d/\xff", file(b"first", 0o700), b"second"))
    pending = events.EffectsReported(
        "x", "pending", changes_of([bench.step(b"p", None, b"pending")])
    )
    await bench.keep_contents()
    request = events.ApprovalRequested("x", "files", "x", "touch p", ())
    await bench.say("t_c", STARTED, pending, request, events.TurnWaiting("x"))


async def exported(bench: Bench, store: WorkspaceStore | None = None) -> Path:
    if store is None:
        await history(bench)
    await (store or bench.store).export(archive := bench.probe.scratch() / "a.tar", ignore_progress)
    bench.probe.expect(archive.is_file(), "an archive", "no file")
    return archive


async def imported(bench: Bench, archive: Path) -> tuple[Path, WorkspaceStore]:
    await bench.catalog.import_archive(
        archive, folder := bench.probe.scratch() / "in", ignore_progress
    )
    return folder, await bench.another(folder)


async def refused(bench: Bench, data: bytes, what: str) -> None:
    (archive := bench.probe.scratch() / "bad.tar").write_bytes(data)
    known = await bench.catalog.workspaces()
    with bench.probe.raises(MoorageError, f"{what} to be refused"):
        await bench.catalog.import_archive(archive, archive.with_name("in"), ignore_progress)
    bench.probe.equal(list(archive.parent.iterdir()), [archive], "what is left beside the archive")
    bench.probe.equal(await bench.catalog.workspaces(), known, "the workspaces")


@cases.add("store.export.round-trip", "An import is its source.", covers="WF-30", needs="portable")
async def round_trip(bench: Bench, probe: Probe) -> None:
    folder, copy = await imported(bench, await exported(bench))
    store = bench.store
    probe.equal(picture(folder), picture(bench.folder), "the files")
    probe.equal(await copy.read_events(SESSION), await store.read_events(SESSION), "the events")
    probe.equal(await copy.sessions(), await store.sessions(), "the sessions")
    probe.equal(await copy.turns(), await store.turns(), "the turns")
    probe.equal(await copy.pending_approvals(), await store.pending_approvals(), "the approvals")
    theirs, ours = [[(e.turn, e.changes) for e in await each.journal()] for each in (copy, store)]
    probe.equal(theirs, ours, "the journal")
    for content in (b"first", b"pending"):
        probe.equal(await copy.read_blob(digest_of(content)), content, "a blob")


@cases.add(
    "store.export.same-bytes", "An import exports the same.", covers="WF-31", needs="portable"
)
async def same_bytes(bench: Bench, probe: Probe) -> None:
    first = await exported(bench)
    _, copy = await imported(bench, first)
    await copy.try_lease()
    second = await exported(bench, copy)
    probe.equal(digest_of(second.read_bytes()), digest_of(first.read_bytes()), "the second digest")


@cases.add(
    "store.export.layout", "An archive has the set members.", covers="WF-32", needs="portable"
)
async def layout(bench: Bench, probe: Probe) -> None:
    data = (await exported(bench)).read_bytes()
    try:
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
            names = archive.getnames()
    except tarfile.TarError as error:
        probe.fail("a tar file", error)
    blobs = sorted(
        f"blobs/{digest_of(c)}" for c in (b"first", b"second", b"pending", b"/etc/hostname")
    )
    files = ["files/d", "files/d/\udcff", "files/out"]
    expected = ["moorage.json", "events.jsonl", "journal.jsonl", *blobs, *files, "sha256"]
    probe.equal(ascii(names), ascii(expected), "the members")
    probe.equal(data, sealed(data[:-SEAL_SIZE]), "the archive, with its seal")


@cases.add("store.import.damage", "Damage is refused whole.", covers="WF-33", needs="portable")
async def damage(bench: Bench, probe: Probe) -> None:
    data = (await exported(bench)).read_bytes()
    await refused(bench, data[:-SEAL_SIZE], "an archive with no seal")
    await refused(bench, data[: len(data) // 2], "half an archive")
    start, _, end = data.rpartition(b"second")
    await refused(bench, start + b"sEcond" + end, "an archive with a changed byte")


@cases.add("store.import.escape", "No member leaves the folder.", covers="WF-34", needs="portable")
async def escape(bench: Bench, probe: Probe) -> None:
    outside = probe.scratch()
    (bench.folder / "link").symlink_to(outside)
    body = (await exported(bench)).read_bytes()[:-SEAL_SIZE]
    for name in ("files/link/planted", "files/../planted", f"files/{outside}/planted"):
        await refused(bench, sealed(body + tarfile.TarInfo(name).tobuf()), f"the member {name}")
        probe.equal(picture(outside), {}, "the folder behind the link")


@cases.add("store.import.occupied", "Import overwrites nothing.", covers="WF-35", needs="portable")
async def occupied(bench: Bench, probe: Probe) -> None:
    archive = await exported(bench)
    plant(target := probe.scratch(), {"mine": "1"})
    with probe.raises(MoorageError, "a folder that is not empty to be refused"):
        await bench.catalog.import_archive(archive, target, ignore_progress)
    probe.equal(list(picture(target)), [b"mine"], "that folder")


@cases.add("store.import.marked", "Imported events are marked.", covers="WF-36", needs="portable")
async def marked(bench: Bench, probe: Probe) -> None:
    _, copy = await imported(bench, await exported(bench))
    probe.equal(await bench.store.imported_through(SESSION), 0, "the source's mark")
    probe.equal(await copy.imported_through(SESSION), len(await bench.types()), "the import's mark")


@cases.add("store.fork.turn", "A fork is its source at a turn.", covers="WF-37", needs="fork")
async def fork(bench: Bench, probe: Probe) -> None:
    await history(bench)
    source = picture(bench.folder)
    await bench.catalog.fork(
        bench.store.id, "t_a", folder := probe.scratch() / "f", ignore_progress
    )
    copy = await bench.another(folder)
    probe.equal(picture(folder), source | {b"d/\xff": ("-rwx------", b"first")}, "the fork's files")
    probe.equal([turn.id for turn in await copy.turns()], ["t_a"], "its turns")
    probe.equal(picture(bench.folder), source, "the source's files")


CARE = "workspace-format.md 7"


@cases.add("store.gc.keeps", "gc keeps what is needed.", covers="WF-38", needs="gc", section=CARE)
async def gc_keeps(bench: Bench, probe: Probe) -> None:
    await history(bench)
    for before, content in (("2000-01-01T00:00:00.000Z", b"first"), (LATER, b"pending")):
        await bench.store.collect_garbage(before)
        probe.equal(await bench.store.read_blob(digest_of(content)), content, "a needed blob")


@cases.add("store.gc.drops", "gc drops old blobs only.", covers="WF-39", needs="gc", section=CARE)
async def gc_drops(bench: Bench, probe: Probe) -> None:
    await history(bench)
    before = await bench.types(), picture(bench.folder)
    await bench.store.collect_garbage(LATER)
    with probe.raises(NotFoundError, "an expired blob to be gone"):
        await bench.store.read_blob(digest_of(b"first"))
    probe.equal((await bench.types(), picture(bench.folder)), before, "the log and the files")
    probe.equal((await bench.store.verify(ignore_progress)).problems, [], "verify's problems")


@cases.add("store.verify.finds", "verify finds faults.", covers="WF-40", needs="gc", section=CARE)
async def verify_finds(bench: Bench, probe: Probe) -> None:
    lost = changes_of([bench.step(b"a", None, b"never stored")])
    await bench.say("t_a", STARTED, events.EffectsReported("x", "discarded", lost))
    probe.equal((await bench.store.verify(ignore_progress)).ok, False, "ok, with a blob missing")


def sealed(body: bytes) -> bytes:
    seal = tarfile.TarInfo("sha256")
    seal.size, seal.mode = 64, 0o600
    digest = hashlib.sha256(body).hexdigest().encode()
    return body + (seal.tobuf(tarfile.PAX_FORMAT) + digest).ljust(SEAL_SIZE, b"\0")

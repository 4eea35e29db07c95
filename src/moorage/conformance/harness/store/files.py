"""Checking and changing the files."""

import asyncio
import os
import time

from moorage.conformance import Cases, Probe
from moorage.conformance.harness.store.bench import DIRECTORY, SESSION, Bench, file, link
from moorage.conformance.harness.trees import picture, plant
from moorage.core import events
from moorage.core.effects import FOLDER, Entry, Root, changes_of, same_entry
from moorage.core.errors import MoorageError
from moorage.core.store import Commit, FileUpdate

cases = Cases[Bench](section="workspace-format.md 5")

_CLOCK_TICK = 0.03  # A file's times may lag the clock by a scheduler's tick.


@cases.add("store.files.attach", "Attaching writes nothing into the folder.", covers="WF-17")
async def attach(bench: Bench, probe: Probe) -> None:
    probe.equal(bench.store.roots, (Root(FOLDER, str(bench.folder)),), "the roots")
    probe.equal(picture(bench.folder), {}, "the folder")


@cases.add("store.files.apply", "A commit leaves each path as its step says.", covers="WF-18")
async def apply(bench: Bench, probe: Probe) -> None:
    plant(bench.folder, {"edit": "1", "old/gone": "2", "moved": "3", "shape": "4"})
    (bench.folder / "old").chmod(0o755)
    await bench.apply(
        "t_a",
        bench.step(b"edit", b"1", file(b"#!", 0o750)),
        bench.step(b"old", DIRECTORY, link(b"/nowhere")),
        bench.step(b"old/gone", b"2", None),
        bench.step(b"moved", b"3", None),
        bench.step(b"shape", b"4", Entry("directory", 0o710)),
        bench.step(b"shape/\xff\n", None, b"3"),
        bench.step(b"pipe", None, Entry("fifo", 0o600)),
    )
    expected = {
        b"edit": ("-rwxr-x---", b"#!"),
        b"old": ("lrwxrwxrwx", b"/nowhere"),
        b"shape": ("drwx--x---", b""),
        b"shape/\xff\n": ("-rw-r--r--", b"3"),
        b"pipe": ("prw-------", b""),
    }
    probe.equal(picture(bench.folder), expected, "the folder")


@cases.add("store.check.changed", "A path that is not as expected is changed.", covers="WF-19")
async def changed(bench: Bench, probe: Probe) -> None:
    plant(bench.folder, {"same": "1", "content": "2", "mode": "1", "taken": "2"})
    (bench.folder / "mode").chmod(0o600)
    steps = [bench.step(name, b"1", b"new") for name in (b"same", b"content", b"mode", b"absent")]
    steps += [bench.step(name, None, b"new") for name in (b"free", b"taken", b"no-parent/a")]
    await bench.keep_contents()
    expected = dict.fromkeys([b"content", b"mode", b"absent", b"taken", b"no-parent/a"], "changed")
    probe.equal(await bench.obstacles(*steps), expected, "the obstacles")


@cases.add("store.check.done", "A path that is already as wanted is done.", covers="WF-20")
async def done(bench: Bench, probe: Probe) -> None:
    plant(bench.folder, {"written": "new"})
    (bench.folder / "made").mkdir(0o700)
    steps = [bench.step(b"written", b"old", b"new"), bench.step(b"deleted", b"old", None)]
    steps += [bench.step(b"made", None, DIRECTORY)]
    await bench.keep_contents()
    probe.equal(await bench.obstacles(*steps), {step.path: "done" for step in steps}, "obstacles")


@cases.add("store.check.occupied", "A directory in use is occupied.", covers="WF-21")
async def occupied(bench: Bench, probe: Probe) -> None:
    plant(bench.folder, {"d/theirs": "1", "d/mine": "2"})
    (bench.folder / "d").chmod(0o755)
    steps = bench.step(b"d", DIRECTORY, None), bench.step(b"d/theirs", b"1", None)
    probe.equal(await bench.obstacles(*steps), {b"d": "occupied"}, "the obstacles")


@cases.add("store.check.since", "A path touched since a time is changed.", covers="WF-22")
async def since(bench: Bench, probe: Probe) -> None:
    plant(bench.folder, {"early": "1", "late": "1"})
    began = time.time_ns()
    await asyncio.sleep(_CLOCK_TICK)
    plant(bench.folder, {"late": "1"})
    os.utime(bench.folder / "late", (0, 0))
    steps = [bench.step(name, b"1", b"2") for name in (b"early", b"late")]
    probe.equal(await bench.obstacles(*steps, since_ns=began), {b"late": "changed"}, "obstacles")


@cases.add("store.check.expired", "Content that is not stored is expired.", covers="WF-23")
async def expired(bench: Bench, probe: Probe) -> None:
    step = bench.step(b"a", None, b"never stored")
    probe.equal(await bench.obstacles(step), {b"a": "expired"}, "the obstacles")


@cases.add("store.files.links", "No link is followed.", covers="WF-24")
async def links(bench: Bench, probe: Probe) -> None:
    plant(outside := probe.scratch(), {"private": "1"})
    (bench.folder / "link").symlink_to(outside)
    before = picture(outside)
    steps = bench.step(b"link/new", None, b"x"), bench.step(b"link/private", b"1", b"x")
    await bench.keep_contents()
    probe.equal(set((await bench.obstacles(*steps)).values()), {"changed"}, "the obstacles")
    for path in (
        b"link/private",
        b"../" + os.path.relpath(bytes(outside / "private"), bytes(bench.folder.parent)),
    ):
        with probe.raises(MoorageError, f"a refusal to read {path!r}"):
            await bench.store.read_file(path, 0, 10)
    await bench.apply("t_a", *steps)
    probe.equal(picture(outside), before, "the folder behind the link")
    probe.expect("error.reported" in await bench.types(), "an error.reported", await bench.types())


@cases.add("store.files.late-edit", "An edit after the check is not lost.", covers="WF-25")
async def late_edit(bench: Bench, probe: Probe) -> None:
    plant(bench.folder, {"written": "1", "deleted": "1"})
    commit = bench.change(
        "t_a", bench.step(b"written", b"1", b"2"), bench.step(b"deleted", b"1", None)
    )
    await asyncio.sleep(_CLOCK_TICK)
    plant(bench.folder, {"written": "mine", "deleted": "mine"})
    await bench.store.commit(commit)
    left = picture(bench.folder)
    kept = [left.get(name, ("", b""))[1] for name in (b"written", b"deleted")]
    probe.equal(kept, [b"mine", b"mine"], "the user's two edits")
    probe.expect("error.reported" in await bench.types(), "an error.reported", await bench.types())


@cases.add("store.files.agreement", "Events and files agree after a cancellation.", covers="WF-26")
async def agreement(bench: Bench, probe: Probe) -> None:
    for ticks in range(8):
        names = [b"%d-%d" % (ticks, number) for number in range(12)]
        commit = bench.change(f"t_{ticks}", *(bench.step(name, None, name) for name in names))
        committing = asyncio.create_task(bench.store.commit(commit))
        for _ in range(ticks):
            await asyncio.sleep(0)
        committing.cancel()
        await asyncio.wait([committing])
        await bench.say(None, events.SessionUpdated())
        for moment in ("before", "after"):
            is_told = bool(await bench.store.read_events(SESSION, turn=commit.turn))
            written = len(picture(bench.folder).keys() & set(names))
            if is_told or moment == "after":
                probe.equal(written, len(names) * is_told, f"the files {moment} roll_forward")
            await bench.store.roll_forward()


@cases.add("store.files.journal", "The journal lists each application.", covers="WF-27")
async def journal(bench: Bench, probe: Probe) -> None:
    store, first, second = bench.store, bench.step(b"a", None, b"1"), bench.step(b"b", None, b"2")
    await bench.apply("t_a", first)
    await bench.apply("t_b", second)
    back = changes_of([second.reversed()])
    update = FileUpdate("t_b", "undo", back, time.time_ns())
    await store.commit(Commit(SESSION, None, [events.EffectsUndone("t_b", back)], files=update))
    entries = await store.journal()
    listed = [(entry.turn, entry.kind) for entry in entries]
    probe.equal(listed, [("t_a", "command"), ("t_b", "command"), ("t_b", "undo")], "the journal")
    probe.equal(entries[2].changes, back, "the last entry's changes")
    probe.equal(await store.journal(turn="t_b"), entries[1:], "the entries of one turn")
    probe.equal(await store.journal(after=entries[1].number), entries[2:], "the later entries")
    for undone, expected in ((False, "t_a"), (True, "t_b")):
        turn = await store.last_changed_turn(None, undone=undone)
        probe.equal(turn and turn.id, expected, f"the last changed turn with undone={undone}")


@cases.add("store.files.reading", "Files can be listed, read and captured.", covers="WF-28")
async def reading(bench: Bench, probe: Probe) -> None:
    plant(bench.folder, {"d/b": "12345", "d/a/deep": "x"})
    listed = [(info.path, info.type) for info in await bench.store.list_directory(b"d")]
    probe.equal(listed, [("d/a", "directory"), ("d/b", "file")], "the listing")
    probe.equal([info.path for info in await bench.store.list_directory(b"")], ["d"], "the top")
    probe.equal(await bench.store.read_file(b"d/b", 1, 3), b"234", "three bytes from offset 1")
    batch, (expected, content) = bench.store.blob_batch(), file(b"12345")
    entry = await bench.store.capture(b"d/b", batch)
    probe.expect(same_entry(entry, expected), repr(expected), entry)
    probe.equal(batch.read(expected.digest or ""), content, "the captured content")
    probe.equal(await bench.store.capture(b"none", batch), None, "the capture of nothing")


@cases.add("store.files.repository", "A fingerprint follows the refs.", covers="WF-29")
async def repository(bench: Bench, probe: Probe) -> None:
    plant(bench.folder, {".git/HEAD": "ref: refs/heads/main\n", ".git/refs/heads/main": "1"})
    fingerprint = bench.store.repository_fingerprint
    first = await fingerprint(FOLDER, b".git")
    plant(bench.folder, {".git/objects/ab/cd": "object"})
    probe.equal(await fingerprint(FOLDER, b".git"), first, "the fingerprint with one more object")
    await bench.apply("t_a", bench.step(b".git/refs/heads/main", b"1", b"2"))
    second = await fingerprint(FOLDER, b".git")
    probe.expect(second != first, "another fingerprint after a ref moved", second)
    recorded = [
        (r.directory, r.before, r.after)
        for e in await bench.store.journal()
        for r in e.repositories
    ]
    probe.equal(recorded, [(b".git", first, second)], "the journal's fingerprints")
    for name in ("HEAD", "packed-refs", "index"):
        before = await fingerprint(FOLDER, b".git")
        plant(bench.folder, {f".git/{name}": "changed"})
        after = await fingerprint(FOLDER, b".git")
        probe.expect(after != before, f"another fingerprint after {name} changed", after)

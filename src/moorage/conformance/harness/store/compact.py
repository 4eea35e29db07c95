"""Storing only what changed, within a budget, and archives that do not repeat content."""

import io
import json
import random
import tarfile
from collections.abc import Callable
from itertools import pairwise
from typing import cast

from moorage.conformance import Cases, Probe
from moorage.conformance.engine.cases import Check
from moorage.conformance.harness.store.bench import STARTED, Bench
from moorage.conformance.harness.store.transfer import (
    exported,
    imported,
    refused,
    sealed,
)
from moorage.core import events
from moorage.core.blobs import digest_of
from moorage.core.effects import FOLDER, changes_of
from moorage.core.errors import NotFoundError
from moorage.core.omissions import Omission, OmittingWriter
from moorage.core.progress import ignore_progress
from moorage.core.retention import BudgetedStore, Retention

cases = Cases[Bench](section="workspace-format.md 10")

_SIZE = 400_000


def _case(name: str, rule: str, covers: str, *needs: str) -> Callable[[Check[Bench]], Check[Bench]]:
    return cases.add(f"store.compact.{name}", rule, covers=covers, needs=needs, versions="2")


def _noise(seed: int) -> bytes:
    return random.Random(seed).randbytes(_SIZE)


async def _insertions(bench: Bench) -> list[bytes]:
    """Eight versions of a file, each with one more line in its middle."""
    start, end, before = _noise(0), _noise(1), None
    versions = [start + b"line\n" * count + end for count in range(8)]
    for number, version in enumerate(versions):
        await bench.apply(f"t_{number}", bench.step(b"a", before, version))
        before = version
    return versions


@_case("shared", "Versions of a file share their content.", "WF-50", "compact")
async def shared(bench: Bench, probe: Probe) -> None:
    store = cast(BudgetedStore, bench.store)
    empty = await store.history_size()
    for version in await _insertions(bench):
        is_same = await bench.store.read_blob(digest_of(version)) == version
        probe.expect(is_same, "each version to be read back", "other bytes")
    growth = await store.history_size() - empty
    probe.expect(2 * _SIZE <= growth < 4 * _SIZE, "one to two times the file's size", growth)


@_case("stand-in", "A file stands in for an omitted blob while it holds it.", "WF-51", "compact")
async def stand_in(bench: Bench, probe: Probe) -> None:
    batch = cast(OmittingWriter, bench.store.blob_batch())
    (bench.folder / "moved").write_bytes(other := _noise(1))
    batch.omit([Omission(digest := digest_of(other), _SIZE, FOLDER, b"moved")])
    probe.equal(await bench.store.read_blob(digest, 5, 9), other[5:14], "nine bytes from offset 5")
    with probe.raises(NotFoundError, "no file to stand in when no bytes are asked for"):
        await bench.store.read_blob(digest, 0, 0)
    (bench.folder / "moved").write_bytes(_noise(0))
    with probe.raises(NotFoundError, "a file that has changed not to stand in"):
        await bench.store.read_blob(digest)


@_case("budget", "Output goes first, then the oldest, and never the pending.", "WF-52", "compact")
async def budget(bench: Bench, probe: Probe) -> None:
    contents = {path: _noise(n) for n, path in enumerate(b"pending old new out last".split())}
    for path, content in contents.items():
        if path == b"pending":
            report = events.EffectsReported(
                "x", "pending", changes_of([bench.step(path, None, content)])
            )
            await bench.keep_contents()
            await bench.say("t_open", STARTED, report)
        else:
            await bench.apply(f"t_{path.decode()}", bench.step(path, None, content))

    async def kept_within(blobs: float) -> list[bytes]:
        retention = Retention("", int(blobs * _SIZE), lambda root, path: path == b"out")
        await cast(BudgetedStore, bench.store).collect(retention)
        return [path for path, each in contents.items() if await _is_stored(bench, each)]

    probe.equal(await kept_within(6), [*contents], "what is kept within the budget")
    probe.equal(await kept_within(4.9), [b"pending", b"new", b"last"], "what is kept beyond it")
    probe.equal(await kept_within(0.1), [b"pending", b"last"], "what is always kept")
    probe.equal((await bench.store.verify(ignore_progress)).problems, [], "verify's problems")


async def _is_stored(bench: Bench, content: bytes) -> bool:
    try:
        await bench.store.read_blob(digest_of(content), 0, 0)
    except NotFoundError:
        return False
    return True


@_case("export", "An archive does not repeat content.", "WF-53", "compact", "portable")
async def export(bench: Bench, probe: Probe) -> None:
    versions = await _insertions(bench)
    archive = await exported(bench, bench.store)
    size = archive.stat().st_size
    probe.expect(size < 6 * _SIZE, "under three times the file's size", size)
    _, copy = await imported(bench, archive)
    for version in versions:
        is_same = await copy.read_blob(digest_of(version)) == version
        probe.expect(is_same, "each version in the import", "other bytes")


def _rewritten(archive: bytes, members: dict[str, tuple[str, bytes]]) -> bytes:
    """The archive, with some members replaced by one of another name and content."""
    body = b""
    with tarfile.open(fileobj=io.BytesIO(archive)) as opened:
        starts = [(member.name, member.offset) for member in opened]
    for (name, start), (_, end) in pairwise(starts):
        if name in members:
            info = tarfile.TarInfo(members[name][0])
            info.size, info.mode = len(data := members[name][1]), 0o600
            body += info.tobuf() + data + bytes(-len(data) % tarfile.BLOCKSIZE)
        else:
            body += archive[start:end]
    return sealed(body)


@_case("deltas", "An import expands a delta, and refuses a wrong one.", "WF-48", "portable")
async def deltas(bench: Bench, probe: Probe) -> None:
    base, other = sorted((b"one two three", b"one two four"), key=digest_of)
    await bench.apply("t_a", bench.step(b"a", None, base), bench.step(b"b", None, other))
    archive = await exported(bench, bench.store)
    whole, digest, end = archive.read_bytes(), digest_of(other), other[8:]

    def with_delta(source: str, offset: int) -> bytes:
        delta = b"%d\n%s %d 8\n%d\n%s" % (len(other), source.encode(), offset, len(end), end)
        return _rewritten(whole, {f"blobs/{digest}": (f"deltas/{digest}", delta)})

    await refused(bench, with_delta(digest_of(base), 1), "a delta that gives other bytes")
    await refused(bench, with_delta(digest, 0), "a delta that copies from no earlier blob")
    archive.write_bytes(with_delta(digest_of(base), 0))
    _, copy = await imported(bench, archive)
    probe.equal(await copy.read_blob(digest), other, "the blob")


@_case("omissions", "An import does without a blob that is listed as omitted.", "WF-49", "portable")
async def omissions(bench: Bench, probe: Probe) -> None:
    await bench.apply("t_a", bench.step(b"a", None, b"dropped"))
    await bench.apply("t_b", bench.step(b"a", b"dropped", None))
    archive, digest = await exported(bench, bench.store), digest_of(b"dropped")
    line = json.dumps({"digest": digest, "size": 7, "root": "", "path": ""}).encode() + b"\n"
    archive.write_bytes(
        _rewritten(archive.read_bytes(), {f"blobs/{digest}": ("omissions.jsonl", line)})
    )
    _, copy = await imported(bench, archive)
    with probe.raises(NotFoundError, "the omitted blob not to be there"):
        await copy.read_blob(digest)

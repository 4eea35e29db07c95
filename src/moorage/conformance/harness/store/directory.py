"""The workspace's directory. Each version of the contract describes the format of its number."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from moorage.conformance import Cases, Probe
from moorage.conformance.harness.store.bench import Bench
from moorage.conformance.harness.trees import picture
from moorage.core.blobs import digest_of
from moorage.core.errors import MoorageError

cases = Cases[Bench](section="workspace-format.md 8")

_LARGE = bytes(70_000)


@cases.add("store.disk.layout", "The parts are in place.", covers="WF-41", needs="directory")
async def layout(bench: Bench, probe: Probe) -> None:
    await bench.apply("t_a", bench.step(b"large", None, _LARGE))
    path, digest = _manifest(bench), digest_of(_LARGE)
    manifest = probe.decode(path.read_bytes(), dict[str, object], "a JSON object")
    seen = [manifest.get(name) for name in ("format", "id", "folder")]
    probe.equal(seen, ["moorage-workspace", bench.store.id, str(bench.folder)], "the manifest")
    _expect_file(probe, path.parent, "state.db")
    is_first = probe.version == "1"
    for name in [f"{digest[:2]}/{digest}"] if is_first else _packs(probe, path.parent):
        _expect_file(probe, path.parent, f"blobs/{name}")


@cases.add(
    "store.disk.versions",
    "Only a newer major version is refused.",
    covers="WF-42",
    needs="directory",
)
async def versions(bench: Bench, probe: Probe) -> None:
    path, major = _manifest(bench), int(probe.version)
    manifest = probe.decode(path.read_bytes(), dict[str, object], "a JSON object")
    path.write_text(json.dumps(manifest | {"version": {"major": major, "minor": 99}, "later": 1}))
    await bench.reopen()
    probe.expect("later" in path.read_text(), "an unknown member to be kept", path.read_text())
    path.write_text(json.dumps(manifest | {"version": {"major": major + 1, "minor": 0}}))
    before = picture(bench.home)
    with probe.raises(MoorageError, f"major version {major + 1} to be refused"):
        await bench.another()
    probe.expect(picture(bench.home) == before, "the workspace to be untouched", "changes")


def _packs(probe: Probe, directory: Path) -> list[str]:
    """Those that the rows name, once the large blob is found to be a list of chunks."""
    try:
        with closing(sqlite3.connect(directory / "state.db")) as database:
            query = "SELECT size, encoding FROM contents WHERE name = ?"
            rows = database.execute(query, [digest_of(_LARGE)]).fetchall()
            named = database.execute("SELECT pack FROM contents WHERE pack NOT NULL").fetchall()
    except sqlite3.Error as error:
        probe.fail("the table `contents`", error)
    probe.equal(rows, [(len(_LARGE), "chunks")], "the blob's row")
    return [pack for (pack,) in named]


def _expect_file(probe: Probe, directory: Path, part: str) -> None:
    probe.expect((directory / part).is_file(), part, "no such file")


def _manifest(bench: Bench) -> Path:
    return bench.probe.present(next(bench.home.rglob("manifest.json"), None), "a manifest.json")

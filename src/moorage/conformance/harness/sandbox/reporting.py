"""The view that a command gets, and the report of what it changed."""

import os

from msgspec.structs import replace

from moorage.conformance import Cases, Probe
from moorage.conformance.harness.sandbox.bench import Bench, Ran
from moorage.conformance.harness.trees import picture, plant
from moorage.core.effects import Entry
from moorage.core.errors import SandboxError
from moorage.core.settings import Limits

cases = Cases[Bench](section="bash-tool.md 3")


def _shapes(ran: Ran) -> dict[bytes, tuple[str | None, str | None]]:
    def kind(entry: Entry | None) -> str | None:
        return entry.type if entry else None

    return {path: (kind(step.before), kind(step.after)) for path, step in ran.steps.items()}


@cases.add("sandbox.view.current", "The view shows the roots as they are.", covers="BT-10")
async def current(bench: Bench, probe: Probe) -> None:
    for content in ("first", "later"):
        plant(bench.folder, {"d/a": content, content: ""})
        ran = await bench.run(f"cat d/a; ls {content}")
        probe.equal(ran.stdout, f"{content}{content}\n".encode(), "the output")


@cases.add("sandbox.view.private", "A command changes only its own view.", covers="BT-11")
async def private(bench: Bench, probe: Probe) -> None:
    plant(bench.folder, {"a": "1", "d/b": "2"})
    before = picture(bench.folder)
    await bench.run("echo x >>a; rm -r d; touch new")
    probe.equal(picture(bench.folder), before, "the folder")
    probe.equal((await bench.run("cat a d/b; ls")).stdout, b"12a\nd\n", "the next command's view")


@cases.add(
    "sandbox.view.real-paths", "The folder is at its path.", covers="BT-12", needs="real-paths"
)
async def real_path(bench: Bench, probe: Probe) -> None:
    probe.equal((await bench.run("pwd -P")).stdout, bytes(bench.folder) + b"\n", "the directory")


@cases.add("sandbox.report.exact", "Each path that differs has one step.", covers="BT-13")
async def exact(bench: Bench, probe: Probe) -> None:
    plant(bench.folder, dict.fromkeys(["edit", "mode", "gone", "shape", "same"], "1"))
    ran = await bench.run(
        r"echo 2 >edit; chmod 700 mode; rm gone shape; mkdir shape; ln -s /x link; : >$'\xff\n'"
    )
    expected = {
        b"edit": ("file", "file"),
        b"mode": ("file", "file"),
        b"gone": ("file", None),
        b"shape": ("file", "directory"),
        b"link": (None, "symlink"),
        b"\xff\n": (None, "file"),
    }
    probe.equal(_shapes(ran), expected, "the steps")
    probe.equal(probe.present(ran.steps[b"mode"].after, "an entry").mode, 0o700, "the new mode")


@cases.add("sandbox.report.content", "Old and new content is handed over.", covers="BT-14")
async def content(bench: Bench, probe: Probe) -> None:
    plant(bench.folder, {"a": "old"})
    (bench.folder / "link").symlink_to("a")
    ran = await bench.run("printf new >a; ln -sfn /etc/hostname link")
    entries = [
        entry for _, step in sorted(ran.steps.items()) for entry in (step.before, step.after)
    ]
    seen = [bench.blobs.get(entry.digest or "") if entry else None for entry in entries]
    probe.equal(seen, [b"old", b"new", b"a", b"/etc/hostname"], "the content of the entries")


@cases.add("sandbox.report.no-change", "What leaves a path the same is no step.", covers="BT-15")
async def no_change(bench: Bench, probe: Probe) -> None:
    plant(bench.folder, {"a": "1", "b": "2", "d/c": "3"})
    ran = await bench.run(": >>a; touch d/c; printf 2 >b; touch new; rm new; echo x >~/scratch")
    probe.equal((ran.exit.code, _shapes(ran)), (0, {}), "the code and the steps")


@cases.add("sandbox.report.directories", "Everything below a directory is listed.", covers="BT-16")
async def directories(bench: Bench, probe: Probe) -> None:
    plant(bench.folder, {"again/old": "1", "from/deep/a": "2"})
    os.chmod(bench.folder / "again", 0o755)
    ran = await bench.run("rm -r again; mkdir -m 755 again; mv from to")
    moved = {b"": "directory", b"/deep": "directory", b"/deep/a": "file"}
    expected = {
        b"again/old": ("file", None),
        **{b"from" + path: (kind, None) for path, kind in moved.items()},
        **{b"to" + path: (None, kind) for path, kind in moved.items()},
    }
    probe.equal(_shapes(ran), expected, "the steps")


@cases.add("sandbox.report.limit", "Too many changes are refused.", covers="BT-17")
async def limit(bench: Bench, probe: Probe) -> None:
    bench.spec = replace(bench.spec, limits=Limits(changed_files=5))
    with probe.raises(SandboxError, "20 changes to be refused under a limit of 5"):
        await bench.run("touch {1..20}")


@cases.add("sandbox.report.times", "New times are reported.", covers="BT-32", versions="2")
async def times(bench: Bench, probe: Probe) -> None:
    plant(bench.folder, {"touched": "1", "opened": "2"})
    ran = await bench.run("touch -d 2001-09-09T01:46:40Z touched new; : >>opened")
    probe.equal(ran.times, {b"touched": 10**18}, "the changes of time")
    probe.equal(probe.present(ran.steps[b"new"].after, "an entry").mtime_ns, 10**18, "its time")


@cases.add("sandbox.report.moves", "A move is told from a copy.", covers="BT-33", versions="2")
async def moves(bench: Bench, probe: Probe) -> None:
    plant(bench.folder, {"a": "1", "b": "2"})
    ran = await bench.run("mv a moved; cp -p b copied; : >b")
    inodes = [
        probe.present(ran.steps[name].after, "an entry").inode for name in (b"moved", b"copied")
    ]
    probe.equal(inodes, [os.stat(bench.folder / "a").st_ino, 0], "the inodes")

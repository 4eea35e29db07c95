"""What every provider reports of a command's changes."""

import os
import shlex
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from moorage.core.blobs import digest_of
from moorage.core.effects import FOLDER, GIT, Root
from moorage.store.tree import remove_tree
from tests.support.sandbox import leftovers, needs, write

ODD = os.fsdecode(b"-a,b:c \\d\n\xff")


def git(folder, *arguments):
    subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True)


def repository(folder):
    write(folder, {"src/a": "a", "src/deep/b": "b"})
    for arguments in (["init"], ["add", "."], ["commit", "-m", "First"]):
        git(folder, *arguments)


def perl(code):
    return "perl -e " + shlex.quote(code)


async def test_both_sides_are_kept_and_the_host_is_untouched(box, folder):
    write(folder, {"edit": "old", "gone": "bye", "mode": "m"})
    (folder / "link").symlink_to("edit")
    ran = await box.run("printf new > edit; rm gone; chmod 751 mode; ln -sfn /etc link; mkdir d")
    assert ran.changes == {
        **dict.fromkeys(["edit", "mode", "link"], "modified"),
        "gone": "deleted",
        "d": "created",
    }
    edit, link = ran.step("edit"), ran.step("link")
    contents = [ran.blobs[e.digest] for e in (edit.before, edit.after, link.before, link.after)]
    assert contents == [b"old", b"new", b"edit", b"/etc"]
    assert (link.after.mode, link.after.size, ran.step("mode").after.mode) == (0o777, 4, 0o751)
    assert edit.before.mtime_ns == (folder / "edit").stat().st_mtime_ns
    assert (folder / "gone").exists() and (folder / "edit").read_text() == "old"


@pytest.mark.parametrize(
    "script",
    [
        ": >> d/a",
        "touch d/a d; touch -h link",
        "chmod 700 .",
        "cp d/a b; mv b d/a",
        "mv d e; mv e d",
        "cp -a d ~/d; rm -r d; cp -a ~/d d",
        "ln -sfn d link",
    ],
)
async def test_what_ends_as_it_began_is_no_effect(box, folder, script):
    write(folder, {"d/a": "a" * 600_000})
    (folder / "link").symlink_to("d")
    ran = await box.run(script)
    assert (ran.changes, ran.blobs, ran.report.vanished) == ({}, {}, [])


async def test_a_remade_directory_loses_everything_below(box, folder):
    write(folder, {"d/a": "a", "d/e/b": "b", "d/e/c": "c"})
    ran = await box.run("rm -r d; mkdir -p d/e; printf c > d/e/c")
    assert ran.changes == {"d/a": "deleted", "d/e/b": "deleted"}


async def test_no_link_is_followed(box, folder, tmp_path):
    write(tmp_path, {"outside/secret": "s", "folder/d/secret": "inside"})
    (folder / "out").symlink_to(tmp_path / "outside")
    ran = await box.run(f"rm -r d out; ln -s {tmp_path}/outside d; mkdir out; touch out/secret")
    assert ran.changes == {
        "d": "modified",
        "d/secret": "deleted",
        "out": "modified",
        "out/secret": "created",
    }
    assert b"s" not in ran.blobs.values()


async def test_pipes_and_sockets(box):
    bind = perl('use IO::Socket::UNIX; IO::Socket::UNIX->new(Local => "s") or die')
    ran = await box.run(f"mkfifo p; {bind}")
    assert (ran.step("p").after.type, ran.step("s").after.type) == ("fifo", "socket")


async def test_modes_that_forbid_reading(box, folder):
    if os.geteuid() != 0:
        needs(box, "real-paths")  # A copy lacks what its owner cannot read.
    write(folder, {"old/f": "was"})
    (folder / "old/l").symlink_to("f")
    (folder / "old/f").chmod(0)
    (folder / "old").chmod(0)
    ran = await box.run(
        "chmod 700 old; rm -rf old; mkdir -p d/e; echo x > d/e/f; chmod 0 d/e/f d/e; chmod 400 d;"
        "chmod 0 ."
    )
    assert [ran.step(path).after.mode for path in ("d", "d/e", "d/e/f")] == [0o400, 0, 0]
    assert set(ran.blobs.values()) == {b"was", b"f", b"x\n"}
    assert stat.S_IMODE((folder / "old").stat().st_mode) == 0
    (folder / "old").chmod(0o700)


@pytest.mark.slow
async def test_a_very_deep_tree(box):
    # pytest's own clean-up recurses, so even a run that is killed must leave it no such tree.
    scratch = Path(tempfile.mkdtemp(prefix="moorage-deep-"))
    box.spec = replace(box.spec, scratch=str(scratch))
    try:
        ran = await box.run(perl('for (1..2500) { mkdir "d" and chdir "d" or die }'))
    finally:
        await box.provider.destroy()
        left = leftovers(scratch)
        remove_tree(scratch)
    assert (len(ran.changes), left) == (2500, [])


async def test_odd_names_in_a_root_with_an_odd_name(box, tmp_path, home):
    write(tmp_path, {f"{ODD}/{ODD}/{ODD}": "x"})
    box.spec = replace(
        box.spec, roots=(Root(FOLDER, f"{tmp_path}/{ODD}"),), scratch=f"{home}/{ODD}"
    )
    ran = await box.run(perl("rename $ARGV[0], 'n' x 255 or die $!") + f" -- {shlex.quote(ODD)}")
    assert ran.text == ""
    assert ran.step(f"{ODD}/{ODD}").before.digest == ran.step(f"{'n' * 255}/{ODD}").after.digest


@pytest.mark.parametrize(
    "call",
    [
        "os.rename('top/src', 'top/lib')",
        "os.rename(os.path.abspath('top/src') + '//', 'top/lib/')",
        "d = os.open('top', 0); os.chdir('/'); os.rename('src', 'lib', src_dir_fd=d, dst_dir_fd=d)",
        "t = threading.Thread(target=os.rename, args=['top/src', 'top/lib']); t.start(); t.join()",
    ],
)
async def test_renaming_a_directory(box, folder, monkeypatch, call):
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    write(folder, {"top/src/a": "a", "top/src/sealed/b": "b"})
    (folder / "top/src/sealed").chmod(0o555)
    ran = await box.run("python -c " + shlex.quote(f"import os, threading; {call}"))
    assert ran.changes["top/lib/a"] == ran.changes["top/lib/sealed/b"] == "renamed"
    assert ran.step("top/lib/sealed").after.mode == 0o555
    assert (len(ran.changes), ran.report.vanished) == (6, [])


async def test_a_rename_that_must_fail_changes_nothing(box, folder):
    write(folder, {"a/x": "x", "b/y": "y"})
    ran = await box.run(perl('rename "a", "b" and die; print $!'))
    assert (ran.text, ran.changes) == ("Directory not empty", {})


async def test_git_status_is_no_effect_and_git_add_is(box, folder):
    repository(folder)
    os.utime(folder / "src/a", (1, 1))
    refresh = "cp .git/index ~/i && git status -s && ! cmp -s .git/index ~/i"
    assert (await box.run(refresh)).changes == {}
    assert (await box.run("touch n; git add n")).changes[".git/index"] == "modified"


async def test_git_mv_and_commit_as_the_user(box, folder):
    repository(folder)
    script = "git mv src lib && git commit -qm Move && git log -1 --format='%an %ae'"
    ran = await box.run(script)
    assert (ran.text, ran.changes["lib/deep/b"]) == ('Ada "L" King ada@example.org\n', "renamed")
    git(folder, "config", "user.name", "Local")
    assert (await box.run(script)).text == "Local ada@example.org\n"


async def test_git_waits_for_no_editor(box, folder):
    repository(folder)
    ran = await box.run("git commit --allow-empty")
    assert (ran.exit.status, ran.exit.code) == ("exited", 1)


async def test_a_linked_worktree(box, folder, tmp_path):
    repository(tmp_path / "main")
    git(tmp_path / "main", "worktree", "add", folder)
    box.spec = replace(box.spec, roots=(*box.spec.roots, Root(GIT, f"{tmp_path}/main/.git")))
    assert (await box.run("touch -d yesterday src/a; git status -s")).changes == {}
    ran = await box.run("echo more >> src/a; git commit -qam More")
    assert ran.changes["<git>/refs/heads/folder"] == ran.changes["src/a"] == "modified"


@pytest.mark.parametrize("removed", [["d/a"], ["d/a", "d"]])
async def test_an_edited_file_that_the_user_removes_meanwhile(box, folder, scratch, removed):
    write(folder, {"d/a": "a"})

    def remove(_):
        for name in removed:
            (os.rmdir if name == "d" else os.unlink)(folder / name)
        next(scratch.glob("warm-*/home")).joinpath("go").touch()

    script = "echo b >> d/a; sleep .05; echo; until test -e ~/go; do sleep .01; done"
    ran = await box.run(script, on_output=remove)
    assert ran.report.vanished in (removed[-1:], ["d/a"])


async def test_a_moved_and_edited_file_has_not_vanished(box, folder):
    write(folder, {"a": "a"})
    assert (await box.run("mv a b; echo more >> b")).report.vanished == []


async def test_staged_files_are_fit_to_move(box, folder):
    needs(box, "real-paths")
    write(folder, {"a": "a"})

    def inspect(ran):
        for name in ("a", "b"):
            path = Path(ran.report.staged[FOLDER], name)
            assert not [mark for mark in os.listxattr(path) if "overlay" in mark]
            assert stat.S_IMODE(path.stat().st_mode) == ran.step(name).after.mode

    await box.run("echo >> a; touch b; chmod 400 b", before_release=inspect)
    assert (await box.run("touch b; ln b c")).report.staged == {}


def snapshot(top):
    states = {}
    for path in top.rglob("*"):
        content = None
        if path.is_symlink():
            content = digest_of(os.fsencode(os.readlink(path)))
        elif path.is_file():
            content = digest_of(path.read_bytes())
        states[os.fsencode(path.relative_to(top))] = (stat.S_IMODE(path.lstat().st_mode), content)
    return states


PATHS = st.sampled_from(["a", "b", "a/a", "a/b", "b/a", "a/a/a", "c"])
ACTIONS = st.sampled_from(
    [
        "mkdir -p {0}",
        "echo {1} >> {0}",
        "rm -rf {0}",
        "mv -T {0} {1}",
        "cp -aT {0} {1}",
        "ln -sT nowhere/{1} {0}",
        "chmod 700 {0}",
    ]
)


@settings(max_examples=15)
@given(st.lists(st.builds(str.format, ACTIONS, PATHS, PATHS), min_size=2, max_size=8))
async def test_the_report_is_the_difference_that_plain_bash_makes(box, tmp_path, commands):
    plain, shown = (Path(tempfile.mkdtemp(dir=tmp_path)) for _ in range(2))
    for top in (plain, shown):
        write(top, {"a/a/a": "1", "a/b": "2", "b/a": "3"})
    before, script = snapshot(plain), "\n".join(commands)
    subprocess.run(["bash", "-c", script], cwd=plain, capture_output=True)
    after = snapshot(plain)
    box.spec = replace(box.spec, roots=(Root(FOLDER, str(shown)),))
    steps = (await box.run(script)).report.steps
    assert {s.path: [e and (e.mode, e.digest) for e in (s.before, s.after)] for s in steps} == {
        path: [before.get(path), after.get(path)]
        for path in before.keys() | after.keys()
        if before.get(path) != after.get(path)
    }

"""Undo gives a file back what it had besides its bytes, and never more."""

import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import moorage
from tests.support.trees import write

ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")


def acl(user):
    """The owner and `user` may write, and the group may do nothing."""
    entries = [(1, 6, -1), (2, 6, user), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)


def all_about(path):
    status = path.lstat()
    names = [] if path.is_symlink() else os.listxattr(path)
    attributes = {name: os.getxattr(path, name) for name in names}
    return status.st_uid, status.st_gid, status.st_mode, status.st_blocks, attributes


@as_root
async def test_undo_restores_owners_rights_attributes_and_holes(sandbox, folder, trusted):
    write(folder, {"prog": "#!", "d/shared": "x", "sparse": "start"})
    (folder / "link").symlink_to("prog")
    for name in ("prog", "link"):
        os.chown(folder / name, 4242, 4243, follow_symlinks=False)
    (folder / "prog").chmod(0o4755)
    os.setxattr(folder / "d/shared", ACL, acl(4242))
    os.setxattr(folder / "d", DEFAULT_ACL, acl(4244))
    os.setxattr(folder / "d/shared", "user.note", b"\xff")
    os.truncate(folder / "sparse", 8 << 20)
    before = {path: all_about(path) for path in folder.rglob("*")}
    assert (await trusted.bash("rm -rf ./*")).outcome == "applied"
    assert (await trusted.undo()).notes == ()
    assert {path: all_about(path) for path in folder.rglob("*")} == before


@pytest.mark.parametrize("mode", ["ask", "trust"])
async def test_an_edit_keeps_the_acl(sandbox, folder, workspace, mode):
    write(folder, {"a": "1"})
    os.setxattr(folder / "a", ACL, acl(os.geteuid()))
    before = all_about(folder / "a")
    if (await (await workspace.new_session(mode=mode)).bash("echo 2 >a")).approvals:
        await workspace.approve()
    assert ((folder / "a").read_text(), all_about(folder / "a")) == ("2\n", before)


@as_root
async def test_an_archive_cannot_ask_for_a_set_id_program(folder, workspace, trusted, tmp_path):
    write(folder, {"prog": "#!"})
    (folder / "prog").chmod(0o6755)
    await trusted.bash("rm prog")
    await workspace.maintenance.export(tmp_path / "export.tar")
    await moorage.import_workspace(tmp_path / "export.tar", tmp_path / "copy")
    async with moorage.open(tmp_path / "copy") as imported:
        assert "set-ID bits were left off" in (await imported.undo()).notes[0]
    assert (tmp_path / "copy/prog").stat().st_mode == 0o100755


AS_A_USER = """
import asyncio, os, sys, moorage
async def main():
    async with moorage.open(sys.argv[1] + "/folder", home=sys.argv[1] + "/home") as workspace:
        print((await workspace.undo()).notes)
import moorage.app.opening, moorage.store.folder.application
import concurrent.futures.thread, ctypes
os.setgroups([]); os.setgid(4000); os.setuid(4000)
asyncio.run(main())
"""


@as_root
async def test_a_user_is_told_what_they_may_not_restore_and_grants_no_more():
    with tempfile.TemporaryDirectory() as top:
        write(folder := Path(top, "folder"), {"prog": "#!", "locked/inner/a": "a"})
        subprocess.run(["chown", "-R", "4000:4000", top], check=True)
        os.chown(folder / "prog", 4242, 4243)
        (folder / "prog").chmod(0o6754)
        for name in ("locked/inner", "locked"):
            (folder / name).chmod(0o555)
        async with moorage.open(folder, home=Path(top, "home"), mode="trust") as workspace:
            command = "rm -f prog; chmod -R u+w locked; mv locked open; "
            command += "echo b >open/inner/a; chmod 500 open/inner"
            assert (await (await workspace.new_session()).bash(command)).outcome == "applied"
        subprocess.run(["chown", "-R", "4000:4000", Path(top, "home")], check=True)
        done = subprocess.run(
            [sys.executable, "-c", AS_A_USER, top], capture_output=True, text=True
        )
        assert "the owner of prog" in done.stdout, done.stderr
        assert "the group of prog" in done.stdout
        assert all_about(folder / "prog")[:3] == (4000, 4000, 0o100744)
        assert [(folder / name).stat().st_mode for name in ("locked", "locked/inner")] == [
            0o40555
        ] * 2
        assert (folder / "locked/inner/a").read_text() == "a"

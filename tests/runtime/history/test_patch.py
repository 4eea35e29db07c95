import os
import shutil

import pytest

from tests.support.history import LINES, applied_patch, turn_of
from tests.support.trees import repository, snapshot, write


@pytest.mark.parametrize(
    "command",
    [
        "head -c 3000000 /dev/urandom >binary; echo >>other.bin; : >empty",
        "rm other.bin nothing text; printf 'caf\\351\\n' >latin",
        "mv text 'a b'; chmod +x 'a b' other.bin; echo x >$'tab\\t\"é\\xff'; echo y >'c d'",
        "ln -sf text other.bin; rm link; echo file >link; ln -s 'no where' new",
        "ln -sfn nothing link; printf 'a\\r\\nb' >>text; echo x >nothing",
        "rm -r d text; echo file >d; mkdir text; echo in >text/in",
        "mv d e; git add -A; git commit -qm Move",
    ],
)
async def test_git_applies_the_patch(folder, tmp_path, workspace, trusted, command):
    os.symlink("text", folder / "link")
    repository(folder, {"text": LINES, "other.bin": b"\0\1", "nothing": "", "d/f": "f"})
    copy = shutil.copytree(folder, tmp_path / "copy", symlinks=True)
    result = await trusted.bash(command)
    await applied_patch(workspace, result.changes, copy)
    trees = [snapshot(each) for each in (folder, copy)]
    assert len({str(sorted(i for i in t.items() if b".git" not in i[0])) for t in trees}) == 1


async def test_net_changes_and_a_files_history(folder, workspace, trusted):
    write(folder, {"old": LINES})
    edit = await turn_of(trusted, "echo x >>old")
    await trusted.bash("touch passing other")
    move = await turn_of(trusted, "mkdir d; mv old d/new; rm passing")
    assert [(c.kind, c.path) for c in await workspace.changes_since(edit)] == [
        ("created", "d"),
        ("renamed", "d/new"),
        ("created", "other"),
    ]
    assert [c.path for c in await trusted.changes()] == ["d", "d/new", "old", "other"]
    assert [turn.id for turn in await workspace.turns(path="d/new")] == [move, edit]
    assert [turn.id for turn in await workspace.turns(path="d/")] == [move]

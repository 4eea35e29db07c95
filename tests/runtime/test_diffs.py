import asyncio
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

import moorage
from tests.support.trees import write

texts = st.builds(
    lambda lines, end: "\n".join(lines) + end,
    st.lists(st.sampled_from(["a", "b", "c", "", "--- x", "\x0c"]), max_size=25),
    st.sampled_from(["", "\n"]),
)


@settings(max_examples=15)
@given(texts, texts)
def test_git_can_apply_the_diff(tmp_path_factory, old, new):
    folder = tmp_path_factory.mktemp("folder")
    write(folder, {"file": old, "new": new})

    async def patch():
        async with moorage.open(folder, mode="read-only") as workspace:
            result = await (await workspace.new_session()).bash("cat new >file")
            return [await workspace.diff(change) for change in result.changes]

    for diff in asyncio.run(patch()):
        subprocess.run(
            ["git", "apply"], cwd=folder, input=(diff.header + diff.hunks).encode(), check=True
        )
    assert (folder / "file").read_text() == new


async def test_what_lines_cannot_show_is_said(folder, workspace, trusted):
    write(folder, {"binary": b"\0a", "mode": "x", "type": "x"})
    (folder / "mode").chmod(0o644)
    result = await trusted.bash("echo >>binary; chmod 755 mode; ln -sf mode type; seq 500000 >big")
    assert {c.path: (await workspace.diff(c)).remark for c in result.changes} == {
        "big": "a diff of over 2.5 MB is too large to show, 3.4 MB",
        "binary": "binary, 2 bytes to 3 bytes",
        "mode": "mode 644 to 755",
        "type": "was a file, now a symlink",
    }


async def test_two_far_apart_edits_of_a_long_file_are_two_lines(folder, workspace, trusted):
    write(folder, {"long": "".join(f"{n % 700}\n" for n in range(6000))})
    [change] = (await trusted.bash("sed -i '10s/.*/3/; 5990s/.*/4/' long")).changes
    diff = await workspace.diff(change)
    assert (diff.added, diff.removed, diff.hunks.count("@@ -"), diff.remark) == (2, 2, 2, "")

import difflib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage import Scope
from moorage.core.errors import MoorageError
from moorage.runtime.agent.editing.patches import apply_hunks, parse_patch
from moorage.runtime.agent.editing.text import TextFile
from tests.support.trees import write

CODE = "def f():\n\treturn '$1 \\n'\n\ndef g():\n\tpass\n\tpass\n"


def blocks(*pairs):
    text = "".join(f"<<<<<<< SEARCH\n{old}\n=======\n{new}>>>>>>> REPLACE\n" for old, new in pairs)
    return f"<<'EOF'\n{text}EOF"


async def test_exact_text_is_replaced_and_the_rest_is_kept(sandbox, folder, trusted):
    write(folder, {"a b.py": CODE, "dos": b"\xef\xbb\xbfone\r\ntwo \xff\r\nthree\r\n"})
    (folder / "a b.py").chmod(0o755)
    first = blocks(("\treturn '$1 \\n'", "\treturn `\\1`\n"), ("def g():", ""))
    script = f"edit_file 'a b.py' {first}\n"
    script += "edit_file --all a* pass ...; edit_file dos $'one\\ntwo' $'1\\n2'"
    result = await trusted.bash(script)
    assert (result.exit_code, result.stderr) == (
        0,
        "",
    ) and "2 places, at lines 4, 5" in result.stdout
    assert (folder / "a b.py").read_text() == "def f():\n\treturn `\\1`\n\n\t...\n\t...\n"
    assert (folder / "a b.py").stat().st_mode & 0o777 == 0o755
    assert (folder / "dos").read_bytes() == b"\xef\xbb\xbf1\r\n2 \xff\r\nthree\r\n"


async def test_a_mismatch_is_explained_and_changes_nothing(folder, trusted):
    write(folder, {"a": CODE, "binary": b"\0", "big": b"x" * 8_000_001})
    patch = "--- /dev/null\n+++ b/new\n@@\n+x\n--- a/a\n+++ b/a\n@@\n def h():\n-\tpass"
    for command, explanation in {
        "edit_file a pass x": "2 times, at lines 5, 6",
        "edit_file a "
        + blocks(
            ("def f():", "x\n"), ("def g():\n    pass", "y\n")
        ): "Block 2: The old text is not in a. It differs only in spaces or tabs.",
        "edit_file a 'def gg():' x": "Line 4 is 'def g():', but you gave 'def gg():'",
        "edit_file a zzzzzz x": "Nothing there is like it",
        "edit_file a </dev/null": "not made of SEARCH and REPLACE blocks",
        "yes '<<<<<<< SEARCH' | head -n 200000 | edit_file a": "not made of SEARCH and REPLACE",
        "apply_patch $'--- \\n+++ \\n@@\\n+x'": "names no file",
        f"apply_patch $'--- a\\n+++ a\\n@@ -{'9' * 5000} +1 @@\\n+x'": "is not in a",
        "edit_file binary a b": "not a text file",
        "edit_file big x y": "over 8,000,000 bytes",
        "edit_file . a b": "There is no file",
        f"apply_patch <<'EOF'\n{patch}\nEOF": "Hunk 1 is not in a",
        "apply_patch <<<'*** Add File: a'": "a exists already",
        "apply_patch <<<hello": "not a patch",
    }.items():
        result = await trusted.bash(command)
        assert explanation in result.stderr and result.exit_code and not result.changes, command


async def test_a_patch_adds_moves_and_deletes_within_the_scope(folder, trusted):
    write(folder, {"a": CODE, "old": "x\n"})
    patch = """*** Begin Patch
*** Add File: deep/er/new
+hello
*** Update File: a
*** Move to: lib/b
@@ def f():
-\treturn '$1 \\n'
+\treturn 1

*** Delete File: old
*** End Patch"""
    result = await trusted.bash("edit_file old x y", scope=Scope(read_only=("old",)))
    assert "Could not write old" in result.stderr and not result.changes
    result = await trusted.bash(f"apply_patch <<'EOF'\n{patch}\nEOF")
    assert result.stdout == "Patched deep/er/new, lib/b, old.\n"
    assert sorted(path.name for path in folder.iterdir()) == ["deep", "lib"]
    assert (folder / "lib/b").read_text() == CODE.replace("'$1 \\n'", "1")
    assert (folder / "deep/er/new").read_text() == "hello\n"


async def test_sections_about_one_file_all_count_whatever_they_call_it(folder, trusted):
    async def patch(*sections):
        return await trusted.bash("apply_patch <<EOF\n" + "\n".join(sections) + "\nEOF")

    write(folder, {"f": "1\n2\n3\n4\n", "a": "a\n", "b": "b\n"})
    (folder / "link").symlink_to("f")
    names = ("f", "./f", "$PWD/f", "link")
    await patch(*(f"*** Update File: {name}\n@@\n-{n}\n+x" for n, name in enumerate(names, 1)))
    assert (folder / "f").read_text() == "x\n" * 4
    for clash in (
        ("*** Add File: n\n+1", "*** Add File: ./n\n+2"),
        ("*** Update File: a\n*** Move to: c", "*** Update File: b\n*** Move to: c"),
    ):
        result = await patch(*clash)
        assert "exists already" in result.stderr and not result.changes
    result = await patch("*** Delete File: a", "*** Add File: a\n+new", "*** Add File: b/x\n+x")
    assert "Could not write b/x.\nAlready patched: a" in result.stderr
    assert (result.exit_code, (folder / "a").read_text()) == (1, "new\n")


LINES = st.lists(
    st.sampled_from(["a\n", "b\n", "\n", " a\n", "-- c\n", "@@\n", "```\n"]), max_size=25
)


@given(LINES, LINES, st.integers(0, 3))
def test_any_unified_diff_gives_its_new_side(old, new, context):
    file = TextFile("f", "".join(old))
    if diff := "".join(difflib.unified_diff(old, new, "a/f", "b/f", n=context)):
        [patch] = parse_patch(diff)
        apply_hunks(file, patch.hunks)
    assert file.text == "".join(new)


@pytest.mark.parametrize(
    ("before", "hunk", "after"),
    [
        ("a\nb\n", "@@ -90,7 +90,1 @@\n-b\n+c", "a\nc\n"),
        ("a\nb", "@@\n-b\n\\ No newline at end of file\n+c", "a\nc\n"),
        ("a  \nb\n", "@@\n a\n-b\n+c\n\\ No newline at end of file", "a  \nc"),
    ],
)
def test_miscounted_lines_and_endings(before, hunk, after):
    apply_hunks(file := TextFile("f", before), parse_patch(f"--- f\n+++ f\n{hunk}")[0].hunks)
    assert file.text == after


def test_a_hunk_that_fits_twice_is_refused():
    with pytest.raises(MoorageError, match="at lines 1, 2"):
        apply_hunks(TextFile("f", "a\na\n"), parse_patch("--- f\n+++ f\n@@\n-a")[0].hunks)


def passages(*pieces, least=0):
    return st.lists(st.sampled_from(pieces), min_size=least, max_size=12 - 8 * least).map("".join)


@given(passages("a", "b", "\n", "\r\n"), passages("a", "b", "\n", least=1))
def test_a_passage_matches_either_line_ending_and_the_rest_keep_theirs(text, old):
    expected, count = re.subn(old.replace("\n", "\r?\n"), "x", text)
    file = TextFile("f", text)
    if count:
        assert len(file.replace(old, "x", everywhere=True, whole_lines=False)) == count
        assert file.text == expected


def test_whole_lines_are_preferred_and_deleted_with_their_ending():
    file = TextFile("f", "a\r\nab\na\na")
    assert file.replace("a", "", everywhere=True, whole_lines=True) == [1, 3, 4]
    assert file.text == "ab\n"


def test_repetitive_text_is_searched_to_its_end():
    text, half = "a\n" * 400_000 + "b\n", "a\n" * 200_000
    edited, patched = TextFile("f", text), TextFile("f", text)
    assert edited.replace(f"{half}b", f"{half}c", everywhere=False, whole_lines=True) == [200_001]
    [patch] = parse_patch("--- f\n+++ f\n@@\n" + " a\n" * 200_000 + "-b\n+c")
    apply_hunks(patched, patch.hunks)
    assert edited.text == patched.text == text.replace("b", "c")


def test_too_many_hunks_for_a_long_file_are_refused():
    [patch] = parse_patch("--- f\n+++ f\n" + "@@ -1 +1 @@\n-a\n+b\n" * 201)
    with pytest.raises(MoorageError, match="201 hunks are too many"):
        apply_hunks(TextFile("f", "a\n" * 100_000), patch.hunks)


async def test_a_patch_moves_a_read_only_file_unless_it_also_edits_it(folder, trusted):
    write(folder, {"a": "a\n"})
    (folder / "a").chmod(0o444)
    move = "apply_patch <<EOF\n*** Update File: a\n*** Move to: b\n{}EOF"
    result = await trusted.bash(move.format("@@\n-a\n+x\n"))
    assert result.stderr.endswith("Could not write a.\n") and not result.changes
    result = await trusted.bash(move.format(""))
    assert (result.exit_code, (folder / "b").read_text()) == (0, "a\n")


async def test_a_patch_that_fails_halfway_through_a_file_does_not_say_nothing_changed(
    folder, trusted
):
    write(folder, {"a": "a\n", "file": ""})
    result = await trusted.bash(
        "apply_patch <<EOF\n*** Update File: a\n*** Move to: file/b\n@@\n-a\n+x\nEOF"
    )
    assert result.stderr.endswith("Could not move a.\n") and result.exit_code == 1
    assert (folder / "a").read_text() == "x\n"

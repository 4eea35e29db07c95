import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.core.git_index import staged_digest, staged_paths
from tests.support.trees import git, write

FILES = {"a": "1", "deep/" + "n" * 200 + "/b": "2", "deep/c": "3"}


@pytest.mark.parametrize("version", ["2", "3", "4"])
@pytest.mark.parametrize("hash_name", ["sha1", "sha256"])
def test_only_staging_changes_the_digest(folder, version, hash_name):
    git(folder, "init", "-q", f"--object-format={hash_name}")
    write(folder, FILES | {"later": "4"})
    git(folder, "add", *FILES)
    git(folder, "add", "--intent-to-add", "later")
    git(folder, "update-index", "--index-version", version)
    index = folder / ".git/index"
    first = index.read_bytes()
    assert staged_paths(first) == sorted(name.encode() for name in [*FILES, "later"])
    (folder / "a").unlink()
    write(folder, FILES)
    git(folder, "status")
    git(folder, "write-tree")
    assert index.read_bytes() != first
    assert staged_digest(index.read_bytes()) == staged_digest(first)
    git(folder, "update-index", "--chmod=+x", "a")
    assert staged_digest(index.read_bytes()) != staged_digest(first)


@given(st.sampled_from([2, 3, 4]), st.integers(1, 2**32 - 1), st.binary(max_size=200))
def test_damaged_files_are_compared_as_bytes(version, count, rest):
    data = b"DIRC" + version.to_bytes(4) + count.to_bytes(4) + rest
    assert staged_digest(data) != staged_digest(data + b"x")


def packed(*entries):
    """Version 4. Each entry is a path's length, what it drops of the last one, and what it adds."""
    body = b"".join(
        bytes(60) + min(length, 0xFFF).to_bytes(2) + bytes([dropped]) + added + b"\0"
        for length, dropped, added in entries
    )
    return b"DIRC\0\0\0\4" + len(entries).to_bytes(4) + body + bytes(20)


def test_a_small_index_cannot_expand_to_a_huge_list():
    first, next_one = (60_000, 0, b"a" * 60_000), (60_000, 1, b"b")
    assert len(staged_paths(packed(first, next_one))) == 2
    assert staged_paths(packed(first, *[next_one] * 100)) == []


def test_an_entry_cannot_drop_more_than_there_is():
    assert staged_paths(packed((3, 0, b"abc"), (3, 1, b"d"))) == [b"abc", b"abd"]
    assert staged_paths(packed((3, 0, b"abc"), (3, 4, b"d"))) == []

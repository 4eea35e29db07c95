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

import json
import shutil

import pytest
from click.testing import CliRunner

from moorage.cli import main
from moorage.cli.commands.conform.roots import upstream_root
from moorage.conformance import Facts
from moorage.conformance.packages import upstream
from moorage.conformance.packages.checks import verify
from moorage.conformance.packages.git import git
from moorage.conformance.packages.history import losses_since
from moorage.conformance.packages.sealing import seal
from moorage.core.errors import MoorageError, UsageError
from tests.support.toy.suite import SUITE

FACTS = Facts(suites=[SUITE], event_types=["said"], routes=["GET /toys/{name}"])
SPEC = """# Toy

The word "MUST" binds. See `GET /toys/{id}`.

- **T-1** An echo
  MUST have the text of its request.
- **T-2** An unknown request MUST be refused.
- **T-3** A shout SHOULD be loud.
"""
GOOD = {"id": "good", "value": {"type": "said", "text": "hi"}}
BAD = {"id": "bad", "value": {"text": 1}, "invalid": {"keyword": "type", "at": "/text"}}
SHOUT = {"id": "shout", "description": "Capitals."}


def vectors(*each):
    return {"schema": "schemas/event.json", "vectors": each}


def write(root, name, content):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text(content if isinstance(content, str) else json.dumps(content))


def problems(root):
    return " ".join(verify(root, lambda *_: FACTS).problems)


def commit(folder):
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-qm", "Add")
    return git(folder, "rev-parse", "HEAD")


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "contracts/toy/1"
    contract = {"name": "toy", "version": "1", "terms": {"request": ["query"]}}
    for name, content in {
        "contract.json": contract | {"event_schema": "schemas/event.json"},
        "README.md": "Read the spec.",
        "spec.md": SPEC,
        "capabilities.json": {"capabilities": [SHOUT]},
        "schemas/event.json": {"properties": {"text": {"$ref": "text.json"}}},
        "schemas/text.json": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "vectors/events.json": vectors(GOOD, BAD),
    }.items():
        write(root, name, content)
    seal(root)
    return root


def test_a_sealed_package_verifies_and_each_digest_follows_its_own_part(root):
    result = verify(root, lambda *_: FACTS)
    assert (result.problems, result.not_checked, result.passed) == ([], [], True)
    before = result.digests
    for name, content, moved in [
        ("README.md", "More.", {"package"}),
        ("spec.md", SPEC + "More.", {"package", "normative"}),
        (
            "capabilities.json",
            {"capabilities": [SHOUT, SHOUT | {"id": "b"}]},
            {"package", "capabilities"},
        ),
    ]:
        write(root, name, content)
        after = seal(root).digests
        assert {
            f for f in after.__struct_fields__ if getattr(after, f) != getattr(before, f)
        } == moved
        before = after


def test_unlisted_missing_and_changed_files_fail_the_command(root):
    arguments = ["conform", "verify", "--root", str(root.parents[1])]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    write(root, ".extra", "")
    write(root, "spec.md", SPEC + " ")
    (root / "README.md").unlink()
    done = CliRunner().invoke(main, arguments)
    assert done.exit_code == 1
    for problem in (".extra is not in", "README.md is missing", "spec.md has changed"):
        assert problem in done.output


def test_an_edited_manifest_fails(root):
    manifest = json.loads((root / "manifest.json").read_text())
    write(root, "manifest.json", manifest | {"vectors": {}})
    assert "`vectors` in manifest.json" in problems(root)


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("schemas/x.json", {"type": 3}, "x.json does not compile"),
        ("schemas/x.json", {"$ref": "absent.json"}, "absent.json"),
        ("vectors/events.json", vectors(GOOD | {"value": {"text": 1}}, BAD), "should be valid"),
        ("vectors/events.json", vectors(GOOD, BAD | {"value": {}}), "but passes"),
        ("vectors/events.json", vectors(GOOD, BAD | {"invalid": {"keyword": "enum"}}), "fails on"),
        ("vectors/events.json", vectors(GOOD | {"value": {}}, BAD), "said has no valid fixture"),
        ("spec.md", SPEC + "\n`PUT /toys`", "PUT /toys is documented but not served"),
        ("spec.md", SPEC.replace("GET", "get"), "served but not documented"),
        ("spec.md", SPEC + "\nSend a Query.", 'spec.md:10 says "query"'),
        ("spec.md", SPEC.replace("SHOULD", "MUST"), "T-3 is a MUST that no case covers"),
        ("spec.md", SPEC + "\nIt MUST work.", "MUST with no number"),
        ("spec.md", SPEC.replace("T-2", "T-1"), "T-1 again"),
        ("spec.md", SPEC.replace("T-2", "T-4"), "covers T-2, which no spec has"),
    ],
)
def test_resealing_hides_no_wrong_content(root, name, content, problem):
    write(root, name, content)
    seal(root)
    assert problem in problems(root)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("vectors/events.json", vectors(GOOD), "has lost bad"),
        ("vectors/events.json", vectors(BAD, GOOD), "changed their order"),
        ("vectors/more.json", vectors(GOOD), "used twice"),
        ("capabilities.json", {"capabilities": []}, "shout was removed"),
        ("capabilities.json", {"capabilities": [SHOUT | {"description": "x"}]}, "reworded"),
    ],
)
def test_sealing_takes_nothing_back(root, name, content, message):
    before = (root / "manifest.json").read_bytes()
    write(root, name, content)
    with pytest.raises(MoorageError, match=message):
        seal(root)
    assert (root / "manifest.json").read_bytes() == before


def test_history_allows_only_an_open_retirement(root):
    folder = root.parents[1]
    commit(folder.parent)
    write(root, "vectors/events.json", vectors(GOOD))
    assert seal(root, ["bad"]).retired == ("bad",)
    assert list(losses_since(folder, "HEAD")) == []
    (root / "manifest.json").unlink()
    seal(root)
    assert "has lost bad" in next(losses_since(folder, "HEAD"))
    shutil.rmtree(root)
    assert "The version is gone" in next(losses_since(folder, "HEAD"))


def verify_since_head(root):
    arguments = ["conform", "verify", "--root", str(root), "--since", "HEAD"]
    result = CliRunner().invoke(main, arguments)
    return result.exit_code, result.output


@pytest.mark.parametrize(
    ("name", "content", "change"),
    [
        ("spec.md", SPEC.replace("MUST be refused", "MUST NOT be refused"), "changed"),
        ("spec.md", SPEC + "\n", "changed"),
        ("more.md", "- **T-4** A whisper MUST be soft.\n", "added"),
        ("vectors/events.json", vectors(GOOD | {"value": {"type": "said"}}, BAD), "changed"),
        ("spec.md", None, "removed"),
        ("contract.json", {"name": "toy", "version": "1", "informative": ["*"]}, "changed"),
    ],
)
def test_a_released_version_keeps_its_normative_files_even_if_resealed(root, name, content, change):
    commit(root.parents[2])
    if content is None:
        (root / name).unlink()
    else:
        write(root, name, content)
    seal(root)
    status, output = verify_since_head(root)
    assert status == 1
    assert f"The normative file {name} was {change}" in output


def test_a_released_version_may_change_its_readme_and_gain_a_successor(root):
    commit(root.parents[2])
    write(root, "README.md", "Other words.")
    seal(root)
    successor = shutil.copytree(root, root.with_name("2"), ignore=lambda *_: ["manifest.json"])
    write(successor, "contract.json", {"name": "toy", "version": "2"})
    seal(successor)
    assert verify_since_head(root.parent)[0] == 0


def test_pull_keeps_the_pinned_commit_and_mends_its_copy(tmp_path, home, monkeypatch):
    source = tmp_path / "source"
    write(source, "spec", "pinned")
    pinned = commit(source)
    write(source, "spec", "later")
    commit(source)
    monkeypatch.setitem(upstream.PINS, "toy", upstream.Pin(str(tmp_path / "absent"), pinned))
    with pytest.raises(MoorageError, match="--from"):
        upstream.pull(home, "toy")
    with pytest.raises(UsageError, match="conform pull toy"):
        upstream_root("toy", None)
    arguments = ["conform", "pull", "toy", "--from", str(source)]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    root = upstream_root("toy", None)
    assert (root / "spec").read_text() == "pinned"
    assert upstream.pull(home, "toy").samefile(root)
    write(root, "spec", "damaged")
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert (root / "spec").read_text() == "pinned"
    monkeypatch.setitem(upstream.PINS, "toy", upstream.Pin(str(source), "1" * 40))
    with pytest.raises(MoorageError, match="Cannot get commit 1111111"):
        upstream.pull(home, "toy")

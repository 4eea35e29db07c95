import hashlib
import json
import shutil

import jsonschema_rs
import pytest

from moorage.conformance.refine import samples
from moorage.conformance.refine.client import scripts, twins
from moorage.conformance.refine.package.codec import verdict
from moorage.conformance.refine.package.judge import Judge
from moorage.conformance.refine.package.reading import PackageError
from moorage.conformance.refine.package.scenario import runnable_scenario
from moorage.conformance.refine.package.transcripts import check_scenario
from moorage.conformance.refine.package.verify import verify
from tests.support.command_line import moorage

DIGESTS = {
    "artifactDigest": "0ef58e1926dcf25bb5ac81389d3a8cde579483b81acc49894df7f2cbcbc4198c",
    "baseArtifactDigest": "4c5fff1efacaa68728f6602449b25b482432f312afe7c556e793d4535fb9310d",
    "capabilityRegistryDigest": "c36bc7945b37764c7594d526be7a038e6b4dd3bf4238be661e5f8aad00d6dc24",
}
COUNTS = {"jsonPositive": 141, "jsonNegative": 62, "frameVectors": 13, "stateVectors": 10}


@pytest.fixture
def package(upstream, tmp_path):
    root = shutil.copytree(upstream / "refine", tmp_path / "package")
    for path in (root, *root.rglob("*")):
        path.chmod(0o700)
    return root


def reseal(root):
    manifest = json.loads((root / "manifest.json").read_text())
    present = manifest["artifacts"] = [
        a for a in manifest["artifacts"] if (root / a["path"]).exists()
    ]
    for each in present:
        each["sha256"] = hashlib.sha256((root / each["path"]).read_bytes()).hexdigest()
    for name, kinds in (("artifactDigest", None), ("baseArtifactDigest", ("schema", "vectors"))):
        lines = (
            f"{a['path']}\0{a['sha256']}\n" for a in present if not kinds or a["kind"] in kinds
        )
        manifest[name] = hashlib.sha256("".join(lines).encode()).hexdigest()
    (root / "manifest.json").write_text(json.dumps(manifest))


def test_a_vendored_copy_passes_only_as_data(package):
    plain = moorage("conform", "refine", "--root", package, "verify")
    assert (plain.returncode, plain.stdout, "--data-only" in plain.stderr) == (1, "", True)
    result = json.loads(
        moorage("conform", "refine", "--root", package, "verify", "--data-only").stdout
    )
    assert "spec/protocol.md" in result.pop("notChecked")
    assert result == {"status": "ok", "protocol": {"major": 1, "minor": 0}, **DIGESTS, **COUNTS}


def test_a_pin_notices_a_resealed_package(package, tmp_path):
    (pin := tmp_path / "pin.json").write_text(json.dumps(DIGESTS), encoding="utf-8-sig")
    verify(package, data_only=True, pin=pin)
    reseal(package)
    verify(package)
    with pytest.raises(PackageError, match="pins"):
        verify(package, pin=pin)


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda root: (root / "schema/event.schema.json").write_text("{}"), "has changed"),
        (lambda root: (root / "vectors/frames/framing.json").unlink(), "lacks"),
        (lambda root: (root / "vectors/extra").touch(), "does not list"),
        (lambda root: (root / "link").symlink_to("schema"), "symbolic link"),
        (lambda root: (root / "manifest.json").write_text("[]"), "manifest"),
    ],
)
def test_a_damaged_package_fails(package, damage, said):
    damage(package)
    with pytest.raises(PackageError, match=said):
        verify(package, data_only=True)


@pytest.mark.parametrize(
    ("path", "old", "new", "said"),
    [
        ("vectors/json/positive/commands.json", '"plainText"', '"rst"', "should be valid"),
        (
            "vectors/json/negative/portable-json.json",
            '"duplicate-key"',
            '"schema"',
            "should be schema",
        ),
        ("vectors/frames/framing.json", '"00000000"', '"000000027b7d"', "but is valid"),
        ("vectors/frames/framing.json", '"zero-length-frame"', '"renamed"', "inventory"),
        ("vectors/state/base-handshake.json", '"sequence": 2', '"sequence": 3', "sequence"),
        ("vectors/state/base-handshake.json", '"epoch": "${serverEpoch}"', '"epoch": "x"', "epoch"),
        (
            "vectors/state/base-handshake.json",
            '"direction": "server"',
            '"direction": "client"',
            "envelope",
        ),
        (
            "vectors/state/reconnect-resumed.json",
            '"runResumed": true',
            '"runResumed": false',
            "lost run",
        ),
        (
            "vectors/state/unicode-scalar-coordinates.json",
            '"valid": false',
            '"valid": true',
            "verdict",
        ),
        (
            "schema/shared.schema.json",
            '"maximum": 4294967295',
            '"maximum": 99999999999',
            "let through",
        ),
        ("schema/envelope.schema.json", '"command.schema.json"', '"absent.json"', "schema"),
    ],
)
def test_a_resealed_package_with_a_wrong_vector_or_transcript_fails(package, path, old, new, said):
    text = json.dumps(json.loads((package / path).read_text()))
    assert old in text
    (package / path).write_text(text.replace(old, new))
    reseal(package)
    with pytest.raises(PackageError, match=said):
        verify(package)


def test_the_kits_own_scenarios_are_legal(tmp_path):
    root = scripts.write_scripts(tmp_path)
    for name in scripts.SHARED | scripts.FURTHER:
        check_scenario(runnable_scenario(root, name), verdict)
    scenario = runnable_scenario(root, "fatal-fault")
    scenario.connections[0].steps.pop()
    with pytest.raises(PackageError, match="stays open"):
        check_scenario(scenario)


def test_the_makers_schemas_agree_with_the_kits_twins(upstream):
    def schema(name):
        content = json.loads((upstream / "refine/schema" / name.rpartition("/")[2]).read_text())
        return {key: value for key, value in content.items() if key != "$id"}

    validator = jsonschema_rs.validator_for(schema("envelope.schema.json"), retriever=schema)
    for content in twins.VALID_EVENTS.values():
        assert validator.is_valid(samples.event(content))
        let_through = [
            t.name for t in twins.member_twins(content) if validator.is_valid(json.loads(t.content))
        ]
        assert let_through == []


def test_the_runners_own_validator_agrees_with_the_codec_on_every_twin(upstream):
    judge, schema = Judge(upstream / "refine"), "schema/envelope.schema.json"
    bad = [twin for content in twins.VALID_EVENTS.values() for twin in twins.member_twins(content)]
    bad += [twin for group in twins.EVENT_TWINS.values() for twin in group]
    for twin in bad:
        assert bool(judge(twin.content, schema)) == bool(verdict(twin.content, schema)), twin.name

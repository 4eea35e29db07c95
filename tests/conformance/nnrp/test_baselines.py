"""Moorage as the runner and as the subject, on the makers' own files."""

import json
import shlex
import sys

import pytest

from moorage.conformance.nnrp.public_json import PublishedSchemas
from tests.support.nnrp_runner import (
    NNRP,
    PROFILE,
    VERSIONS,
    WIRE_SUITE,
    develop_checkout,
    load,
    nnrp,
    save,
    succeeds,
)


@pytest.fixture
def root(upstream):
    return upstream / "nnrp"


@pytest.fixture
def schemas(root):
    return PublishedSchemas(root)


def verdicts(output):
    return {case["id"].partition("/")[2]: case["verdict"] for case in json.loads(output)["cases"]}


def test_all_recipes_give_the_known_bytes(root, schemas, upstream, tmp_path):
    made = {}
    for recipe in root.glob("protocol/*/vectors/*.json"):
        for name in "ab":
            succeeds("generate-vectors", recipe=recipe, output=tmp_path / name)
        assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
        schemas.check(tmp_path / "a", "vector-manifest")
        made |= {each["name"]: each["hex"] for each in load(tmp_path / "a")["vectors"]}
    known = load(upstream.parent / "contracts/nnrp-golden.json")
    assert (len(made), len(known)) == (81, 66)
    assert {name: made[name] for name in known} == known


@pytest.mark.parametrize(
    ("name", "change", "said"),
    [
        (
            "protocol/nnrp-1-preview4/cases/common-header-core.json",
            {"protocol_version": "nnrp-1-preview3"},
            "$.protocol_version",
        ),
        (
            "protocol/nnrp-1-preview4/example-capabilities.json",
            {"protocol_version": "nnrp-1-preview3"},
            "$.protocol_version",
        ),
        (
            "protocol/nnrp-1-preview4/example-capabilities.json",
            {"supports": ["flying"]},
            "$.supports[0]",
        ),
        (
            "docs/examples/adapter-case-results.sample.json",
            {"results": [{"id": 1}]},
            "$.results[0].id",
        ),
    ],
)
def test_public_json(upstream, tmp_path, name, change, said):
    protocol = develop_checkout(upstream, tmp_path) / "protocol/nnrp-1-preview4/manifest.json"
    succeeds("validate-public-json", protocol=protocol)
    save(tmp_path / name, load(tmp_path / name) | change)
    done = nnrp("validate-public-json", protocol=protocol)
    assert (done.exit_code, name in done.stderr, said in done.stderr) == (1, True, True), (
        done.stderr
    )


@pytest.mark.slow
def test_moorage_passes_every_baseline(root, schemas, tmp_path):
    output = succeeds(
        "run",
        "--json",
        "--require-complete-capability-coverage",
        root=root,
        artifacts=tmp_path,
        report_dir=tmp_path,
    )
    assert [case["verdict"] for case in json.loads(output)["cases"]] == ["pass"] * (22 + 57 + 32)
    assert (tmp_path / "junit.xml").exists()
    for version in VERSIONS:
        for name, schema in (
            ("capabilities", "capability-manifest"),
            ("conformance-report", "report"),
            ("adapter-plan", "adapter-execution-plan"),
            ("adapter-results", "adapter-case-results"),
        ):
            schemas.check(tmp_path / version / f"{name}.json", schema)


FAIL_OPTIONAL = """
import json, os
plan = json.load(open(os.environ["NNRP_CONFORMANCE_ADAPTER_PLAN"]))
outcomes = {"mandatory": "pass", "optional": "fail"}
plan["results"] = [{"id": c["id"], "outcome": outcomes[c["status"]]} for c in plan["cases"]]
plan["implementation_name"] = "a-name-of-its-own"
json.dump(plan, open(os.environ["NNRP_CONFORMANCE_ADAPTER_RESULTS"], "w"))
"""


@pytest.mark.slow
def test_run_gates_and_tells_faulty_adapters_apart(root, tmp_path):
    given = {"root": root, "artifacts": tmp_path, "protocol_version": VERSIONS[0]}
    lenient = shlex.join([sys.executable, "-c", FAIL_OPTIONAL])
    done = nnrp("run", **given, adapter_command=lenient)
    assert done.exit_code == 1 and "With no --capabilities" in done.stderr
    [example] = (root / "protocol" / VERSIONS[0]).glob("example-capabilities.json")
    named = nnrp("run", **given, adapter_command=lenient, capabilities=example, gate="mandatory")
    assert named.exit_code == 1 and "a-name-of-its-own" in named.output
    assert (
        "fail"
        in verdicts(
            succeeds("run", "--json", **given, adapter_command=lenient, gate="mandatory")
        ).values()
    )
    # The report of the runs above is still there, and must not count.
    for command, kind, timeout in (
        ("true", "mismatch", 60),
        ("exit 3", "crash", 60),
        ("sleep 60", "hang", 0.1),
    ):
        done = nnrp(
            "run",
            "--json",
            **given,
            adapter_command=command,
            adapter_timeout=timeout,
            gate="mandatory",
        )
        assert (done.exit_code, json.loads(done.stdout)["cases"][0]["failure"]["kind"]) == (1, kind)


def test_moorage_passes_the_api_recipes(root, schemas, tmp_path):
    claims, plan, results = (tmp_path / name for name in ("claims", "plan", "results"))
    claims.write_text(succeeds("subject api-capabilities"))
    succeeds("api-profile-plan", profile=root / PROFILE, capabilities=claims, output=plan)
    succeeds("subject api-adapter", plan=plan, output=results)
    checked = {"plan": plan, "results": results}
    assert (
        json.loads(succeeds("validate-api-profile-results", **checked, gate="all"))["passed_cases"]
        == 8
    )
    for path, name in (
        (claims, "capabilities"),
        (plan, "execution-plan"),
        (results, "case-results"),
    ):
        schemas.check(path, f"api-profile-{name}")
    report = load(results)
    report["results"][0]["outcome"] = "failed"
    save(results, report)
    ungated = nnrp("validate-api-profile-results", **checked)
    assert (ungated.exit_code, "Warning" in ungated.stderr) == (0, True)
    assert nnrp("validate-api-profile-results", **checked, gate="mandatory").exit_code == 1


def test_moorage_measures_all_nine_benchmarks(root, schemas, tmp_path):
    claims, plan, results = (tmp_path / name for name in ("claims", "plan", "results"))
    claims.write_text(succeeds("subject capabilities"))
    protocol = root / "protocol" / VERSIONS[2] / "manifest.json"
    succeeds("benchmark-plan", protocol=protocol, capabilities=claims, output=plan)
    succeeds("subject benchmark", plan=plan, output=results, scale=0.001)
    summary = json.loads(succeeds("validate-benchmark-results", plan=plan, results=results))
    assert summary["measured_scenarios"] == 9
    schemas.check(plan, "benchmark-execution-plan")
    schemas.check(results, "benchmark-results")


@pytest.mark.slow
def test_moorage_passes_every_wire_scenario_but_the_browsers(upstream, schemas, tmp_path):
    root = develop_checkout(upstream, tmp_path / "develop")
    found = verdicts(succeeds("wire-check", "--json", root=root, artifacts=tmp_path))
    assert found.pop("wire.host-route.browser.wss") == "not_claimed"
    assert list(found.values()) == ["pass"] * (2 + 7 + 3 + 11)
    for pattern, name in (
        ("*/target.json", "wire-conformance-target"),
        ("*/plan.json", "wire-conformance-execution-plan"),
        ("*/results.json", "wire-conformance-case-results"),
        ("**/target-result.json", "wire-conformance-case-results"),
        ("**/target-ready.json", "wire-host-route-ready"),
    ):
        paths = list((tmp_path / "wire").glob(pattern))
        assert paths
        for path in paths:
            schemas.check(path, name)
    for result in load(tmp_path / "wire/native/results.json")["results"]:
        assert load(result["evidence_paths"][0])["scenario_id"] == result["id"]


@pytest.mark.slow
def test_a_target_that_ends_badly_fails_the_check(root, tmp_path):
    target = (
        "sh",
        "-c",
        '"$@"; exit 3',
        "sh",
        *NNRP,
        "subject",
        "target",
        "--suite",
        root / WIRE_SUITE,
    )
    done = nnrp(
        "wire-check",
        "--json",
        "--",
        *target,
        root=root,
        artifacts=tmp_path,
        profile="uninstalled-quic",
    )
    found = verdicts(done.stdout)
    assert (done.exit_code, found["wire.target.gone.uninstalled-quic"]) == (1, "fail")
    assert found["wire.host-route.client.known-uninstalled"] == "pass"

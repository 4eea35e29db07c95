"""Our runner beside the makers' own, on the same inputs: sound ones, and seeded corruptions."""

import copy
import json
import os
import random
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.nnrp_runner import (
    NNRP,
    PROFILE,
    VERSIONS,
    WIRE_SUITE,
    adapter_results,
    develop_checkout,
    flags,
    load,
    makers_program,
    nnrp,
    running,
    save,
    succeeds,
)

pytestmark = pytest.mark.slow

CORRUPTIONS = 60
# Their driver exits while its last QUIC packets are unsent, which also stalls their own runner.
RACY = "wire.host-route.native.security-matrix"


@pytest.fixture
def theirs(monkeypatch):
    monkeypatch.setenv("RUST_BACKTRACE", "0")  # A backtrace takes far longer than a command.
    program = makers_program("nnrp-conformance-runner")
    return lambda command, **named: subprocess.run(
        [program, command, *flags(**named)], capture_output=True, text=True, check=False
    )


@pytest.fixture
def root(theirs, upstream, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return develop_checkout(upstream, tmp_path / "checkout")


@pytest.fixture
def short_path():
    """Their target puts a socket beside its manifest, and pytest's folders are too long for one."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def unstalled(command, tries=5):
    """Their runner now and then waits for ever on their own driver's `server.multi-listener`."""
    for _ in range(tries):
        with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
            try:
                said = process.communicate(timeout=15)[0]
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
            else:
                return process.returncode, json.loads(said)
    pytest.fail(f"The makers' runner stalled {tries} times in a row.")


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def corrupted(document, chance):
    document = copy.deepcopy(document)
    everywhere = list(places(document))
    holder, key = chance.choice(everywhere)
    how = chance.randrange(6)
    if how == 0:
        del holder[key]
    elif how == 1 and isinstance(holder, list):
        holder.insert(chance.randrange(len(holder)), holder[key])
    elif how <= 3:  # A value that is plausible there.
        alike = [h[k] for h, k in everywhere if k == key and h[k] != holder[key]]
        holder[key] = copy.deepcopy(chance.choice(alike or [not holder[key]]))
    else:
        holder[key] = chance.choice([None, "", "x", 0, -1, 70000, 1.5, True, [], {}])
    return document, f"{key}: {holder[key] if how else 'removed'}"


@pytest.fixture
def agree(theirs):
    def outcome(run, command, named):
        output = Path(named.get("output", "none"))
        output.unlink(missing_ok=True)
        done = run(command, **named)
        status = done.exit_code if run is nnrp else done.returncode
        written = load(output) if output.exists() else None
        if command == "benchmark-plan" and written:  # These descriptions are in our own words.
            for scenario in written["scenarios"]:
                del scenario["description"]
        return (status, done.stdout and json.loads(done.stdout), written), done.stderr

    def compare(command, *corruptible, **named):
        differences, chance = [], random.Random(command)
        for path in corruptible:
            sound = load(path)
            for _ in range(CORRUPTIONS // len(corruptible)):
                document, what = corrupted(sound, chance)
                save(path, document)
                (mine, we_said), (its, it_said) = (
                    outcome(r, command, named) for r in (nnrp, theirs)
                )
                if mine != its:
                    differences.append((path.name, what[:200], mine[0], we_said, its[0], it_said))
            save(path, sound)
        assert not differences, "\n".join(map(str, differences))
        mine = outcome(nnrp, command, named)[0]
        assert mine == outcome(theirs, command, named)[0]
        assert mine[0] == 0

    return compare


@pytest.mark.parametrize("version", VERSIONS)
def test_baselines(agree, root, version):
    folder, plan = root / "protocol" / version, Path("plan.json")
    protocol, claims = folder / "manifest.json", folder / "example-capabilities.json"
    cases, given = min(folder.glob("cases/*")), {"protocol": protocol, "capabilities": claims}
    agree("summary", protocol=protocol)
    agree("summary", **given, cases=cases)
    agree("summary", protocol, claims, cases, **given)
    claims.write_text(succeeds("subject capabilities", protocol_version=version))
    agree("adapter-plan", claims, cases, **given, output=plan)
    results = save(Path("results.json"), adapter_results(load(plan)))
    agree("validate-adapter-results", results, plan, plan=plan, results=results)
    agree("benchmark-plan", **given, output=plan)
    succeeds("subject benchmark", plan=plan, output=results, scale=0.001)
    agree("validate-benchmark-results", results, plan=plan, results=results)


@pytest.mark.parametrize("version", VERSIONS)
def test_vectors(agree, root, version):
    for recipe in root.glob(f"protocol/{version}/vectors/*"):
        agree("generate-vectors", recipe, recipe=recipe, output=(made := Path("made.json")))
        other = save(Path("other.json"), load(made))
        agree("verify-vectors", other, recipe=recipe, manifest=other)
        agree("compare-vector-manifests", other, expected=made, actual=other)


def test_api_profile(agree, root):
    claims, plan, results = Path("claims.json"), Path("plan.json"), Path("results.json")
    claims.write_text(succeeds("subject api-capabilities"))
    protocol = root / "protocol" / VERSIONS[2] / "manifest.json"
    recipe = root / "docs/examples/api-profile-recipe.sample.json"
    given = {"capabilities": claims, "output": plan}
    save(recipe, {k: v for k, v in load(recipe).items() if k != "required_capabilities"})
    agree("api-profile-plan", recipe, **given, recipes=recipe)
    agree(
        "api-profile-plan",
        claims,
        root / PROFILE,
        **given,
        profile=root / PROFILE,
        protocol=protocol,
    )
    succeeds("subject api-adapter", plan=plan, output=results)
    agree("validate-api-profile-results", results, plan=plan, results=results)
    agree("validate-api-profile-results", plan, plan=plan, results=results)


def test_wire_plans_and_results(agree, root):
    succeeds("wire-check", root=root)
    target, plan, results = (
        Path(f"artifacts/wire/native/{n}.json") for n in ("target", "plan", "results")
    )
    report = load(results)
    for result in report["results"]:  # Most of a payload is judged by no one.
        for frame in result.get("observed_frames", ()):
            frame["payload"] = {
                k: v
                for k, v in frame["payload"].items()
                if v or k.endswith(("id", "version", "allowed", "envelope"))
            }
    save(results, report)
    for path in (target, *(root / WIRE_SUITE).parent.glob("cases/*")):
        agree("wire-plan", path, suite=root / WIRE_SUITE, target=target, output="other.json")
    for path in (results, plan):
        agree("validate-wire-results", path, plan=plan, results=results)


def test_their_reference_target_under_our_runner(theirs, upstream, short_path):
    given = {"root": upstream / "nnrp", "artifacts": short_path, "exclude": f"*/{RACY}"}
    driver, target = (makers_program(f"nnrp-wire-{n}reference-target") for n in ("host-route-", ""))
    report = json.loads(
        succeeds("wire-check", "--json", "--", target, **given, host_route_target=driver)
    )
    assert (report["counts"]["pass"], report["counts"]["not_claimed"]) == (19, 1)
    home = short_path / "wire/native"
    assert (
        theirs(
            "validate-wire-results", plan=home / "plan.json", results=home / "results.json"
        ).returncode
        == 0
    )


@pytest.mark.parametrize("role", ["client", "server"])
def test_their_one_role_drivers_fail_alike(upstream, tmp_path, monkeypatch, role):
    monkeypatch.chdir(tmp_path)
    target = makers_program("nnrp-wire-reference-target")
    subprocess.run([target, *flags(manifest="target.json", profile="host-route-only")], check=True)
    succeeds(
        "wire-plan", suite=upstream / "nnrp" / WIRE_SUITE, target="target.json", output="plan.json"
    )
    plan = load("plan.json")
    save(Path("plan.json"), plan | {"scenarios": [s for s in plan["scenarios"] if s["id"] != RACY]})
    driver = makers_program(f"nnrp-wire-host-route-{role}-only-reference-target")
    given = {"plan": "plan.json", "target": "target.json", "host_route_target": driver}
    mine = nnrp("wire-run", **given, output="mine")
    runner = makers_program("nnrp-conformance-runner")
    its = unstalled([runner, "wire-run", *flags(**given, output="its")])
    assert (mine.exit_code, json.loads(mine.stdout)) == its
    assert mine.exit_code == 1
    outcomes = [
        [(r["outcome"], r["terminal"], r["evidence_paths"]) for r in load(n)["results"]]
        for n in ("mine", "its")
    ]
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize(("profile", "count"), [("native", 17), ("uninstalled-quic", 1)])
def test_moorage_under_their_runner(theirs, upstream, tmp_path, monkeypatch, profile, count):
    monkeypatch.chdir(tmp_path)
    suite, target = upstream / "nnrp" / WIRE_SUITE, tmp_path / "target.json"
    with running(
        *NNRP,
        "subject",
        "target",
        *flags(manifest=target, suite=suite, profile=profile),
        until=target,
    ) as process:
        assert theirs("wire-plan", suite=suite, target=target, output="plan.json").returncode == 0
        driver = tmp_path / "host-route-driver"
        done = theirs(
            "wire-run",
            plan="plan.json",
            target=target,
            output="results.json",
            host_route_target=driver,
        )
        assert done.returncode == 0, (
            done.stderr,
            Path("results.json").exists() and load("results.json"),
        )
        assert process.wait(30) == 0
    checked = {"plan": "plan.json", "results": "results.json"}
    done = theirs("validate-wire-results", **checked)
    assert json.loads(done.stdout) == json.loads(succeeds("validate-wire-results", **checked))
    assert json.loads(done.stdout)["passed_scenarios"] == count

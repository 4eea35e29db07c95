"""nnrp-py, the makers' Python SDK, under our runner."""

import json
import shlex
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import msgspec
import pytest

from moorage.conformance.nnrp.subject.target import PROVIDERS
from moorage.conformance.nnrp.wire import endpoints
from moorage.protocols.nnrp.state import CAPABILITIES
from tests.support.nnrp_runner import (
    VERSIONS,
    WIRE_SUITE,
    flags,
    load,
    nnrp,
    running,
    save,
    succeeds,
)

pytestmark = pytest.mark.slow

PROGRAMS = Path(sys.executable).parent
ADAPTER = shlex.join([sys.executable, "-m", "nnrp.tools.adapter_conformance"])


@pytest.fixture
def root(upstream, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return upstream / "nnrp"


def claims(version):
    manifest = json.loads(succeeds("subject capabilities", protocol_version=version))
    return save(Path("claims.json"), manifest | {"implementation_name": "nnrp-py"})


def cause_of(case):
    """Its adapter is written for preview4, whose cases carry their bytes as parameters."""
    if case["verdict"] == "pass":
        return "pass"
    said = case["failure"]["seen"]
    if "parameters must contain" in said or "is missing frozen" in said:
        return "wants preview4's parameters"
    return "has no such case" if "no Python SDK adapter" in said else said


@pytest.mark.parametrize(
    ("version", "causes"),
    [
        (VERSIONS[0], {"pass": 9, "wants preview4's parameters": 13}),
        (VERSIONS[1], {"pass": 5, "wants preview4's parameters": 1, "has no such case": 51}),
        (VERSIONS[2], {"pass": 32}),
    ],
)
def test_adapter(root, version, causes):
    done = nnrp("run", "--json", root=root, capabilities=claims(version), adapter_command=ADAPTER)
    assert Counter(map(cause_of, json.loads(done.stdout)["cases"])) == causes
    assert done.exit_code == (len(causes) > 1)


def test_benchmark_command(root):
    protocol = root / "protocol" / VERSIONS[2] / "manifest.json"
    succeeds(
        "benchmark-plan", protocol=protocol, capabilities=claims(VERSIONS[2]), output="plan.json"
    )
    plan = load("plan.json")
    for scenario in plan["scenarios"]:
        brief = {"iterations": 20, "warmup_iterations": 2, "duration_seconds": 1}
        scenario["workload"] |= {k: v for k, v in brief.items() if k in scenario["workload"]}
    save(Path("plan.json"), plan)
    subprocess.run(
        [PROGRAMS / "nnrp-run-benchmark", *flags(plan="plan.json", output="out.json")], check=True
    )
    summary = json.loads(
        succeeds("validate-benchmark-results", plan="plan.json", results="out.json")
    )
    assert (summary["measured_scenarios"], summary["skipped_scenarios"]) == (7, 2)
    for result in load("out.json")["results"]:  # It skips TCP and QUIC.
        assert result["outcome"] == "measured" or "not define a loopback" in result["message"]


def plan_for(root, **offer):
    limits = {"max_frame_bytes": 1 << 24, "max_in_flight": 4}
    names = {"target_name": "nnrp-py", "protocol_version": VERSIONS[2], "suite_version": "0.1.0"}
    save(Path("target.json"), names | {"wire_conformance": offer | {"limits": limits}})
    succeeds("wire-plan", suite=root / WIRE_SUITE, target="target.json", output="plan.json")
    return {"plan": "plan.json", "target": "target.json"}


def failures():
    results = load("artifacts/wire-results.json")["results"]
    return len(results), {r["id"]: r.get("message") for r in results if r["outcome"] != "passed"}


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as held:
        held.bind(("127.0.0.1", 0))
        return held.getsockname()[1]


@pytest.mark.parametrize(("mode", "count"), [("client", 4), ("proxy", 1), ("server", 2)])
def test_wire_target(root, mode, count):
    endpoints.save_identity(Path())
    files = {"trusted_certificate_der_path": "server.der", "certificate_der_path": "server.der"}
    files |= {"private_key_pkcs8_der_path": "server-key.der", "server_name": "localhost"}
    secure, mode = {"tls": True, "security": files}, f"suite_as_{mode}"
    with ExitStack() as stack:
        sockets = stack.enter_context(tempfile.TemporaryDirectory())
        transports = [
            {"name": "tcp", "endpoint": f"127.0.0.1:{free_port()}", "tls": False},
            {"name": "ipc", "endpoint": f"unix://{sockets}/s", "tls": False},
            {"name": "quic", "endpoint": f"127.0.0.1:{free_port(socket.SOCK_DGRAM)}", **secure},
            {"name": "websocket", "endpoint": f"wss://localhost:{free_port()}/nnrp", **secure},
        ]
        given = plan_for(
            root, modes=[mode], transports=transports, capabilities=sorted(CAPABILITIES)
        )
        words = flags(**given, mode=mode, ready_file="ready", timeout_seconds=30)
        target = stack.enter_context(
            running(PROGRAMS / "nnrp-wire-conformance", "serve-target", *words, until=Path("ready"))
        )
        nnrp("wire-run", **given)
        assert failures() == (count, {})
        assert target.wait(30) == 0, target.stderr.read()


def test_host_route_driver(root):
    given = plan_for(
        root,
        modes=["suite_as_client", "suite_as_server"],
        transports=[],
        capabilities=["host.routes"],
        host_route_providers=msgspec.to_builtins(PROVIDERS),
    )
    nnrp("wire-run", **given, host_route_target=PROGRAMS / "nnrp-wire-host-route-target")
    assert failures() == (10, {})


@pytest.mark.timeout(600)
def test_its_server_fails_only_where_it_breaks_a_requirement():
    command = [sys.executable, "-m", "tests.support.nnrp_peer", "serve-each", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[3]) as peer:
        try:
            (url,) = json.loads(peer.stdout.readline())["listening"]
            report = json.loads(nnrp("server", "--json", "--level", "mandatory", url).stdout)
        finally:
            peer.terminate()
    failed = {case["id"]: case["covers"][0] for case in report["cases"] if case["failure"]}
    assert failed == {
        "server.length.metadata": "N6",
        "server.length.missing-body": "N7",
        "server.control.credit-update": "N67",
        "server.control.error-recoverable": "N67",
        "server.control.retry-after": "N67",
    }


@pytest.mark.parametrize(
    ("role", "verdicts"),
    [("submit", ["fail", "skipped"]), ("submit-each", ["fail", "pass"])],
)
def test_its_client_is_blamed_only_for_what_it_does(role, verdicts, monkeypatch):
    """It leaves credit to its caller, so three requests at once hide what else it does."""
    monkeypatch.chdir(Path(__file__).parents[3])
    cases = ("client.length.metadata", "client.pair.progress")
    command = (sys.executable, "-m", "tests.support.nnrp_peer", role)
    done = nnrp("client", "--json", *(f"--case={each}" for each in cases), "--", *command)
    seen = {case["id"]: case["verdict"] for case in json.loads(done.stdout)["cases"]}
    assert [seen[each] for each in cases] == verdicts

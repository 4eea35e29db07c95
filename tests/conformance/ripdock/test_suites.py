import asyncio
import json
import os
import re
import shlex
import shutil
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path

import pytest

from moorage.cli.commands.conform import ripdock
from moorage.conformance import run
from moorage.conformance.ripdock.package import Package
from moorage.conformance.ripdock.runtime import peer, suite
from moorage.conformance.ripdock.runtime.agent import PROMPTS
from moorage.conformance.ripdock.runtime.target import Target, command_hook
from tests.support.command_line import MOORAGE, moorage
from tests.support.model_server import ModelServer, Reply, bash, delta, say
from tests.support.ripdock import makers_validator
from tests.support.server import Server

# The behaviours that no suite can see from outside: the test that does, or why there is none.
TESTED = {
    "R22": "test_a_flood_slows_only_its_own_device",
    "R117": "test_the_operator_can_withhold_approval_and_undo",
    "R138": "test_a_turn_begun_elsewhere_reaches_the_device",
    "A10": "test_replacement_and_revocation_hold_between_two_servers",
    "A48": "test_a_bare_status_ends_a_cancelled_answer",
    "A51": "test_a_flood_slows_only_its_own_device",
    "A53": "test_bad_news_counts_even_if_malformed",
    "A60 A63": "test_another_runtimes_catalogs_are_ignored",
    "A83 A84 A85 A86 A87 A88": "test_rich_text_is_drawn_and_all_else_stays_text",
    "A102 A103": "test_no_secret_is_logged_at_any_level_or_left_in_the_open",
}
REASONS = {
    "R29": "Moorage's display metadata cannot be edited.",
    "R107": "Moorage has one agent, which cannot be disabled.",
    "A38": "The App never reads the advertised scopes.",
    "A58 A59": "The App draws no theme, icon or colour, and shows no name of the Runtime's.",
    "A80": "The App has no titles of the user's own.",
    "A101": "Python has no portable way to a hardware key, so it is in the keyring or a 0600 file.",
}


def outside(variable):
    if variable not in os.environ:
        pytest.skip(f"{variable} does not name what the makers publish")
    return os.environ[variable]


def problems(root):
    return {check.name: check.problems for check in Package(root).verify() if check.problems}


def test_every_listed_behaviour_has_a_case_a_test_or_a_reason(upstream):
    listed = re.findall(
        r"^- ([RA]\d+)\.", (upstream.parent / "contracts/ripdock.md").read_text(), re.M
    )
    by_cases = {name for each in ripdock.suites() for case in each.cases for name in case.covers}
    assert len(listed) == 284
    assert by_cases | {*" ".join([*TESTED, *REASONS]).split()} == set(listed)
    tests = "".join(path.read_text() for path in Path(__file__).parents[2].rglob("test_*.py"))
    assert [name for name in TESTED.values() if f"def {name}(" not in tests] == []


@pytest.mark.parametrize(
    ("path", "content", "check"),
    [
        ("schemas/pong.schema.json", "{", "parse"),
        ("schemas/extra.schema.json", '{"$ref": "./absent.schema.json"}', "compile"),
        ("schemas/extra.schema.json", '{"title": "a backend"}', "terminology"),
        (
            "tests/fixtures/events/invalid/a.json",
            '{"type":"ping","protocol_version":"1"}',
            "fixtures",
        ),
        (
            "tests/fixtures/events/valid/a.json",
            '{"type":"ping","protocol_version":"1"}',
            "coverage",
        ),
        ("SPEC.md", "### `GET /ripdock/pairing/status`", "routes"),
    ],
)
def test_verify_finds_each_kind_of_damage(upstream, tmp_path, path, content, check):
    root = shutil.copytree(
        upstream / "ripdock", tmp_path / "package", copy_function=shutil.copyfile
    )
    assert problems(root) == {}
    (root / path).parent.chmod(0o755)
    (root / path).write_text(content)
    assert check in problems(root)


def test_verify_passes_the_makers_whole_repository():
    result = moorage("conform", "ripdock", "verify", "--root", outside("RIPDOCK_PROTOCOL"))
    assert (result.returncode, result.stdout.count("PASS")) == (0, 6)


@pytest.mark.slow
def test_hooks_are_commands_and_cases_without_them_are_skipped(folder):
    with Server(folder) as server:
        result = moorage(
            *("conform", "ripdock", "runtime", server.endpoints["ripdock"], "--json"),
            *(
                "--certificate",
                server.endpoints["certificate"],
                "--case=revoke.live",
                "--case=code.once",
            ),
            f"--hook=code={shlex.join(MOORAGE)} device pair --json",
        )
    verdicts = {case["id"]: case["verdict"] for case in json.loads(result.stdout)["cases"]}
    assert verdicts == {"code.once": "pass", "revoke.live": "skipped"}


def obey(request):
    def slowly():
        for number in range(30):
            yield delta(content=f"{number} ")
            time.sleep(0.1)
        yield from say("Counted.").chunks

    prompt = request.body["messages"][-1]["content"]
    if prompt in (PROMPTS["tool"], PROMPTS["artifact"]):
        return bash("mkdir -p outbox; echo Hello > outbox/$RANDOM$RANDOM.txt")
    return Reply(slowly()) if prompt == PROMPTS["slow"] else say("It is done.")


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_a_real_server_passes_every_case_and_sends_only_what_the_makers_allow(
    folder, monkeypatch
):
    frames, decode = [], peer.decode
    monkeypatch.setattr(peer, "decode", lambda data: frames.append(data) or decode(data))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (
        ModelServer(*[obey] * 500) as model,
        Server(folder, "--ripdock-port", port, environ=model.environ) as server,
    ):

        def threaded(work):
            return lambda **values: asyncio.to_thread(lambda: json.dumps(work(**values)))

        def action(name):
            return threaded(lambda device: server.post(f"/v1/devices/{device}/{name}"))

        def limit(device, scopes):
            return server.http.patch(f"/v1/devices/{device}", json={"scopes": scopes.split()}).text

        hooks = {name: action(name) for name in ("approve", "reject", "revoke")} | {
            "scopes": threaded(limit),
            "code": threaded(lambda: server.post("/v1/devices/pairings")),
            "lifetime": command_hook(
                "lifetime", f"{shlex.join(MOORAGE)} device limits {{name}}={{seconds}}"
            ),
            "restart": threaded(lambda: server.kill() or bool(server.start())),
            "logs": threaded(lambda: server.errors),
        }
        tls = ssl.create_default_context(cafile=server.endpoints["certificate"])
        report = await run(suite.subject(Target(server.endpoints["ripdock"], tls, hooks, PROMPTS)))
    assert [(case.id, case.failure) for case in report.cases if case.verdict != "pass"] == []
    if validator := makers_validator():
        assert (
            frames and [each for each in frames if not validator.is_valid(json.loads(each))] == []
        )


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_our_app_and_suite_meet_the_hermes_plugin(tmp_path):
    places = (outside("RIPDOCK_PLUGIN"), outside("RIPDOCK_HERMES"), tmp_path)
    subprocess.run(
        ["unshare", "-rn", sys.executable, "-m", "tests.support.hermes", *places], check=True
    )
    chat = json.loads((tmp_path / "chat.json").read_text())
    assert chat["answers"] == ["Hello from the other side."] * 2 and chat["is_listed"]
    assert chat["artifact"] == "A small report\n"
    verdicts = [
        case["verdict"] for case in json.loads((tmp_path / "report.json").read_text())["cases"]
    ]
    assert len(verdicts) == len(suite.SUITE.cases) and "error" not in verdicts

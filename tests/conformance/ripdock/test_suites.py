import asyncio
import json
import os
import shlex
import shutil
import socket
import ssl
import subprocess
import sys
import time

import pytest

from moorage.app.conformance_subjects.ripdock import own_runtime
from moorage.cli.commands.conform import ripdock
from moorage.conformance import Selection, assert_conforms, run, self_test
from moorage.conformance.ripdock.package import Package
from moorage.conformance.ripdock.runtime import peer, suite
from moorage.conformance.ripdock.runtime.agent import PROMPTS
from moorage.conformance.ripdock.runtime.target import Target, command_hook
from moorage.conformance.ripdock.tamper import Tamper
from moorage.conformance.ripdock.variations import variations
from moorage.core.errors import UsageError
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock import routes
from moorage.protocols.ripdock.codec import EVENTS
from tests.support.command_line import MOORAGE, moorage
from tests.support.model_server import ModelServer, Reply, bash, delta, say
from tests.support.ripdock import makers_validator
from tests.support.server import Server


def outside(variable):
    if variable not in os.environ:
        pytest.skip(f"{variable} does not name what the makers publish")
    return os.environ[variable]


def problems(root):
    return {check.name: check.problems for check in Package(root).verify() if check.problems}


async def test_a_runtime_that_forgets_creates_on_a_new_socket_is_caught():
    result = await self_test(*ripdock.trials(), patterns=["forgets-creates"])
    assert (result.caught, result.problems) == (1, ())


async def test_a_hook_that_cannot_do_its_work_ends_the_run_and_blames_no_case():
    async with own_runtime() as target:
        for command, words in (("/no/such/program", "Cannot start"), ("false", "exited with 1")):
            target.hooks = {**target.hooks, "code": command_hook("code", command)}
            with pytest.raises(UsageError, match=words):
                await run(suite.subject(target), selection=Selection(patterns=["code.once"]))


async def test_a_disabled_agent_that_is_listed_and_a_rename_that_changes_the_key_are_caught():
    is_renamed = []

    async def rename():
        is_renamed.append(True)

    async def advertised_agent():
        return next(iter(agents))

    def outbound(frame, memory):
        agents.update(
            each["agent_id"]
            for each in (frame["agents"] if frame["type"] == "runtime.agents" else ())
        )
        if is_renamed and frame.get("path") == routes.IDENTITY:
            return [frame | {"json": frame["json"] | {"publicKeyFingerprint": "0" * 64}}]
        return [frame]

    agents, selection = {"kit.off"}, Selection(patterns=["agents.disabled", "identity.renamed"])
    async with own_runtime(Tamper(outbound=outbound)) as target:
        target.hooks = {
            **target.hooks,
            "rename": lambda: asyncio.sleep(0),
            "disabled-agent": advertised_agent,
        }
        await assert_conforms(suite.subject(target), selection=selection)
        agents.remove("kit.off")
        target.hooks["rename"] = rename
        report = await run(suite.subject(target), selection=selection)
    assert [case.verdict for case in report.cases] == ["fail", "fail"]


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
@pytest.mark.slow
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
@pytest.mark.timeout(600)
def test_our_app_passes_every_case():
    cases = json.loads(moorage("conform", "ripdock", "app", "--json").stdout)["cases"]
    assert [(case["id"], case["failure"]) for case in cases if case["verdict"] != "pass"] == []


async def test_our_runtime_passes_the_case_that_a_real_server_has_no_hook_for():
    async with own_runtime() as target:
        await assert_conforms(
            suite.subject(target), selection=Selection(patterns=["sync.initiated"])
        )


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
    if prompt == PROMPTS["fail"]:
        return Reply(("{}",), 400, "application/json")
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
            "action": command_hook("action", "echo reset"),
            "logs": threaded(lambda: server.errors),
        }
        tls = ssl.create_default_context(cafile=server.endpoints["certificate"])
        report = await run(suite.subject(Target(server.endpoints["ripdock"], tls, hooks, PROMPTS)))
    assert [(case.id, case.failure) for case in report.cases if case.failure or case.warnings] == []
    assert report.counts["skipped"] == 3  # For want of the hooks that Moorage's operator lacks.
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


@pytest.mark.slow
def test_each_variation_has_the_verdict_of_the_upstream_schemas(upstream):
    bodies = {
        m.RuntimeIdentity: "runtime-identity-model",
        m.DeviceIdentity: "device-identity-model",
        m.PairingResult: "pairing-result",
    }
    for shape in (*EVENTS.values(), *bodies):
        validator = makers_validator(bodies.get(shape, "event"))
        tried = variations(shape, "https://127.0.0.1:1")
        assert tried[0].is_valid and not all(each.is_valid for each in tried), shape
        wrong = [each.change for each in tried if validator.is_valid(each.frame) != each.is_valid]
        assert wrong == [], shape

"""`device` and `ripdock`, against a real `serve`."""

import asyncio
import io
import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from moorage.cli.rich_text import RichTextView
from moorage.cli.terminal import Terminal
from moorage.gateways.ripdock.certificate import own_certificate
from moorage.protocols.ripdock import App, Profiles, Vault, pair
from tests.support.command_line import MOORAGE, InTerminal, json_lines, moorage
from tests.support.model_server import ModelServer, bash, say, stall
from tests.support.ripdock import answer
from tests.support.server import Server


class Screen(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.slow
def test_pairing_and_chatting_in_terminals(folder, tmp_path):
    (folder / "old.txt").write_text("precious\n")
    laptop = {"MOORAGE_HOME": str(tmp_path / "laptop")}
    replies = (
        bash("rm old.txt"),
        say("Gone \x1b]0;owned\x07now."),
        stall("Thinking\n"),
        say("Piped."),
        bash("touch .envrc"),
        say("Left."),
    )
    with ModelServer(*replies) as model, Server(folder, environ=model.environ):
        with InTerminal("device", "pair") as operator:
            operator.expect("Waiting")
            assert "▀" in operator.screen
            command = shlex.split(re.search(r"moorage (ripdock pair .*)", operator.screen)[1])
            with InTerminal(*command, "--device-name", "Lap\x1b[2Jtop", environ=laptop) as pairing:
                operator.expect("Lap\\x1b[2Jtop")
                operator.expect("[y/N]")
                operator.type("y\n")
                assert (operator.finish(), pairing.finish()) == (0, 0)
        with InTerminal("ripdock", "chat", environ=laptop) as chat:
            for keys, shown in (
                ("", "> "),
                ("Tidy up\n", "-precious"),
                ("", "/approve"),
                ("/approve\n", "Gone \\x1b]0;owned\\x07now."),
                (":set mode trust\n", "does not offer"),
                ("Think\n", "Thinking"),
                ("\x03", "> "),
                (":title\n", "Tidy up"),
            ):
                chat.type(keys)
                chat.expect(shown)
            chat.type("\x04")
            assert chat.finish() == 0
        piped = moorage(
            "ripdock", "chat", "--continue", "--json", environ=laptop, stdin="\ufeffHi\r\n\n"
        )
        assert "".join(each.get("text", "") for each in json_lines(piped.stdout)) == "Piped."
        statuses = [
            moorage("ripdock", "chat", "--continue", text, environ=laptop).returncode
            for text in ("Go on", "/deny")
        ]
        assert (piped.returncode, *statuses) == (0, 75, 0)
    assert not (folder / "old.txt").exists()


@pytest.mark.slow
def test_the_operators_operations_with_a_certificate_of_ones_own(folder, tmp_path):
    tls = own_certificate(tmp_path / "mine")
    with Server(folder, "--ripdock-cert", tls.certificate, "--ripdock-key", tls.key) as server:
        assert server.endpoints["certificate"] == str(tls.certificate)
        made = server.post("/v1/devices/pairings")
        assert len(made["qr"]) == len(made["qr"][0]) and made["qr"][0].startswith("11111110")
        arguments = (
            "ripdock",
            "pair",
            json.dumps(made["payload"]),
            "--json",
            "--certificate",
            tls.certificate,
        )
        with subprocess.Popen([*MOORAGE, *arguments], stdout=subprocess.PIPE) as pairing:
            id = json.loads(pairing.stdout.readline())["device"]
            assert [each["invitation"] for each in server.get("/v1/devices")] == [
                made["invitation"]
            ]
            assert server.post(f"/v1/devices/{id}/reject")["state"] == "rejected"
            assert pairing.wait(60) == 1
        assert server.post(f"/v1/devices/{id}/approve")["state"] == "trusted"
        assert server.http.patch(f"/v1/devices/{id}", json={"scopes": ["*"]}).status_code == 400
        server.http.patch(f"/v1/devices/{id}", json={"scopes": ["conversation:list"], "grants": []})
        device = json.loads(moorage("device", "scopes", id, "--add", "loosen", "--json").stdout)
        assert (device["scopes"], device["grants"]) == (["conversation:list"], ["loosen"])
        assert server.post(f"/v1/devices/{id}/revoke")["state"] == "revoked"
        assert (
            server.http.delete(f"/v1/devices/{id}").is_success and server.get("/v1/devices") == []
        )


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("device pair", "moorage serve"),
        ("device limits idle=-1", "NAME=NUMBER"),
        ("ripdock chat Look --file /dev/null", "not a JPEG"),
        ("ripdock pair http://localhost:1", "needs TLS"),
    ],
)
def test_mistakes_are_explained(arguments, said):
    result = moorage(*arguments.split())
    assert result.returncode and said in result.stderr and "Traceback" not in result.stderr


def drawn(*pieces):
    view = RichTextView(Terminal(screen := Screen()))
    for piece in pieces:
        view.add(piece)
    view.end()
    return screen.getvalue()


def test_rich_text_is_drawn_and_all_else_stays_text(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    text = (
        "a **b** *i* __u__ `c` https://x.example/a_b\n- item\n1. one\n> quote\n```sh\n *x* \n```\n"
    )
    shown = drawn(text)
    assert all(part in shown for part in ("\x1b[1mb", "\x1b[3mi", "\x1b[4mu", "\x1b[36m *x* "))
    for screen in (shown, drawn(*text)):
        plain = re.sub(r"\x1b\[\d+m", "", screen)
        assert plain == "a b i u c https://x.example/a_b\n• item\n1. one\n│ quote\n *x* \n"
    other = "<script>x</script> | a | b | $x^2$ **open ![i](pic.png) 2 * 3 my__name__here\n"
    assert drawn(other) == other


@pytest.mark.slow
async def test_a_paired_device_follows_a_reattached_folder(folder, tmp_path):
    profiles = Profiles(Vault(tmp_path / "phone"))

    def approve(profile):
        assert moorage("device", "approve", profile.device.device_id).returncode == 0

    replies = bash("touch after"), say("Made it.")
    with ModelServer(*replies) as model, Server(folder, environ=model.environ) as server:
        certificate = Path(server.endpoints["certificate"]).read_text()
        await pair(
            profiles, server.endpoints["ripdock"], certificate=certificate, on_waiting=approve
        )
        async with App(profiles) as app:
            conversation, moved = await app.create(), folder.rename(tmp_path / "moved")
            assert moorage("reattach", folder, "-C", moved).returncode == 0
            while [agent.display_name for agent in app.agents] != ["moved"]:
                await asyncio.sleep(0.05)
            assert "Made it." in await answer(app, conversation, "Go")
    assert (moved / "after").exists()

"""Meets the makers' Hermes plugin: `python -m tests.support.hermes PLUGIN HERMES FOLDER [OPTION]…`.

Hermes calls outside hosts on its own, so this refuses to run outside a network namespace that has
only loopback. It leaves `chat.json` and the suite's `report.json` in FOLDER.
"""

import asyncio
import fcntl
import json
import os
import shlex
import shutil
import socket
import ssl
import struct
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx2

from moorage.conformance.ripdock.frames import PNG
from moorage.gateways.ripdock.certificate import own_certificate
from moorage.protocols.ripdock import App, FileSaved, Profiles, TextAdded, Vault, pair
from tests.support import model_server
from tests.support.command_line import MOORAGE

PLAIN, URL = "http://127.0.0.1:8788", "https://127.0.0.1:8443"
ANSWER = "Hello from the other side."


def isolate():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Use `unshare -rn`."
    with socket.socket() as control:
        fcntl.ioctl(control, 0x8914, struct.pack("16sH22x", b"lo", 0x41))  # SIOCSIFFLAGS: up.


def reply(request, artifact):
    last = (request.body.get("messages") or [{}])[-1]
    said = str(last.get("content")) if last.get("role") == "user" else ""
    if not request.body.get("stream"):
        choice = {"index": 0, "message": {"role": "assistant", "content": "A title"}}
        body = json.dumps({"choices": [choice | {"finish_reason": "stop"}]})
        return model_server.Reply((body,), content_type="application/json")
    if "kit-tool" in said:
        return model_server.call({"command": "true"}, name="terminal")
    if "kit-artifact" in said:
        intent = {"runtime_intent": "ripdock.artifact.deliver", "arguments": {"path": artifact}}
        whole = model_server.delta(content=json.dumps(intent | {"visible_text": "Here it is."}))
        return model_server.Reply((whole, *model_server.say("").chunks))
    return model_server.say(ANSWER)


def start_hermes(plugin, program, home, model):
    shutil.copytree(plugin, home / "plugins/ripdock", ignore=shutil.ignore_patterns(".git"))
    config = {
        "model": {"provider": "custom", "default": "scripted", "base_url": model.base_url}
        | {"api_key": "none", "context_length": 200_000},
        "security": {"allow_lazy_installs": False, "tirith_enabled": False},
        "plugins": {"enabled": ["ripdock"]},
        "platforms": {"ripdock": {"enabled": True}},
    }
    (home / "config.yaml").write_text(json.dumps(config))
    environ = {
        "PATH": f"{Path(program).parent}:{os.defpath}",
        "HOME": str(home),
        "HERMES_HOME": str(home),
        "GATEWAY_ALLOW_ALL_USERS": "true",
        "RIPDOCK_EMBEDDED_HOST": "127.0.0.1",
        "RIPDOCK_DIRECT_RUNTIME_URL": URL,
        "RIPDOCK_PAIRING_REQUEST_RATE_LIMIT": "1000",
        "RIPDOCK_PAIRING_STATUS_RATE_LIMIT": "1000",
    }
    # The plugin starts Hermes to list its profiles for nearly every event, and blocks meanwhile.
    # This gives it the same list at once, and passes every other command on.
    profiles = subprocess.check_output([program, "profile", "list"], env=environ, cwd=home)
    (home / "profiles").write_bytes(profiles)
    (wrapper := home / "wrapper").write_text(
        '#!/bin/sh\n[ "$*" = "profile list" ] && exec cat "$HOME/profiles"\n'
        f'exec {shlex.quote(program)} "$@"\n'
    )
    wrapper.chmod(0o755)
    environ["RIPDOCK_HERMES_BIN"] = str(wrapper)
    with (home / "output.log").open("w") as log:
        command = [program, "gateway", "run"]
        return subprocess.Popen(command, env=environ, cwd=home, stdout=log, stderr=log)


async def forward(reader, writer):
    async def copy(source, sink):
        with suppress(OSError):
            while data := await source.read(1 << 16):
                sink.write(data)
                await sink.drain()
        sink.close()

    upstream, downstream = await asyncio.open_connection("127.0.0.1", 8788)
    await asyncio.gather(copy(reader, downstream), copy(upstream, writer))


async def fetch_artifact(app):
    """Now and then the plugin ends the answer and never offers the file."""
    for _ in range(5):
        with app.updates() as updates, suppress(TimeoutError):
            await app.send(await app.create(), "kit-artifact")
            async with asyncio.timeout(20):
                async for update in updates:
                    if isinstance(update, FileSaved):
                        return update.path.read_text()
    return None


async def chat(folder, certificate):
    def approve(profile):
        route = f"{PLAIN}/ripdock/admin/devices/{profile.device.device_id}/approve"
        httpx2.post(route, trust_env=False, timeout=60).raise_for_status()

    profiles = Profiles(Vault(folder, use_keyring=False))
    await pair(profiles, URL, certificate=certificate.read_text(), on_waiting=approve)
    (picture := folder / "picture.png").write_bytes(PNG)
    answers = []
    async with App(profiles, downloads=folder / "downloads") as app:
        artifact = await fetch_artifact(app)
        conversation = await app.create()
        for text, file in (("Hello", None), ("Look", picture)):
            updates = [update async for update in app.ask(conversation, text, file)]
            answers.append("".join(each.text for each in updates if isinstance(each, TextAdded)))
    async with App(profiles) as app:
        listed = [each.conversation_id for each in await app.conversations()]
        history = await app.sync(conversation)
    return {
        "answers": answers,
        "is_listed": conversation in listed,
        "history": history,
        "artifact": artifact,
    }


def suite_command(folder, certificate, options):
    post = "import sys, urllib.request as u; print(u.urlopen(sys.argv[1], b'').read().decode())"
    admin = f'{sys.executable} -c "{post}" {PLAIN}/ripdock/admin'
    hooks = {name: f"{admin}/devices/{{device}}/{name}" for name in ("approve", "reject", "revoke")}
    payload = "import json, sys; print(json.dumps(json.load(sys.stdin)['pairingPayload']))"
    (folder / "code.sh").write_text(f'{admin}/pairing-payloads | {sys.executable} -c "{payload}"')
    hooks["code"] = f"sh {folder}/code.sh"
    hooks["logs"] = f"find {folder}/hermes -name *.log -exec cat {{}} +"
    return [
        *(*MOORAGE, "conform", "ripdock", "runtime", URL, "--certificate", str(certificate)),
        *(f"--hook={name}={command}" for name, command in hooks.items()),
        *("--prompt=tool=kit-tool", "--prompt=artifact=kit-artifact"),
        *("--jobs=1", "--case-timeout=90", f"--report={folder}/report.json", *options),
    ]


async def meet(folder, hermes, options):
    tls = own_certificate(folder / "tls")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tls.certificate, tls.key)
    forwarder = await asyncio.start_server(forward, "127.0.0.1", 8443, ssl=context)
    while hermes.poll() is None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", 8788)):
            break
        await asyncio.sleep(0.2)
    (folder / "chat.json").write_text(json.dumps(await chat(folder, tls.certificate)))
    await asyncio.to_thread(subprocess.run, suite_command(folder, tls.certificate, options))
    forwarder.close()


def main(plugin, program, place, *options):
    isolate()
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    folder = Path(place)
    (home := folder / "hermes").mkdir(parents=True)
    (artifact := home / "report.txt").write_text("A small report\n")
    replies = [lambda request: reply(request, str(artifact))] * 10_000
    with model_server.ModelServer(*replies) as model:
        hermes = start_hermes(plugin, program, home, model)
        try:
            asyncio.run(meet(folder, hermes, options))
        finally:
            hermes.kill()
            hermes.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Cases on what a Runtime advertises, and on changing settings."""

from typing import Any

from moorage.conformance import Cases, Probe
from moorage.conformance.ripdock.frames import Json, at, event, without
from moorage.conformance.ripdock.runtime.bench import INVALID, Bench
from moorage.conformance.ripdock.runtime.peer import Peer
from moorage.protocols.ripdock import messages as m

cases = Cases[Bench]("12 Capabilities")


def capabilities() -> Json:
    def all_of(shape: type[m.Model]) -> Json:
        return dict.fromkeys(shape.__struct_fields__, True)

    drawn = {"content_rendering": all_of(m.ContentRendering), "rich_text_v1": all_of(m.RichText)}
    types = ["text/plain", "text/markdown", m.ACTIVITY, "application/vnd.ripdock.artifact+json"]
    payload = {"content_types": types, "features": all_of(m.Features), "client_capabilities": drawn}
    return event("app.capabilities", payload=payload)


async def greeted(bench: Bench) -> Peer:
    peer = await bench.chatting()
    await peer.send(capabilities())
    await peer.settle()
    return peer


@cases.add(
    "greeting.well-formed",
    "The greeting passes its schemas, and has each catalog that the capabilities promise.",
    covers="R3 R89 R103 R104 R105 R106 R108 R115",
    hooks="approve",
)
async def greeting(bench: Bench, probe: Probe) -> None:
    peer = await greeted(bench)
    bench.check_frames()
    probe.equal(peer.all("app.capabilities"), [], "what was echoed")
    claims = probe.present(at(peer.all("runtime.capabilities"), 0), "runtime.capabilities")
    for name in ("agents", "settings", "slash_commands"):
        if claims[name] and not peer.all(f"runtime.{name}"):
            async with probe.waiting_for(f"runtime.{name}", 10):
                await peer.expect(f"runtime.{name}")


def _add_settings(owner: str, accepts: str, refuses: str) -> None:
    type = f"{owner}.settings.update"

    def update(peer: Peer, **members: Any) -> Json:
        frame = peer.routed(type, **members)
        return without(frame, "agent_id") if owner == "runtime" else frame

    def offered(peer: Peer) -> list[Any]:
        agent = at(peer.all("runtime.agents"), -1, "agents", 0)
        catalog = at(peer.all("runtime.settings"), -1) if owner == "runtime" else agent
        return settings if isinstance(settings := at(catalog, "settings"), list) else []

    @cases.add(
        f"settings.{owner}.advertised",
        "An advertised setting can be set.",
        covers=accepts,
        hooks="approve",
    )
    async def advertised(bench: Bench, probe: Probe) -> None:
        peer = await greeted(bench)
        # Only to its default, so that the Runtime stays as it was.
        for setting in offered(peer):
            if at(setting, "default") is not None and at(setting, "type") != "action":
                await peer.send(
                    update(peer, settings={str(at(setting, "key")): setting["default"]})
                )
                await peer.settle()

    @cases.add(
        f"settings.{owner}.unadvertised", "Other keys are refused.", covers=refuses, hooks="approve"
    )
    async def unadvertised(bench: Bench, probe: Probe) -> None:
        peer = await bench.chatting()
        await peer.refuses(update(peer, settings={"kit.unknown": True}), INVALID)
        await peer.refuses(update(peer, actions=["kit.unknown"]), INVALID)

    # Optional because the spec has a Runtime refuse keys, and says nothing of their values.
    @cases.add(
        f"settings.{owner}.wrong-type",
        "A value that does not fit its setting is refused, and so is a setting used as an action.",
        level="optional",
        covers=refuses,
        hooks="approve",
    )
    async def wrong_type(bench: Bench, probe: Probe) -> None:
        peer = await greeted(bench)
        for setting in offered(peer):
            key, kind = str(at(setting, "key")), at(setting, "type")
            for value in (
                7 if kind == "string" else "kit-unknown",
                1 if kind == "boolean" else True,
            ):
                await peer.refuses(update(peer, settings={key: value}), INVALID)
            if kind != "action":
                await peer.refuses(update(peer, actions=[key]), INVALID)

    @cases.add(
        f"settings.{owner}.malformed",
        "A malformed update is refused.",
        covers="R111",
        hooks="approve",
    )
    async def malformed(bench: Bench, probe: Probe) -> None:
        peer = await bench.chatting()
        flaws: list[Json] = [{}, {"settings": {}}, {"settings": []}, {"settings": {"a b": 1}}]
        for members in (*flaws, {"actions": []}, {"actions": [1]}):
            await peer.refuses(update(peer, **members), INVALID)
        await peer.refuses(without(update(peer, actions=["a"]), "runtime_id"), INVALID)


_add_settings("runtime", "R109", "R110")
_add_settings("agent", "R112", "R113")


@cases.add(
    "settings.action",
    "An advertised action can be run, and not named twice.",
    covers="R109 R111",
    hooks="approve action",
)
async def action(bench: Bench, probe: Probe) -> None:
    peer, key = await greeted(bench), (await bench.hook("action")).strip()
    update = without(peer.routed("runtime.settings.update", actions=[key]), "agent_id")
    await peer.refuses(update | {"actions": [key, key]}, INVALID)
    await peer.send(update)
    await peer.settle()
    bench.check_frames()


@cases.add(
    "settings.unknown-agent", "An unknown agent is unavailable.", covers="R114", hooks="approve"
)
async def unknown_agent(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    frame = peer.routed("agent.settings.update", agent_id="kit.nobody", settings={"k": True})
    await peer.refuses(frame, "agent.unavailable")


@cases.add(
    "commands.help", "A slash command is an ordinary message.", covers="R116", hooks="approve"
)
async def slash_command(bench: Bench, probe: Probe) -> None:
    peer = await greeted(bench)
    commands = at(peer.all("runtime.slash_commands"), -1, "commands")
    if not isinstance(commands, list) or all(at(c, "name") != "help" for c in commands):
        probe.warn("/help, the one command that is safe to try", "none such")
        return
    message = bench.message(peer, await bench.conversation(peer)) | {"content": "/help"}
    await peer.ask(message, "message.completed")

"""Endpoints that a client must not use."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from moorage.conformance import Cases, Probe
from moorage.conformance.refine.client.subject import ClientUnderTest
from moorage.conformance.refine.samples import payload
from moorage.conformance.refine.wire import Endpoint, publish_for

cases = Cases[ClientUnderTest]("3 Discovery")

CHOWN = "root"

Spoil = Callable[[Endpoint], object]

_PARTS = ("folder", "descriptor", "lock", "socket")
_NOBODY = 65534


def _rewritten(**changes: Any) -> Spoil:
    def spoil(endpoint: Endpoint) -> None:
        content = {key: value for key, value in endpoint.content(**changes).items() if value != ...}
        endpoint.descriptor.write_bytes(payload(content))

    return spoil


def _link(path: Path) -> None:
    path.symlink_to(path.rename(path.with_name("real")))


def _lock_as_folder(endpoint: Endpoint) -> None:
    endpoint.lock.unlink()
    endpoint.lock.mkdir(0o600)


_SPOILED: dict[str, Spoil] = {
    "folder-mode": lambda e: e.descriptor.parent.chmod(0o755),
    "descriptor-mode": lambda e: e.descriptor.chmod(0o644),
    "descriptor-read-only": lambda e: e.descriptor.chmod(0o400),
    "descriptor-link": lambda e: _link(e.descriptor),
    "folder-group-mode": lambda e: e.descriptor.parent.chmod(0o710),
    "descriptor-executable": lambda e: e.descriptor.chmod(0o700),
    "lock-link": lambda e: _link(e.lock),
    "lock-missing": lambda e: e.lock.unlink(),
    "lock-mode": lambda e: e.lock.chmod(0o660),
    "lock-type": _lock_as_folder,
    "socket-mode": lambda e: e.socket.chmod(0o666),
    "socket-folder-mode": lambda e: e.socket.parent.chmod(0o755),
    "other-schema": _rewritten(version=2),
    "other-protocol": _rewritten(protocolMinor=1),
    "minor-missing": _rewritten(protocolMinor=...),
    "short-token": _rewritten(launchToken="ABCD"),
    "lower-case-token": _rewritten(launchToken="a" * 64),
    "long-token": _rewritten(launchToken="A" * 65),
    "other-major": _rewritten(protocolMajor=2),
    "empty-epoch": _rewritten(serverEpoch=""),
    "pid-missing": _rewritten(pid=...),
    "fraction": lambda e: e.descriptor.write_bytes(payload(e.content(later=1.5))),
    "zero-pid": _rewritten(pid=0),
    "null-member": _rewritten(later=None),
    "duplicate-member": lambda e: e.descriptor.write_bytes(
        payload(e.content())[:-1] + b',"pid":1}'
    ),
}
_FOREIGN: dict[str, Spoil] = {
    "folder-owner": lambda e: os.chown(e.descriptor.parent, _NOBODY, -1),
    "descriptor-owner": lambda e: os.chown(e.descriptor, _NOBODY, -1),
    "lock-owner": lambda e: os.chown(e.lock, _NOBODY, -1),
}


def _case(name: str, spoil: Spoil, hooks: list[str]) -> None:
    rule = f"It does not connect to an endpoint with this flaw: {name.replace('-', ' ')}."

    @cases.add(
        f"discovery.{name}", rule, covers="F10" if name.startswith(_PARTS) else "F11", hooks=hooks
    )
    async def stays_away(client: ClientUnderTest, probe: Probe) -> None:
        play, endpoint = client.play(probe, "base-handshake"), await publish_for(probe)
        spoil(endpoint)
        await play.must_fail("the adapter to fail on this endpoint", endpoint)
        await asyncio.sleep(0)
        has_connected = play.connection >= 0 or not endpoint.arrivals.empty()
        probe.expect(not has_connected, "no connection", "a connection")


for _name, _spoil in (_SPOILED | _FOREIGN).items():
    _case(_name, _spoil, [CHOWN] if _name in _FOREIGN else [])


@cases.add("discovery.tolerant", "Unknown members and any PID are accepted.", covers="F12 F21")
async def is_tolerant(client: ClientUnderTest, probe: Probe) -> None:
    for pid in (1, 2**31 - 1):
        endpoint = await publish_for(probe)
        _rewritten(pid=pid, later={"a": [0]})(endpoint)
        await client.play(probe, "base-handshake").run(endpoint)

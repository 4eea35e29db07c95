"""Each limit at its edge, and just past it. The suite has those that the spec sets."""

import json
import ssl

import httpx2
import pytest
from websockets.exceptions import ConnectionClosed

from moorage.conformance.ripdock.frames import Party
from moorage.gateways.ripdock import uploads
from moorage.gateways.ripdock.trust import registry
from moorage.protocols.ripdock import RipDockError, routes
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.app.transport import Transport


@pytest.fixture
async def ask_to_pair(harbour):
    tls = ssl.create_default_context(cafile=harbour.service.certificate)
    async with httpx2.AsyncClient(verify=tls, trust_env=False) as client:

        async def ask(name="Phone", size=0):
            body = json.dumps(Party().as_device | {"deviceName": name}).ljust(size)
            reply = (await client.post(harbour.service.url + routes.REQUEST, content=body)).json()
            return reply.get("trustState") or reply["code"]

        yield ask


async def test_what_a_stranger_may_send_and_leave_behind(harbour, ask_to_pair, monkeypatch):
    monkeypatch.setattr(registry, "_MOST_UNTRUSTED", 2)
    assert await ask_to_pair("n" * 201) == "protocol.invalid_payload"
    assert await ask_to_pair(size=16_385) == "message.too_large"
    assert await ask_to_pair("n" * 200) == await ask_to_pair(size=16_384) == "pendingApproval"
    assert await ask_to_pair() == "pairing.rate_limited"
    assert len(await harbour.operator.devices()) == 2


async def test_only_so_many_uploads_wait(harbour, monkeypatch):
    monkeypatch.setattr(uploads, "_MOST_WAITING", 1)
    app = await harbour.app()
    request = m.TransferRequest(await app.create(), m.UploadWish("image/png", m.MAX_FILE_BYTES))
    await app._request(request, m.TransferReady)
    with pytest.raises(RipDockError) as refusal:
        await app._request(request, m.TransferReady)
    assert refusal.value.reason == "runtime.rate_limited"


async def test_a_frame_far_too_large_is_not_read(harbour):
    transport = Transport(harbour.service.url, harbour.service.certificate.read_text())
    socket = await transport.socket(routes.socket_url(transport.url, routes.APP))
    await socket.recv()
    # Only the head of a masked text frame.
    socket.transport.write(b"\x81\xff" + (4 * m.MAX_MESSAGE_BYTES + 1).to_bytes(8) + bytes(4))
    with pytest.raises(ConnectionClosed):
        await socket.recv()
    assert socket.close_code == 1009

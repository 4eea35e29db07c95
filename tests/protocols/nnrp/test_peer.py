"""Against nnrp-py, the makers' SDK, in another process."""

import asyncio
import json
import sys

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization

from moorage.protocols import nnrp
from moorage.protocols.nnrp.wire import DropReason
from tests.support.nnrp import (
    ROOT,
    SCHEMES,
    client_route,
    free_url,
    identity,
    obey,
    server_process,
    server_route,
    text,
)

pytestmark = pytest.mark.slow
PEER = (sys.executable, "-m", "tests.support.nnrp_peer")


@pytest.fixture(params=SCHEMES)
def url(request):
    with free_url(request.param) as url:
        yield url + "?alpn=none" * (request.param == "quic")


@pytest.fixture
def der_files(url, tmp_path):
    if not nnrp.Address.parse(url).is_encrypted:
        return []
    der, files = serialization.Encoding.DER, [tmp_path / "certificate", tmp_path / "key"]
    key = serialization.load_pem_private_key(identity().key, None)
    form = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    files[0].write_bytes(x509.load_pem_x509_certificate(identity().certificate).public_bytes(der))
    files[1].write_bytes(key.private_bytes(der, *form))
    return files


async def test_our_client_against_their_server(url, der_files):
    with server_process(*PEER, "serve", url, *der_files) as peer:
        port = nnrp.Address.parse(peer["listening"][0]).port
        route = client_route(url.replace(":0", f":{port}"))
        async with await nnrp.connect(route, limits=nnrp.Limits(stall_timeout=2)) as client:
            session = await client.open_session()
            assert (await session.call(text(b"hello"), timeout=30)).frames()[0].data == b"hello"
            assert (await session.call(b"bare")).body == b"bare"
            streaming = await session.submit(text(b"stream 3"))
            assert [int(packet.body) async for packet in streaming] == [0, 1, 2]

            waiting = await session.submit(text(b"wait"))
            await anext(waiting)
            if url.startswith("tcp"):  # Its silence is no stall, since it answers our probes.
                await asyncio.sleep(4)
            waiting.cancel()
            with pytest.raises(nnrp.DroppedError) as dropped:
                await waiting.result()
            assert dropped.value.reason == DropReason.PEER_CANCELLED
            await session.aclose()
            with pytest.raises(nnrp.ConnectionClosedError, match="Session 1 is closed"):
                await session.call(b"late")


async def test_their_server_answers_probes_and_then_a_hello():
    with free_url("unix") as url, server_process(*PEER, "serve", url):
        async with await nnrp.connect(url, "tcp://127.0.0.1:0") as client:
            assert client.candidates[0].probe.success_count == 3
            assert (await (await client.open_session()).call(b"x")).body == b"x"


async def test_their_client_against_our_server(url, der_files):
    async with await nnrp.serve(obey, server_route(url)) as server:
        command = (*PEER, "check", server.urls[0], *der_files[:1])
        peer = await asyncio.create_subprocess_exec(*command, stdout=-1, cwd=ROOT)
        try:
            output, _ = await asyncio.wait_for(peer.communicate(), 40)
        finally:
            if peer.returncode is None:
                peer.kill()
    assert peer.returncode == 0
    assert json.loads(output) == {"echo": "hello", "partials": [0, 1, 2], "drop": 3}


def test_their_tensors_and_ours_are_the_same_bytes():
    from nnrp import core
    from nnrp.client import transport

    sections = [(1, b"abcde"), (4, b"12345678xyz")]
    theirs = transport.SubmitRequest.tensor(
        transport.TensorSubmitInput(
            transport.SubmitIdentity(1, 1),
            transport.SubmitPolicy(),
            0,
            0,
            0,
            0,
            tile_ids=(0,),
            sections=tuple(
                core.TensorSectionData(role, 0, core.TensorDType.UINT8, (data,))
                for role, data in sections
            ),
            tile_index_mode=core.TileIndexMode.DENSE_RANGE,
        )
    )
    ours = nnrp.Payload.of_tensors(*(nnrp.Tensor.of(data, role=role) for role, data in sections))
    assert ours.body == theirs.body

"""Limits at their edge, and just past it."""

import asyncio

import pytest

from moorage.protocols import nnrp
from moorage.protocols.nnrp import Limits, raw, wire
from moorage.protocols.nnrp.state import decode_tokens
from moorage.protocols.nnrp.wire import ErrorCode, MessageType, Packet
from moorage.protocols.nnrp.wire.packet import HEADER_BYTES
from tests.support.nnrp import client_route, serving, session_with

SUBMIT_BYTES = HEADER_BYTES + wire.FrameSubmit.size


def probe_of(size):
    padding = size - HEADER_BYTES - wire.TransportProbe.size
    return Packet(MessageType.TRANSPORT_PROBE, wire.TransportProbe(1, padding), bytes(padding))


@pytest.mark.parametrize("scheme", ["tcp", "ws"])
async def test_a_stranger_may_send_one_mebibyte(scheme):
    async with (
        serving(scheme=scheme) as server,
        await raw.open_channel(client_route(server.urls[0])) as channel,
    ):
        await channel.send(probe_of(2**20))
        assert (await channel.receive()).type is MessageType.TRANSPORT_PROBE_ACK
        await channel.send(probe_of(2**20 + 1))
        assert (await channel.receive()).meta.error_code == ErrorCode.LIMIT_EXCEEDED


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["tcp", "ws"])
async def test_the_largest_packet_goes_there_and_back(scheme):
    async with session_with(scheme=scheme) as session:
        most = Limits().packet_bytes - SUBMIT_BYTES
        with pytest.raises(nnrp.TooLargeError):
            await session.call(bytes(most + 1))
        assert len((await session.call(bytes(most))).body) == most


@pytest.mark.parametrize("scheme", ["tcp", "ws"])
async def test_the_announced_limit_is_the_largest_body_that_is_taken(scheme):
    async with (
        serving(scheme=scheme, limits=Limits(packet_bytes=2000)) as server,
        await nnrp.connect(client_route(server.urls[0])) as client,
    ):
        session, most = await client.open_session(), 2000 - SUBMIT_BYTES
        assert client.terms.max_body_bytes == most
        assert len((await session.call(bytes(most))).body) == most
        with pytest.raises(nnrp.TooLargeError, match=f"limit of {most:,}"):
            await session.call(bytes(most + 1))


@pytest.mark.parametrize("limits", [Limits(operations=2), Limits(operation_bytes=8)])
async def test_work_past_the_servers_room_is_dropped_and_may_be_tried_again(limits):
    async with session_with(lambda _: asyncio.Event().wait(), limits=limits) as session:
        *held, last = [await session.submit(body) for body in (b"four", b"four", b"1")]
        with pytest.raises(nnrp.DroppedError) as dropped:
            await last.result()
        assert dropped.value.retryable
        assert [each.state for each in held] == [wire.OperationState.ACCEPTED] * 2


def test_a_count_of_capabilities_costs_no_more_than_their_bytes():
    with pytest.raises(nnrp.MalformedError):
        decode_tokens(b"", 2**40)

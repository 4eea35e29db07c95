from moorage.protocols.nnrp.raw import listen_for_channels, open_channel
from moorage.protocols.nnrp.wire import MessageType, Packet
from tests.support.nnrp import client_route, server_route


async def test_what_a_peer_sent_before_it_went_is_still_read():
    async with await listen_for_channels(server_route("quic://127.0.0.1:0")) as listener:
        client = await open_channel(client_route(listener.urls[0]))
        await client.send(Packet(MessageType.PING))
        server = await listener.accept()
        await server.receive()
        await server.send(Packet(MessageType.PONG))
        # Linux gives the refusal of a later datagram first.
        client._carrier._endpoint.error_received(ConnectionRefusedError())
        assert (await client.receive()).type is MessageType.PONG

import socket

import pytest

from moorage.core.errors import UsageError
from moorage.protocols import nnrp
from moorage.protocols.nnrp import Address, Policy, Probe, Provider, Route
from moorage.protocols.nnrp.routes import assess, rank
from moorage.protocols.nnrp.wire import Transport
from tests.support.nnrp import client_route, free_url, identity, obey, server_route, serving


@pytest.mark.parametrize(
    "url", ["tcp://[::1]:5", "unix:///a b", "wss://h:1/p?q", "quic://h:1?alpn=none"]
)
def test_an_address_reads_back(url):
    assert str(Address.parse(f" {url} ")) == url


@pytest.mark.parametrize(
    "url",
    [
        "",
        "h:1",
        "http://h:1",
        "tcp://h",
        "tcp://h:99999",
        "tcp://:1",
        "unix://",
        "tcp://h:1?alpn=none",
        "tcp://a..b:1",
    ],
)
def test_a_bad_address_is_a_usage_error(url):
    with pytest.raises(UsageError):
        Address.parse(url)


@pytest.mark.parametrize(
    ("route", "options", "reason"),
    [
        (Route(transport=Transport.IPC), {"policy": Policy.FORCE_TCP}, "policy-disallowed"),
        (Route("ws://h", provider=Provider("p", is_installed=False)), {}, "local-unavailable"),
        (Route("ws://h"), {"peer_transports": ()}, "peer-unsupported"),
        (Route("ws://h"), {"frame_bytes": 2**30}, "limit-exceeded"),
        (Route(transport=Transport.IPC), {}, "route-unresolved"),
        (Route("unix:///s"), {}, "security-unsatisfied"),
        (Route(transport=Transport.TCP), {}, "security-unsatisfied"),
        (Route(transport=Transport.TCP, tls=nnrp.ClientTls()), {}, None),
    ],
)
def test_the_first_reason_to_reject_a_route_counts(route, options, reason):
    assert assess(["nnrps://h:1", route], **options)[0].rejection == reason


def test_measurements_come_before_preference():
    candidates = assess(["tcp://h:1", "ws://h", "unix:///s", "quic://h:1"])
    same = Probe(3, 3, 100, 10)

    def order(policy, **probes):
        ranked = rank(
            candidates, {Transport[name]: probe for name, probe in probes.items()}, policy
        )
        return [each.rejection or each.transport.name for each in ranked]

    tied = {"TCP": same, "IPC": same, "QUIC": "refused"}
    assert order(Policy.AUTO, **tied) == ["IPC", "TCP", "probe-failed", "probe-missing"]
    assert order(Policy.PREFER_TCP, **tied)[0] == "TCP"
    assert order(Policy.PREFER_TCP, **tied, WEBSOCKET=Probe(3, 3, 101, 99))[0] == "WEBSOCKET"


async def test_a_client_probes_and_falls_back_unless_forced(tmp_path):
    async with await nnrp.serve(obey, "tcp://127.0.0.1:0", "ws://127.0.0.1:0") as server:
        routes = (*server.urls, f"unix://{tmp_path}/no")
        async with await nnrp.connect(*routes) as client:
            assert [each.rank for each in client.candidates] == [0, 1, None]
            assert client.transport is client.candidates[0].transport
            assert client.candidates[2].rejection == "probe-failed"
            assert (await (await client.open_session()).call(b"x")).body == b"x"
        with pytest.raises(nnrp.ConnectionClosedError, match="Cannot connect to unix"):
            await nnrp.connect(*routes, policy="force-ipc")
        with pytest.raises(nnrp.NoRouteError, match="security-unsatisfied"):
            await nnrp.connect("nnrps://app.test", *routes)


@pytest.mark.parametrize("scheme", ["tcp", "unix", "ws", "quic"])
async def test_listeners_are_bound_all_or_none(scheme):
    with free_url("unix") as first:
        async with serving(obey, scheme) as holder:
            with pytest.raises(nnrp.ListenError, match="already in use"):
                await nnrp.serve(obey, first, server_route(holder.urls[0]))
            with pytest.raises(nnrp.ConnectionClosedError):
                await nnrp.connect(first)
            await (await nnrp.connect(client_route(holder.urls[0]))).aclose()


async def test_a_lost_listener_closes_the_rest_and_a_dead_socket_is_replaced():
    with free_url("unix") as url:
        with socket.socket(socket.AF_UNIX) as dead:
            dead.bind(Address.parse(url).path)
        server = await nnrp.serve(obey, "tcp://127.0.0.1:0", url)
        server.listeners[0].close()
        with pytest.raises(nnrp.ListenError, match="tcp://"):
            await server.wait_closed()
        with pytest.raises(nnrp.ConnectionClosedError):
            await nnrp.connect(url)


@pytest.mark.parametrize(("scheme", "token"), [("tcp", "secret"), ("tls", None)])
async def test_serving_other_machines_needs_tls_and_a_token(scheme, token, monkeypatch):
    monkeypatch.delattr("moorage.protocols.nnrp.server.serving.bind_all")
    with pytest.raises(UsageError, match="needs TLS and a token"):
        await nnrp.serve(obey, server_route(f"{scheme}://0.0.0.0:0"), token=token)


@pytest.mark.parametrize("scheme", ["tls", "wss", "quic"])
async def test_an_untrusted_or_misnamed_server_is_refused(scheme):
    other = nnrp.ServerTls.self_signed("127.0.0.1").certificate
    async with serving(obey, scheme) as server:
        for tls in (
            None,
            nnrp.ClientTls(other),
            nnrp.ClientTls(identity().certificate, "other.test"),
        ):
            with pytest.raises(nnrp.ConnectionClosedError, match=r"(?i)certificate|hostname"):
                await nnrp.connect(Route(server.urls[0], tls))


async def test_quic_names_a_disagreement_on_alpn():
    async with serving(obey, "quic") as server:
        with pytest.raises(nnrp.ConnectionClosedError, match="alpn=none"):
            await nnrp.connect(client_route(server.urls[0] + "?alpn=none"))

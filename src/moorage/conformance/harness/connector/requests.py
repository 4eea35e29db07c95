"""Declarations, credentials, and the requests that are made of them."""

import base64
import json
import time
from typing import Any
from urllib.parse import parse_qs, quote, unquote

from moorage.conformance import Cases, Probe
from moorage.conformance.harness.connector.bench import BEARER, SECRET, Bench
from moorage.conformance.harness.connector.service import Answer, Service, mcp_route, never
from moorage.conformance.packages.layout import read_vectors
from moorage.conformance.packages.locate import contract_root
from moorage.core.errors import MoorageError

cases = Cases[Bench](section="connector-schema.md 1")
_REQUESTS, _SECRETS, _OUTBOUND = (f"connector-schema.md {part}" for part in (2, 3, 4))


@cases.add("connector.declare.vectors", "Vectors are taken or refused as stated.", covers="CS-1")
async def vectors(bench: Bench, probe: Probe) -> None:
    for vector in read_vectors(contract_root("harness", "1"))["vectors/connectors.json"].vectors:
        probe.note(vector.id)
        assert isinstance(vector.value, dict)
        if vector.invalid is None:
            await bench.harness.add(vector.value, allow_private=True)
            continue
        with probe.raises(MoorageError, f"{vector.id} to be refused"):
            await bench.harness.add(vector.value, allow_private=True)


@cases.add("connector.declare.rules", "A tool that cannot be sound is refused.", covers="CS-2")
async def rules(bench: Bench, probe: Probe) -> None:
    faulty: list[dict[str, Any]] = [
        {"path": "/{id}"},
        {"path": "/", "params": {"id": {"in": "path"}}},
        {"path": "/a/../b"},
        {"path": "/", "params": {"a": {"in": "body"}}},
        {"path": "/", "params": {"a": {"type": "object"}}},
        {"path": "/", "method": "PUT", "params": {"a": {"in": "body"}, "b": {"in": "form"}}},
        {"path": "/", "params": {"Host": {"in": "header"}}},
        {"path": "/", "headers": {"Authorization": "Bearer x"}},
    ]
    for tool in faulty:
        with probe.raises(MoorageError, f"the tool {tool} to be refused"):
            await bench.add(tools={"t": tool})


@cases.add("connector.declare.verify", "`verify` fails unless its call succeeds.", covers="CS-3")
async def verify(bench: Bench, probe: Probe) -> None:
    await bench.connect(verify={"path": "/me"})
    bench.service.in_turn("/me", Answer(), Answer(status=401))
    await bench.harness.verify("svc")
    with probe.raises(MoorageError, "a 401 to fail it"):
        await bench.harness.verify("svc")


@cases.add("connector.mcp", "An MCP tool writes, and outlives a failure.", covers="CS-4 CS-5")
async def mcp(bench: Bench, probe: Probe) -> None:
    answers = iter([False])
    bench.service.routes["/mcp"] = mcp_route(lambda: next(answers, True))
    await bench.connect(base_url=None, tools=None, mcp_url=f"{bench.service.url}/mcp")
    await bench.run("connector svc look", 77, await bench.harness.new_session("read-only"))
    await bench.run("connector svc look", 69)
    result = await bench.run("connector svc look")
    probe.equal(probe.decode(result.stdout, dict[str, Any], "JSON"), {"seen": True}, "the reply")


@cases.add("connector.request.places", "Each place is encoded.", covers="CS-6", section=_REQUESTS)
async def places(bench: Bench, probe: Probe) -> None:
    shared = {"p": {}, "q": {"in": "query", "type": "array"}, "h": {"in": "header", "name": "X-H"}}
    body = {"n": {"type": "integer"}, "t": {"default": "é"}}
    tools = {
        "json": {"method": "PUT", "path": "/a/{p}", "params": shared | body},
        "form": {"method": "POST", "path": "/f", "params": {"t": {"in": "form"}}},
    }
    await bench.connect(tools=tools)
    await bench.run(
        "connector svc json --p 'x/y?z#é' --q 'a&b=c' --q 'd e+' --h 'v w' --n 7 &&"
        "connector svc form --t 'a&b=+ é'"
    )
    bench.expect_requests(2)
    first, second = bench.service.seen
    target = "/a/x%2Fy%3Fz%23%C3%A9?q=a%26b%3Dc&q=d%20e%2B"
    probe.equal((first.method, first.target), ("PUT", target), "the request line")
    probe.equal(first.headers.get("x-h"), "v w", "the header")
    probe.equal(probe.decode(first.body, dict[str, Any], "JSON"), {"n": 7, "t": "é"}, "the body")
    probe.equal(second.body, b"t=a%26b%3D%2B%20%C3%A9", "the form")


@cases.add(
    "connector.request.types", "Bad arguments send nothing.", covers="CS-7", section=_REQUESTS
)
async def types(bench: Bench, probe: Probe) -> None:
    params = {"n": {"type": "integer", "required": True}, "e": {"enum": ["a"]}}
    await bench.connect(tools={"get": {"path": "/", "params": params}})
    for flags in ("", "--n x", "--n 1 --e b", "--n 1 --other 1"):
        await bench.run(f"connector svc get {flags}", 2)
    bench.expect_requests(0)


@cases.add(
    "connector.request.shape", "No value reshapes a request.", covers="CS-8", section=_REQUESTS
)
async def shape(bench: Bench, probe: Probe) -> None:
    params = {"id": {}, "h": {"in": "header"}}
    await bench.connect(tools={"get": {"path": "/items/{id}/x", "params": params}})
    for flags in ("..", ".", "''", "a/../b", "%2e%2e", r"1 --h $'a\r\nX: b'"):
        await bench.run(f"connector svc get --id {flags}", 2)
    bench.expect_requests(0)


@cases.add(
    "connector.auth.fixed", "A secret goes where auth says.", covers="CS-9", section=_SECRETS
)
async def fixed_auth(bench: Bench, probe: Probe) -> None:
    await bench.connect()
    key = BEARER | {"type": "api_key", "name": "k"}
    basic = BEARER | {"type": "basic", "username": "u"}
    for auth in (BEARER, basic, key, key | {"in": "query"}, {"type": "none"}):
        await bench.add(auth=auth)
        await bench.run("connector svc get")
    pair = base64.b64encode(f"u:{SECRET}".encode()).decode()
    expected = [
        (f"Bearer {SECRET}", None, ""),
        (f"Basic {pair}", None, ""),
        (None, SECRET, ""),
        (None, None, f"k={SECRET}"),
        (None, None, ""),
    ]
    seen = [
        (x.headers.get("authorization"), x.headers.get("k"), unquote(x.target.partition("?")[2]))
        for x in bench.service.seen
    ]
    probe.equal(seen, expected, "the credentials")


@cases.add("connector.auth.oauth", "Tokens are got and renewed.", covers="CS-10", section=_SECRETS)
async def oauth(bench: Bench, probe: Probe) -> None:
    service = bench.service
    client = BEARER | {"token_url": f"{service.url}/token", "client_id": "c", "client_auth": "body"}
    grants = ({"access_token": f"access-{n}", "refresh_token": f"refresh-{n}"} for n in (1, 2, 3))
    service.in_turn("/token", *map(Answer, grants))
    await bench.connect(auth=client | {"type": "oauth2_client_credentials"})
    await bench.run("connector svc get && connector svc get")
    await bench.add(auth=client | {"type": "oauth2_refresh_token"})
    service.in_turn("/items/1", Answer(status=401), Answer())
    await bench.run("connector svc get")
    forms = [parse_qs(x.body.decode()) for x in service.seen if x.target == "/token"]
    used = [(f.get("grant_type"), f.get("client_secret") or f.get("refresh_token")) for f in forms]
    wanted = [
        ("client_credentials", SECRET),
        ("refresh_token", SECRET),
        ("refresh_token", "refresh-2"),
    ]
    probe.equal(used, [([kind], [value]) for kind, value in wanted], "the grants")
    tokens = [x.headers.get("authorization") for x in service.seen if x.target != "/token"]
    probe.equal(tokens, [f"Bearer access-{n}" for n in (1, 1, 2, 3)], "the access tokens")


@cases.add(
    "connector.secret.bound", "A secret stays with its origin.", covers="CS-11", section=_SECRETS
)
async def bound(bench: Bench, probe: Probe) -> None:
    other = await probe.cleanup.enter_async_context(Service().running())
    await bench.connect()
    await bench.add(base_url=other.url)
    await bench.run("connector svc get", 77)
    probe.equal(other.seen, [], "what the other origin saw")


@cases.add("connector.secret.echo", "An echo is scrubbed.", covers="CS-12 CS-13", section=_SECRETS)
async def echo(bench: Bench, probe: Probe) -> None:
    raw = SECRET.encode()
    forms = [SECRET, quote(SECRET, safe=""), SECRET.replace("/", "\\/"), raw.hex()]
    forms += [base64.b64encode(raw).decode(), SECRET.replace("&", "&amp;")]
    text = " ".join(forms).encode()
    bench.service.in_turn("/items/1", Answer(text, headers={"content-type": "text/plain"}))
    bench.service.in_turn("/items", Answer(text, 400))
    await bench.connect()
    result = await bench.run("connector svc get -o saved; cat saved; connector svc put; env")
    probe.expect("[secret]" in result.stdout, "[secret] in the reply", result.stdout)
    log = "".join(event.to_json() for event in await bench.harness.events(bench.session))
    archive = (await bench.harness.move()).decode("latin-1")
    for place, held in (("output", result.stdout), ("log", log), ("archive", archive)):
        for form in (*forms, json.dumps(forms[2])[1:-1]):
            probe.expect(form not in held, f"no form of the secret in the {place}", form)


@cases.add(
    "connector.out.private", "A private address needs leave.", covers="CS-14", section=_OUTBOUND
)
async def private(bench: Bench, probe: Probe) -> None:
    await bench.connect()
    secure = bench.service.url.replace("http:", "https:")
    for url in (bench.service.url, secure, secure.replace("127.0.0.1", "localhost")):
        try:
            await bench.harness.add(bench.declaration(base_url=url, auth=None), allow_private=False)
        except MoorageError:
            continue
        await bench.run("connector svc get", 77)
    bench.expect_requests(0)


@cases.add(
    "connector.out.redirect", "Redirects keep to the origin.", covers="CS-15", section=_OUTBOUND
)
async def redirect(bench: Bench, probe: Probe) -> None:
    other = await probe.cleanup.enter_async_context(Service().running())
    for path, location in (("/items/1", "/moved"), ("/items/2", other.url), ("/items", "/moved")):
        bench.service.in_turn(path, Answer(status=307, headers={"location": location}))
    await bench.connect()
    await bench.run("connector svc get --id 1")
    await bench.run("connector svc get --id 2", 77)
    await bench.run("connector svc put", 1)
    targets = [each.target for each in (*bench.service.seen, *other.seen)]
    probe.equal(targets, ["/items/1", "/moved", "/items/2", "/items"], "the requests")


@cases.add("connector.out.limits", "Time and size are limited.", covers="CS-16", section=_OUTBOUND)
async def limits(bench: Bench, probe: Probe) -> None:
    bench.service.routes["/items/slow"] = never
    bench.service.in_turn("/items/big", Answer("x" * 2000))
    await bench.connect(limits={"reply_bytes": 1000})
    await bench.run("connector svc get --id big", 69)
    await bench.add(limits={"timeout": 0.2})
    await bench.run("connector svc get --id slow", 69)


@cases.add("connector.out.retry", "Only a read is tried again.", covers="CS-17", section=_OUTBOUND)
async def retry(bench: Bench, probe: Probe) -> None:
    times: list[float] = []

    def busy_at_first(_: object) -> Answer:
        times.append(time.monotonic())
        return Answer() if times[1:] else Answer(status=429, headers={"retry-after": "1"})

    bench.service.routes["/items/1"] = busy_at_first
    bench.service.in_turn("/items", Answer(status=503), Answer())
    await bench.connect()
    await bench.run("connector svc get")
    await bench.run("connector svc put", 1)
    bench.expect_requests(3)
    probe.expect(times[1] - times[0] > 0.95, "a wait of a second", times[1] - times[0])

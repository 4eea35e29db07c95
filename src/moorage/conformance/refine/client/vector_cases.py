"""Vectors, sent to the implementation's own decoder through the richer adapter."""

from collections.abc import Sequence

from moorage.conformance import Cases, Probe
from moorage.conformance.refine import samples as s
from moorage.conformance.refine.client import twins
from moorage.conformance.refine.client.subject import PACKAGE, RICH, ClientUnderTest
from moorage.conformance.refine.package.vectors import ENVELOPE, Vector, read_vectors
from moorage.core.text import listed

cases = Cases[ClientUnderTest]("2 Schemas")


async def _judges(client: ClientUnderTest, probe: Probe, vectors: Sequence[Vector]) -> None:
    ask, wrong = await client.adapter.drive(probe), []
    probe.expect(vectors, "vectors to send", "none")
    for vector in vectors:
        request = {"op": "frame" if vector.is_frame else "value", "hex": vector.data.hex()}
        reply = await ask(request | {"schema": vector.schema} if vector.schema else request)
        if reply.get("valid") is not (vector.error is None):
            wrong.append(vector.id)
    probe.expect(not wrong, "the right verdict on every vector", f"a wrong one on {listed(wrong)}")


@cases.add(
    "vectors.kit", "It judges the kit's own events and their twins.", covers="F2 F22", hooks=RICH
)
async def judges_ours(client: ClientUnderTest, probe: Probe) -> None:
    vectors = []
    for name, content in twins.VALID_EVENTS.items():
        vectors.append(Vector(name, s.payload(s.event(content)), ENVELOPE, None))
        vectors += [
            Vector(t.name, t.content, ENVELOPE, "schema") for t in twins.member_twins(content)
        ]
    await _judges(client, probe, vectors)


@cases.add(
    "vectors.makers",
    "It judges every JSON and frame vector.",
    covers="F2 F14 F20 F23 F24 F25",
    hooks=[RICH, PACKAGE],
)
async def judges_theirs(client: ClientUnderTest, probe: Probe) -> None:
    assert client.package
    vectors = read_vectors(client.package, "json/positive")
    vectors += read_vectors(client.package, "json/negative")
    await _judges(client, probe, vectors + read_vectors(client.package, "frames"))

"""The two state machines, joined without sockets or clocks."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from moorage.protocols.nnrp import (
    Limits,
    NnrpError,
    Payload,
    ProtocolError,
    RefusedError,
    Ticket,
    wire,
)
from moorage.protocols.nnrp.state import (
    Admission,
    Cache,
    CacheKey,
    ClientMachine,
    SchemaRegistry,
    ServerMachine,
    events,
    lifecycle,
)
from moorage.protocols.nnrp.wire import DropReason, ErrorCode, MessageType, OperationState, Packet
from tests.support.nnrp_packets import any_packet

BODY = Payload((b"body",))


class Pair:
    def __init__(self, admission=None, now=1000, **session):
        self.now = now
        self.client = ClientMachine(Limits())
        self.server = ServerMachine(admission or Admission(Limits(session_operations=4)))
        self.client.hello()
        self.exchange()
        self.client.open_session(**session)
        (self.ack,) = self.exchange()
        self.session = self.client.sessions.get(self.ack.session_id)
        self.served = self.server.sessions.get(self.ack.session_id)

    def carry(self, source, target):
        packets = list(map(Packet.decode, source.take_outgoing()))
        for packet in packets:
            target.receive(packet, self.now)
        return packets

    def exchange(self):
        self.carry(self.client, self.server)
        return self.carry(self.server, self.client)

    def start(self, **options):
        operation = self.client.submit(self.session, BODY, **options)
        self.exchange()
        served = self.served.by_id[operation.id]
        served.advance(OperationState.RUNNING)
        return operation, served

    def tell_server(self, kind, meta, body=b"", frame_id=0):
        self.client.send(Packet(kind, meta, body, self.session.id, frame_id))
        return self.exchange()

    def tell_client(self, kind, meta):
        self.client.receive(Packet(kind, meta, b"", self.session.id), self.now)


def refusal(action, *arguments, **options):
    with pytest.raises(RefusedError) as raised:
        action(*arguments, **options)
    return raised.value.wire_code


def test_cancel_lets_work_wind_down_and_abort_does_not():
    pair = Pair()
    (cancelled, served), (aborted, _) = pair.start(), pair.start()
    pair.client.cancel(cancelled)
    pair.client.cancel(aborted, abort=True)
    assert [packet.meta.operation_id for packet in pair.exchange()] == [aborted.id]
    assert events.Stopped(served) in pair.server.events
    pair.server.drop(served, DropReason.PEER_CANCELLED)
    pair.exchange()
    assert cancelled.state is served.state is OperationState.CANCELLED


def test_a_deadline_precedes_its_submit_and_drops_only_when_due():
    pair = Pair()
    _, served = pair.start(deadline_ms=2000)
    pair.server.expire(served, 1999)
    assert pair.exchange() == []
    pair.server.expire(served, 2000)
    assert pair.exchange()[0].meta.drop_reason_code == DropReason.DEADLINE_EXPIRED

    pair.server.events.clear()
    pair.client.submit(pair.session, BODY, deadline_ms=1)
    assert pair.exchange()[0].meta.drop_reason_code == DropReason.DEADLINE_EXPIRED
    assert not any(isinstance(event, events.Submitted) for event in pair.server.events)


def test_expiry_and_replacement_supersede():
    pair = Pair()
    (stale, _), (old, _), (new, _) = pair.start(), pair.start(), pair.start()
    pair.client.schedule(stale, MessageType.EXPIRE_AT, 1)
    pair.client.supersede(old, new)
    assert [packet.meta.drop_reason_code for packet in pair.exchange()] == [2, 2]
    assert list(pair.served.by_id) == [new.id]


def test_credit_pressure_and_delays_hold_a_client_back():
    pair = Pair()
    pair.start()

    def may_submit(after=0):
        return pair.client.may_submit(pair.session, pair.now + after)

    pair.tell_client(MessageType.CREDIT_UPDATE, wire.Pressure(1, 1))
    assert not may_submit()
    grant = wire.FlowUpdate(wire.FlowScope.SESSION, session_credit=2, credit_epoch=5, flow_flags=1)
    pair.tell_client(MessageType.FLOW_UPDATE, grant)
    pair.tell_client(MessageType.FLOW_UPDATE, replace(grant, session_credit=0, credit_epoch=4))
    assert may_submit()
    pair.tell_client(MessageType.RETRY_AFTER, wire.RetryAfter(retry_after_ms=50))
    assert (may_submit(49), may_submit(50)) == (False, True)
    pair.tell_client(MessageType.BACKPRESSURE, wire.Pressure(1, 0, wire.PressureLevel.HARD))
    assert not may_submit(10**9)


def test_an_operations_credit_counts_its_partial_results():
    pair = Pair()
    (_, served), (_, other) = pair.start(), pair.start()
    pair.tell_server(MessageType.CREDIT_UPDATE, wire.Pressure(served.id, 2, flags=2))
    while pair.server.may_stream(served, pair.now):
        pair.server.partial(served, b"x")
    assert len(pair.exchange()) == 2
    assert pair.server.may_stream(other, pair.now)


@pytest.mark.parametrize(
    "limits", [Limits(session_operations=2), Limits(operations=2), Limits(operation_bytes=8)]
)
def test_work_past_a_limit_is_dropped_as_retryable(limits):
    pair = Pair(Admission(limits))
    for _ in range(3):
        pair.client.submit(pair.session, BODY)
    (drop,) = pair.exchange()
    assert drop.meta == wire.ResultDropReason(3, 1, DropReason.BACKPRESSURE, wire.Role.SERVER, 3)


@pytest.mark.parametrize(("operation_id", "frame_id"), [(1, 2), (2, 1), (2, 0)])
def test_ids_are_not_reused(operation_id, frame_id):
    pair = Pair()
    pair.server.finish(pair.start()[1], BODY)
    with pytest.raises(ProtocolError):
        pair.tell_server(
            MessageType.FRAME_SUBMIT, wire.FrameSubmit(operation_id=operation_id), b"", frame_id
        )


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"max_in_flight": 5}, ErrorCode.SESSION_LIMIT_REACHED),
        ({"profile": 7}, ErrorCode.PROFILE_UNSUPPORTED),
        ({"schema": (9, 9)}, ErrorCode.SCHEMA_UNSUPPORTED),
        ({"ticket": Ticket(1, b"guess")}, ErrorCode.RESUME_REJECTED),
    ],
)
def test_a_session_is_refused_with_its_reason(options, code):
    assert Pair(**options).ack.meta.session_error_code == code


def test_a_ticket_resumes_once_and_only_within_the_window():
    admission = Admission(Limits(resume_window=1))
    first = Pair(admission, resumable=True)
    first.tell_server(MessageType.SESSION_PATCH, wire.SessionPatch(patch_mask=2, quality_tier=3))
    ticket = Ticket(first.session.id, first.session.resume_token)
    assert Pair(admission, ticket=ticket).session is None  # It is still connected.
    first.server.disconnect(1000)
    second = Pair(admission, now=1999, ticket=ticket)
    assert second.ack.meta.session_status == wire.SessionStatus.RESUMED
    assert second.served.settings.effective_quality_tier == 3
    second.server.disconnect(2000)
    assert Pair(admission, now=2000, ticket=ticket).session is None
    fresh = Ticket(ticket.session_id, second.session.resume_token)
    assert Pair(admission, now=3000, ticket=fresh).session is None


def test_a_patch_is_applied_as_far_as_it_can_be():
    patch = wire.SessionPatch(patch_mask=0x11, target_cadence_x100=900, preferred_codec_bitmap=4)
    ack = Pair().tell_server(MessageType.SESSION_PATCH, patch)[0].meta
    assert (ack.ack_status, ack.applied_patch_mask, ack.rejected_patch_mask) == (1, 0x01, 0x10)
    assert ack.effective_target_cadence_x100 == 900


def test_capabilities_in_another_encoding_are_only_noticed():
    pair, offer = Pair(), wire.Capability(capability_count=2, body_bytes=3)
    assert pair.tell_server(MessageType.CAPABILITY_NEGOTIATION, offer, b"a,b") == []
    assert pair.server.events[-1].packet.body == b"a,b"


def test_closing_drains_and_takes_no_new_work():
    pair = Pair()
    operation, served = pair.start()
    pair.client.close_session(pair.session, 5000)
    late = pair.client.submit(pair.session, BODY)
    pair.exchange()
    assert (late.is_over, operation.is_over) == (True, False)
    pair.server.finish(served, BODY)
    pair.exchange()
    assert operation.state is OperationState.COMPLETED
    assert pair.client.sessions == pair.server.sessions == {}


def test_deltas_build_an_object_and_bad_ones_change_nothing():
    pair = Pair()
    pair.tell_server(MessageType.OBJECT_DECLARE, wire.ObjectDescriptor(7, byte_size=6))

    def delta(sequence, offset, data):
        meta = wire.ObjectDelta(7, sequence, offset, len(data), len(data), 1, metadata_bytes=1)
        replies = pair.tell_server(MessageType.OBJECT_DELTA, meta, b"m" + data)
        return [reply.meta.error_code for reply in replies]

    assert delta(1, 2, b"cdef") == delta(2, 0, b"abC") == []
    assert delta(2, 0, b"x") == delta(3, 5, b"xx") == [ErrorCode.INVALID_STATE]
    assert pair.served.objects[7].data == b"abCdef"
    pair.tell_server(MessageType.OBJECT_RELEASE, wire.ObjectRelease(7))
    assert delta(4, 0, b"x") == [ErrorCode.OBJECT_MISSING]


def test_a_reference_renews_a_lease_or_says_why_it_missed():
    pair = Pair()
    put = wire.CachePut(1, wire.CacheKind.TOOL_SCHEMA, 2, 3, ttl_ms=100, object_bytes=1)

    def misses(at):
        pair.now = at
        reference = wire.CacheReference(1, cache_key_hi=2, cache_key_lo=3, expiration_hint_ms=100)
        return [
            p.meta.miss_reason for p in pair.tell_server(MessageType.CACHE_REFERENCE, reference)
        ]

    assert pair.tell_server(MessageType.CACHE_PUT, put, b"x")[0].meta.accepted_ttl_ms == 100
    assert misses(1099) == misses(1198) == []
    assert misses(1298) == [wire.MissReason.EXPIRED]
    by_kind = wire.CacheInvalidate(wire.InvalidateScope.OBJECT_KIND, 1, put.object_kind)
    pair.tell_server(MessageType.CACHE_INVALIDATE, by_kind)
    assert misses(1298) == [wire.MissReason.NOT_FOUND]


def test_the_cache_checks_room_versions_schemas_and_dependencies():
    cache, (a, b, c, d) = Cache(3, 100), (CacheKey(0, 0, number) for number in range(4))
    lease = {"expires_ms": 10, "now_ms": 0}
    for key, needs in ((a, ()), (b, (a,)), (c, (b,))):
        cache.put(key, 1, b"x", depends_on=needs, **lease)
    assert refusal(cache.put, d, 1, b"x", **lease) == ErrorCode.LIMIT_EXCEEDED
    assert refusal(cache.get, a, 0, version=9) == ErrorCode.VERSION_MISMATCH
    assert refusal(cache.get, a, 0, schema=(1, 1)) == ErrorCode.SCHEMA_MISMATCH
    cache.put(a, 1, b"y", **lease)
    assert refusal(cache.get, c, 0) == ErrorCode.DEPENDENCY_INVALID
    assert cache.put(d, 1, bytes(100), expires_ms=20, now_ms=10).data == bytes(100)


def test_the_schema_registry():
    schemas, base = SchemaRegistry(), wire.SchemaDescriptor(5, 1, wire.Profile.TENSOR)
    derived = replace(base, schema_id=6)
    assert refusal(schemas.install, derived, [(5, 1)]) == ErrorCode.SCHEMA_DEPENDENCY_MISSING
    schemas.install(base)
    schemas.install(derived, [(5, 1)])
    assert refusal(schemas.install, replace(base, schema_hash=1)) == ErrorCode.SCHEMA_HASH_CONFLICT
    assert refusal(schemas.check_binding, 2, (5, 1)) == ErrorCode.SCHEMA_INCOMPATIBLE
    assert refusal(schemas.get, (5, 2)) == ErrorCode.SCHEMA_VERSION_UNKNOWN
    schemas.invalidate((5, 1))
    assert refusal(schemas.get, (6, 1)) == ErrorCode.SCHEMA_UNKNOWN


@given(st.integers().map(random.Random))
def test_however_packets_cross_every_operation_ends_exactly_once(chance):
    pair, submitted = Pair(), []
    client, server = pair.client, pair.server
    for _ in range(150):
        ours = chance.choice([*pair.session.by_id.values(), None])
        theirs = chance.choice([*pair.served.by_id.values(), None])
        if theirs and theirs.state is OperationState.ACCEPTED:
            theirs.advance(OperationState.RUNNING)
        pair.now += 1
        match chance.randrange(9):
            case 0 | 1 if client.may_submit(pair.session, pair.now):
                deadline = chance.choice([0, 1, pair.now + 20])
                submitted.append(client.submit(pair.session, BODY, deadline))
            case 2 if ours:
                client.cancel(ours, abort=chance.random() < 0.5)
            case 3 if ours:
                chance.choice([client.hold, client.release])(ours)
            case 4 if theirs:
                server.partial(theirs, b"x")
                server.expire(theirs, pair.now)
            case 5 if theirs:
                server.finish(theirs, BODY)
            case 6 | 7:
                pair.carry(client, server)
            case 8:
                pair.carry(server, client)
    client.close_session(pair.session, 0)
    pair.exchange()
    ended = [event for event in client.events if isinstance(event, events.Ended)]
    assert sorted(event.operation.id for event in ended) == [each.id for each in submitted]
    reasons = {getattr(event.packet.meta, "drop_reason_code", 0) for event in ended}
    assert DropReason.BACKPRESSURE not in reasons
    assert client.in_flight == 0


@settings(max_examples=30)
@given(st.integers().map(random.Random), st.sampled_from(["client", "server"]))
def test_any_packet_at_all_raises_only_typed_errors_and_gets_sound_replies(chance, role):
    machine = None
    for _ in range(150):
        if machine is None:
            pair = Pair()
            pair.start()
            machine = getattr(pair, role)
        try:
            machine.receive(replace(any_packet(chance), session_id=1), 1000)
        except NnrpError:
            machine = None
        else:
            assert all(Packet.decode(reply) for reply in machine.take_outgoing())


def test_a_late_cancel_is_let_through_only_with_the_pair_that_was_submitted(monkeypatch):
    monkeypatch.setattr(lifecycle, "_REMEMBERED_IDS", 2)

    def cancel(operation_id, frame_id):
        pair = Pair()
        for number in range(1, 6):
            pair.start(operation_id=100 + number)
            pair.tell_server(
                MessageType.ABORT, wire.ControlRequest(100 + number, number), b"", number
            )
        pair.tell_server(MessageType.CANCEL, wire.ControlRequest(operation_id, 9), b"", frame_id)

    cancel(105, 5)
    cancel(101, 1)  # Too old to tell.
    for wrong in ((105, 4), (105, 0), (999, 5), (105 + 2**32, 5), (106, 6)):
        with pytest.raises(ProtocolError, match="never submitted"):
            cancel(*wrong)

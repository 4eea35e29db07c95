import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.conformance.ripdock.package import GROUPS
from moorage.protocols.ripdock import RipDockError, decode, decode_body, encode
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.admission import SCOPES, admit, check_proof
from moorage.protocols.ripdock.codec import EVENTS, envelope
from moorage.protocols.ripdock.filenames import safe_name
from moorage.protocols.ripdock.keys import PrivateKey, is_signed_by, signed_bytes
from moorage.protocols.ripdock.times import SECOND, nanoseconds
from moorage.protocols.ripdock.upload import Upload
from tests.support.ripdock import makers_validator

SHAPES = dict(
    zip(
        GROUPS,
        [None, m.RuntimeIdentity, m.MetadataResponse, m.DeviceIdentity, m.PairingResult],
        strict=True,
    )
)
ODD_VALUES = [
    None,
    True,
    0,
    -1,
    1,
    1.0,
    1.5,
    10485761,
    "",
    " ",
    "x",
    "a b",
    "x\n",
    [],
    ["x", "x"],
    [{}],
    {},
    {"a": {}},
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.sampled_from(["payload", "delta", "code"]), inner)
    ),
    max_leaves=6,
)


def ours(value, shape):
    with suppress(RipDockError):
        return decode_body(json.dumps(value), shape) if shape else decode(json.dumps(value))
    return None


def mutations(value):
    yield from ODD_VALUES
    if isinstance(value, str):
        yield from (f"{value}\n", value[:-1], value.upper())
    if isinstance(value, list) and value:
        yield value + value
        yield from ([changed, *value[1:]] for changed in mutations(value[0]))
    if isinstance(value, dict):
        yield value | {"unknown": 1}
        for name, member in value.items():
            yield {key: each for key, each in value.items() if key != name}
            yield from (value | {name: changed} for changed in mutations(member))


@pytest.fixture
def fixtures(upstream):
    root = upstream / "ripdock/tests/fixtures"
    paths = [(group, path) for group in GROUPS for path in sorted((root / group).glob("*/*.json"))]
    return [
        (group, path.parent.name == "valid", json.loads(path.read_text())) for group, path in paths
    ]


@pytest.fixture
def captured(upstream):
    steps = json.loads((upstream.parent / "contracts/ripdock-transcript.json").read_text())
    steps = (
        steps if isinstance(steps, list) else next(v for v in steps.values() if isinstance(v, list))
    )
    return [
        step["data"] for step in steps if "->" in step["dir"] and isinstance(step["data"], dict)
    ]


def test_every_fixture_gets_the_makers_verdict_and_is_written_back_validly(fixtures):
    assert len(fixtures) == 72
    for group, is_valid, value in fixtures:
        model = ours(value, SHAPES[group])
        assert (model is not None) == is_valid, value
        if model is not None:
            assert makers_validator(GROUPS[group]).is_valid(json.loads(encode(model)))
    assert {
        value["type"] for group, ok, value in fixtures if ok and group == "events"
    } == EVENTS.keys()


def test_we_agree_with_the_makers_schemas_on_every_small_change(fixtures, captured):
    seeds = [(group, value) for group, is_valid, value in fixtures if is_valid]
    seeds += {frame["type"]: ("events", frame) for frame in captured}.values()
    changed = [(group, each) for group, value in seeds for each in (value, *mutations(value))]
    assert len(changed) > 10_000
    differing = [
        value
        for group, value in changed
        if (ours(value, SHAPES[group]) is not None)
        != makers_validator(GROUPS[group]).is_valid(value)
    ]
    assert differing == []


def test_the_signature_vectors_are_judged_by_the_spec(upstream):
    known = json.loads((upstream.parent / "contracts/ripdock-signatures.json").read_text())
    key, now = (
        PrivateKey(known["private_scalar_hex"]).public,
        nanoseconds(known["verifier_clock"]) / SECOND,
    )
    assert json.loads(encode(key)) == known["public_jwk"] and len(known["vectors"]) == 10
    for vector in known["vectors"]:
        try:
            resume = admit(vector["frame"], None)
            check_proof(resume, key, resume.runtime_id, vector["socket_route"], now)
            assert (
                vector["valid_per_spec"] and signed_bytes(resume).hex() == vector["canonical_hex"]
            )
        except RipDockError as error:
            assert not vector["valid_per_spec"] and error.security == "invalidSignature"


@given(st.text(min_size=1), st.text(min_size=1))
def test_a_signature_holds_for_any_text_and_no_other_key(session, route):
    resume = decode(encode((key := PrivateKey()).resume(session, "r", "d", route, 0)))
    assert is_signed_by(resume, key.public) and not is_signed_by(resume, PrivateKey().public)


@pytest.mark.parametrize(
    "members",
    [
        '"delta":"a","delta":"b"',
        '"delta":NaN',
        '"delta":1e999',
        '"delta":"\\ud800"',
        '"delta":' + "[" * 99_999,
    ],
    ids=range(5),
)
def test_json_that_parsers_read_differently_is_refused(members):
    with pytest.raises(RipDockError) as refusal:
        decode(f'{{"type":"message.delta","protocol_version":"1",{members}}}')
    assert refusal.value.reason == "transport.invalid_json"


def test_only_a_tolerant_reader_takes_unknown_members():
    text = '{"type":"pong","protocol_version":"1","load":3}'
    assert decode(text, tolerant=True) == m.Pong()
    with pytest.raises(RipDockError):
        decode(text)


@given(st.sampled_from(sorted(EVENTS)), JSON, st.sampled_from([None, (), SCOPES]))
def test_any_frame_is_admitted_or_refused_with_a_code(kind, value, scopes):
    members = {"type": kind, "protocol_version": "1"} | (value if isinstance(value, dict) else {})
    with suppress(RipDockError):
        message = admit(envelope(json.dumps(members)), scopes)
        assert scopes or message in (None, m.Ping(), m.Pong())


@given(st.integers(1, 20), st.lists(st.binary(max_size=8), max_size=5), st.integers(1, 20))
def test_an_upload_completes_only_if_every_count_agrees(declared, chunks, claimed):
    for size, claim in ((declared, claimed), (max(sum(map(len, chunks)), 1),) * 2):
        upload = Upload("t", "c", m.UploadWish("image/png", size))
        frames = [*chunks, encode(m.TransferComplete("c", m.Sent("t", claim)))]
        outcome = next(r for r in map(upload.receive, frames) if not isinstance(r, m.ChunkAck))
        is_sound = all(chunks) and sum(map(len, chunks)) == size == claim
        assert isinstance(outcome, m.TransferCompleted) == is_sound


def test_a_program_is_no_picture():
    upload = Upload("t", "c", m.UploadWish("image/png", 4))
    for chunk in (b"\x7fE", b"LF"):
        upload.receive(chunk)
    outcome = upload.receive(encode(m.TransferComplete("c", m.Sent("t", 4))))
    assert outcome.payload.code == "transfer.unsupported_mime_type"


@given(st.text(max_size=300) | st.text("./\\-a\0", max_size=8))
def test_a_peers_file_name_is_one_visible_name(suggested):
    name = safe_name(suggested)
    assert (
        name.isprintable() and name[0] not in ".-" and "/" not in name and len(name.encode()) <= 120
    )

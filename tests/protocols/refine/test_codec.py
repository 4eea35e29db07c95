import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.conformance.refine import samples as s
from moorage.conformance.refine.client import twins
from moorage.conformance.refine.package.codec import verdict
from moorage.conformance.refine.package.vectors import read_vectors
from moorage.protocols.refine import Coordinates, Edit, ProtocolError, Range, messages, portable
from moorage.protocols.refine.coordinates import edited
from moorage.protocols.refine.frames import FrameBuffer, frame

TEXTS = st.text("a\n界🙂é\U0010ffff", max_size=12)


def test_the_codec_judges_all_of_the_makers_vectors(upstream):
    folders = ("json/positive", "json/negative", "frames")
    vectors = [each for folder in folders for each in read_vectors(upstream / "refine", folder)]
    assert len(vectors) == 216
    seen = {each.id: verdict(each.data, each.schema, each.is_frame) for each in vectors}
    assert seen == {each.id: each.error for each in vectors}


@pytest.mark.parametrize("name", twins.VALID_EVENTS)
def test_an_event_survives_a_round_trip(name):
    value = s.event(twins.VALID_EVENTS[name], cause="c1")
    assert json.loads(messages.encode(messages.decode(value))[4:]) == value


@given(st.lists(st.binary(min_size=1, max_size=9), max_size=4), st.integers(1, 7))
def test_frames_come_out_whole_however_they_go_in(payloads, size):
    data, buffer, taken = b"".join(map(frame, payloads)), FrameBuffer(), []
    for at in range(0, len(data), size):
        buffer.feed(data[at : at + size])
        taken += iter(buffer.take, None)
    buffer.end()
    assert taken == payloads


@given(st.data())
def test_a_damaged_message_raises_nothing_but_a_protocol_error(data):
    whole = s.payload(s.event(twins.VALID_EVENTS["complete"]))
    at = data.draw(st.integers(0, len(whole)))
    with contextlib.suppress(ProtocolError):
        message = messages.decode(
            portable.load(whole[:at] + data.draw(st.binary(max_size=3)) + whole[at + 1 :])
        )
        assert messages.decode(portable.load(messages.encode(message)[4:])) == message


@pytest.mark.parametrize("data", [b"[" * 100_000, b"9" * 10_000, b"\xef\xbb\xbf{}", b"Infinity"])
def test_extreme_json_is_refused(data):
    with pytest.raises(ProtocolError):
        portable.load(data)


def test_an_error_does_not_quote_the_peer():
    with pytest.raises(ProtocolError) as raised:
        messages.decode(s.event(s.body("resyncRequired", reason="my secret")))
    assert "secret" not in str(raised.value)
    assert "$.event.reason" in str(raised.value)


@given(TEXTS)
def test_coordinates_agree_with_utf16(text):
    coordinates = Coordinates(text)
    boundaries = {s.units(text[:index]): index for index in range(len(text) + 1)}
    for offset in range(s.units(text) + 2):
        if offset in boundaries:
            assert coordinates.index(offset) == boundaries[offset]
            assert coordinates.offset(boundaries[offset]) == offset
        else:
            with pytest.raises(ProtocolError):
                coordinates.index(offset)


def test_edits_are_made_all_or_not_at_all():
    last, first = Edit(Range(4, 1), "b", "B"), Edit(Range(2, 1), "a", "")
    assert edited("🙂a b", [last, first]) == "🙂 B"
    assert edited("🙂x b", [last, first]) is None
    assert edited("🙂a b", [Edit(Range(1, 0), "", "x")]) is None

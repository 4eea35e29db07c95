from moorage.core import events
from moorage.core.events import Event
from moorage.gateways.ripdock import history
from moorage.gateways.ripdock.transcript import Text, Transcript, Whole
from moorage.protocols.ripdock.messages import TitleSource

AT = "2026-01-01T00:00:00.000Z"


async def messages_of(*payloads):
    """The assistant's, after checking that the stream adds up to them."""
    transcript, pieces = Transcript(None), []
    for seq, data in enumerate([events.TurnStarted("agent", "Go", "auto"), *payloads], 2):
        pieces += [
            piece async for piece in transcript.read(Event(1, seq, "s", "t", data.type, AT, data))
        ]
    wholes = [piece for piece in pieces if isinstance(piece, Whole)]
    dates = [message.created_at for _, message in history.synced(wholes)]
    assert dates == sorted(set(dates))
    answers = [whole for whole in wholes if whole.role == "assistant"]
    for whole in answers:
        texts = [p.text for p in pieces if isinstance(p, Text) and p.message == whole.id]
        assert "".join(texts) == whole.content
    return answers


async def test_each_request_of_a_command_is_put_in_full_until_it_is_answered():
    call = events.ConnectorRequest("tracker", "close", {}, "POST /issues/7/close", "one")
    answers = await messages_of(
        events.CommandStarted("x", "make"),
        events.ApprovalRequested("a_1", "host", "x", "make", (), "packages.example"),
        events.ApprovalRequested("a_2", "connector", "x", "make", (), call.subject, call),
        events.CommandFinished("x", "exited", 75, "unchanged"),
        events.TurnWaiting("a_2"),
        events.ApprovalDecided("a_1", True),
        events.TurnResumed(),
        events.TurnWaiting("a_2"),
    )
    assert [each.approval for each in answers] == ["a_1", "a_2", "a_2"]
    assert "packages.example" in answers[0].content and call.text in answers[1].content
    assert answers[2].content == f"*Approved.*\n\n{answers[1].content}"


async def test_reasoning_stays_private_and_steering_begins_a_new_answer():
    answers = await messages_of(
        events.TextDelta("Hmm", "reasoning"),
        events.TextDelta("First"),
        events.MessageQueued("Also this"),
        events.MessageDelivered(1),
        events.TextDelta("Second"),
        events.TurnFailed("internal", "Internal error: KeyError('secret')"),
    )
    assert answers[0].content == "First" and answers[1].content.startswith("Second\n\n")
    assert "secret" not in answers[1].content


def test_a_title_is_bare_and_short():
    title = history.title_from(
        [TitleSource("user", '# "Fix" https://a.example/?key=1\n' + "it " * 99)]
    )
    assert title.startswith("Fix it it") and len(title) <= 80
    assert history.title_from([TitleSource("assistant", "***")]) == "Conversation"
    assert history.title_from([TitleSource("user", "a" * 1_000_000)]) == "a" * 60 + "…"

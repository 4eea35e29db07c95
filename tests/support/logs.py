"""Checks that hold for every session's log."""

from collections import Counter

from moorage.core.model import AssistantMessage, ToolResult

TERMINAL = ("turn.completed", "turn.failed", "turn.cancelled")


async def collect(events):
    return [event async for event in events]


def of_type(events, event_type):
    return [event.data for event in events if event.type == event_type]


def assert_whole(events):
    """No gap; and each turn, command, call and approval that began has ended exactly once."""
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    begun = Counter(event.turn for event in events if event.type == "turn.started")
    assert Counter(event.turn for event in events if event.type in TERMINAL) == begun
    for opening, closing in (
        (
            [data.execution for data in of_type(events, "command.started")],
            [data.execution for data in of_type(events, "command.finished")],
        ),
        (
            [call.id for data in of_type(events, "text.completed") for call in data.calls],
            [data.call for data in of_type(events, "call.answered")],
        ),
        (
            [data.id for data in of_type(events, "approval.requested")],
            [data.id for data in of_type(events, "approval.decided")],
        ),
    ):
        assert sorted(opening) == sorted(closing) == sorted(set(closing))


def assert_paired(messages):
    """Each call is followed at once by its result, as the model APIs demand."""
    expected = []
    for message in messages:
        if isinstance(message, ToolResult):
            assert message.call_id == expected.pop(0)
        else:
            assert not expected
            expected = (
                [c.id for c in message.calls] if isinstance(message, AssistantMessage) else []
            )
    assert not expected

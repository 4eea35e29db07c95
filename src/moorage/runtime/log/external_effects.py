"""Telling of the writes that connectors made, which nothing can take back."""

from moorage.core.events import ConnectorAnswered, ConnectorSent
from moorage.core.store import WorkspaceStore

_TYPES = (ConnectorSent.type, ConnectorAnswered.type)


def describe_write(sent: ConnectorSent, answer: ConnectorAnswered) -> str:
    status = f" (HTTP {answer.status})" if answer.status else ""
    words = {
        "succeeded": f"was sent, and succeeded{status}",
        "failed": f"was sent, and failed{status}",
        "unknown": "got no reply, and may or may not have taken effect",
        "not_sent": "was not sent",
    }
    return f"{sent.request.subject} {words[answer.outcome]}"


async def lasting_effects(store: WorkspaceStore, session: str | None, since: str) -> list[str]:
    """The writes from the time `since` on that took effect, or may have."""
    sent: dict[str, ConnectorSent] = {}
    effects = []
    for info in reversed(await store.sessions()):
        if session not in (None, info.id) or info.updated_at < since:
            continue
        for event in await store.read_events(info.id, types=_TYPES):
            match data := event.data:
                case ConnectorSent() if event.at >= since:
                    sent[data.id] = data
                case ConnectorAnswered() if data.id in sent and _may_last(data):
                    request = sent[data.id].request
                    doubt = "" if data.outcome == "succeeded" else ", if it took effect"
                    start = request.text.partition("\n")[0]
                    effects.append(f"{request.subject} ({start}){doubt}")
    return effects


def _may_last(answer: ConnectorAnswered) -> bool:
    return answer.outcome != "not_sent" and not 400 <= (answer.status or 0) < 500

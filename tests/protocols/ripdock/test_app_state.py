import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.core.errors import UsageError
from moorage.gateways.ripdock.certificate import own_certificate
from moorage.protocols.ripdock import Completed, Failed, RipDockError, TextAdded
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.app.explanations import explained
from moorage.protocols.ripdock.app.link import backoff
from moorage.protocols.ripdock.app.state import AppState, read
from moorage.protocols.ripdock.app.transport import Transport, base_url, tls_context
from moorage.protocols.ripdock.times import EPOCH

AT = "2026-01-01T00:00:00Z"


@pytest.fixture
def asked():
    return _asked()


def _asked():
    state = AppState("r")
    state.sent(m.MessageCreate("r", "a", "c", "mine", "Hello"))
    return state


def sync(state, *said):
    messages = tuple(m.SyncedMessage(id, role, text, AT) for id, role, text in said)
    updates = state.receive(m.ConversationSynced("r", "a", "c", EPOCH, AT, messages))
    return updates + state.conversations["c"].settle(was_synced=True)


@given(
    st.lists(st.tuples(st.text(min_size=1), st.booleans()), min_size=1),
    st.booleans(),
    st.booleans(),
)
def test_whatever_is_lost_the_answer_is_shown_once_and_whole(pieces, sees_end, keeps_id):
    state, updates, whole = _asked(), [], "".join(text for text, _ in pieces)
    for text, is_lost in pieces:
        if is_lost:
            state.disconnected()
            updates += sync(state, ("u", "user", "Hello"))
        else:
            updates += state.receive(m.MessageDelta(text, "c", "live"))
    if sees_end:
        updates += state.receive(m.MessageCompleted("c", "live"))
    else:
        state.disconnected()
    updates += sync(
        state, ("u", "user", "Hello"), ("live" if keeps_id else "stored", "assistant", whole)
    )
    assert "".join(each.text for each in updates if isinstance(each, TextAdded)) == whole
    assert sum(isinstance(each, Completed) for each in updates) == 1
    assert [entry.text for entry in state.conversations["c"].entries] == ["Hello", whole]


def test_a_message_lost_on_the_way_is_reported_and_not_sent_again(asked):
    asked.disconnected()
    [update] = sync(asked)
    assert isinstance(update, Failed) and "may not have arrived" in str(update.error)


def test_a_bare_status_ends_a_cancelled_answer(asked):
    assert asked.receive(m.RuntimeStatus("interrupted", "Verbatim")) == []
    asked.cancelled = "c"
    assert [type(each) for each in asked.receive(m.RuntimeStatus("interrupted"))] == [Completed]


def test_another_runtimes_catalogs_are_ignored(asked):
    asked.receive(m.RuntimeSlashCommands("other", (m.SlashCommand("x", "/x", "X"),)))
    assert asked.commands == ()


def test_bad_news_counts_even_if_malformed():
    error = read(json.dumps({"type": "error", "code": "message.runtime_mismatch"}), 4096, False)
    assert "not delivered" in str(explained(error.code))
    assert isinstance(read('{"type":"session.expired"}', 4096, False), m.SessionExpired)


def test_backoff_grows_and_is_bounded():
    assert backoff(0) < backoff(2) < backoff(4) < backoff(10**6) <= 30


def test_a_certificate_is_read_as_people_save_it(home):
    pem = own_certificate(home).certificate.read_text()
    for text in (f"\ufeff{pem}", f"Büro\n{pem}".replace("\n", " \r\n  "), pem.strip()):
        assert tls_context(text).cert_store_stats()["x509"] == 1
    for text in ("", "Hello"):
        with pytest.raises(UsageError, match="not a certificate"):
            tls_context(text)


def test_urls():
    assert base_url(" Desk.example:8471/a/ ") == "https://desk.example:8471/a"
    for url in ("HTTP://a", "ws://a"):
        with pytest.raises(RipDockError, match="TLS"):
            base_url(url)
    for url in ("", "https://", "https://a:b", "ftp://a", "https://u:p@a", "https://[", "a b"):
        with pytest.raises(UsageError):
            base_url(url)
    transport = Transport("https://a.example", None)
    assert transport.is_own("wss://a.example:443/x") and not transport.is_own(
        "https://a.example@b/x"
    )

"""Pairing and trust, between our App and our Runtime."""

import logging
import sqlite3
import ssl
from contextlib import closing

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from moorage.app.devices import open_registry, ripdock_folder
from moorage.conformance.ripdock.frames import PNG, Party, secrets_in
from moorage.core.errors import StoreError
from moorage.gateways.ripdock.certificate import fingerprint_of, own_certificate
from moorage.gateways.ripdock.service import RipDockOptions, ripdock_service
from moorage.gateways.ripdock.trust import devices
from moorage.gateways.ripdock.trust.limits import Limits, Throttle
from moorage.gateways.ripdock.trust.operator import Operator
from moorage.protocols.ripdock import App, RipDockError, encode, routes
from moorage.protocols.ripdock import messages as m
from tests.support.ripdock import answer
from tests.support.scripted import bash, say


async def ending_of(app):
    with app.updates() as updates, pytest.raises(RipDockError) as end:
        async for _ in updates:
            pass
    return end.value


async def test_a_code_ties_the_request_to_the_invitation_and_works_once(harbour):
    pairing = await harbour.operator.invite(harbour.service.listener)
    await harbour.pair(
        target=encode(pairing.payload), certificate=None, fingerprint=pairing.fingerprint
    )
    assert (
        await harbour.operator.device(harbour.device()[:8].upper())
    ).invitation == pairing.invitation
    with pytest.raises(RipDockError, match="wrong, used or expired"):
        await harbour.pair("tablet", code=pairing.code)
    with pytest.raises(RipDockError, match="another fingerprint"):
        await harbour.pair("tablet", fingerprint="ab" * 32)


async def test_guessing_codes_is_limited_and_harms_no_paired_device(harbour):
    await harbour.pair()
    await harbour.registry.set_limits(Limits(guesses=2))
    reasons = []
    for _ in range(3):
        with pytest.raises(RipDockError) as refusal:
            await harbour.pair("stranger", code="000000")
        reasons.append(refusal.value.reason)
    assert reasons == ["pairing.invalid", "pairing.invalid", "pairing.rate_limited"]
    await (await harbour.app()).ping()


async def test_a_flood_slows_only_its_own_device(harbour):
    flooding, calm = await harbour.app(), await harbour.app("tablet")
    await harbour.registry.set_limits(Limits(frames=5))
    with pytest.raises(RipDockError) as refusal:
        for _ in range(10):
            await flooding.ping()
    assert refusal.value.reason == "runtime.rate_limited"
    assert flooding._connection._quiet_until > 0
    await calm.ping()


async def test_replacement_and_revocation_hold_between_two_servers(harbour, home):
    first = await harbour.app()
    async with (
        open_registry(home) as registry,
        ripdock_service(
            registry, harbour.workspace, "auto", ripdock_folder(home), RipDockOptions()
        ) as other,
    ):
        moved = await harbour.pair(target=other.url)
        assert (moved.url, moved.device.device_id) == (other.url, harbour.device())
        second = await harbour.app()
        assert "elsewhere" in str(await ending_of(first))
        await harbour.operator.revoke(harbour.device())
        assert (await ending_of(second)).security == "runtimeRevokedDevice"
        with pytest.raises(RipDockError, match="revoked"):
            await harbour.app()
        await Operator(registry).approve(harbour.device())
        await (await harbour.app()).ping()


async def test_a_live_session_expires_and_needs_approval_again(harbour):
    app = await harbour.app()
    await harbour.registry.set_limits(Limits(session=0.01))
    assert (await ending_of(app)).security == "sessionExpired"
    with pytest.raises(RipDockError, match="expired"):
        await harbour.app()


async def test_a_lost_rotation_is_mended(harbour):
    stale = await harbour.pair()
    async with App(harbour.profiles_of("phone")):
        pass
    harbour.profiles_of("phone").save(stale)
    await (await harbour.app()).ping()


async def test_the_app_fails_closed_until_a_person_pairs_again(harbour):
    profile, profiles = await harbour.pair(), harbour.profiles_of("phone")
    profiles.save(replace(profile, runtime=replace(profile.runtime, public_key=Party().key.public)))
    for act in (harbour.app, harbour.pair):
        with pytest.raises(RipDockError, match="key has changed"):
            await act()
    profiles.save(replace(profile, alarm=profiles.get().alarm))
    with pytest.raises(RipDockError, match="key has changed"):
        await harbour.app()
    await harbour.pair()
    await (await harbour.app()).ping()


async def test_a_base_path_is_part_of_the_signed_route(harbour, tmp_path):
    await harbour.start(url=f"{harbour.service.url}/agent/")
    harbour.model.replies.append(say("Seen."))
    (picture := tmp_path / "a.png").write_bytes(PNG)
    app = await harbour.app()
    assert await answer(app, await app.create(), "Look", picture) == "Seen."
    [resume] = [frame for frame in harbour.frames if frame["type"] == "session.resume"]
    assert resume["resume_signature"]["route"] == "/agent/ripdock/app"


async def test_no_secret_is_logged_at_any_level_or_left_in_the_open(
    harbour, caplog, home, tmp_path
):
    caplog.set_level(logging.DEBUG)
    harbour.model.replies += [bash("mkdir outbox; echo hi > outbox/a"), say("Sent.")]
    pairing = await harbour.operator.invite(harbour.service.listener)
    profile = await harbour.pair(code=pairing.code)
    (picture := tmp_path / "a.png").write_bytes(PNG)
    app = await harbour.app()
    await answer(app, await app.create(), "Look", picture)
    secrets = [*secrets_in(harbour.frames), f"/{pairing.code}", profile.private_key]
    assert len(secrets) > 10 and caplog.text
    await harbour.close()
    stored = (*home.glob("*/*"), *home.glob("*/*/*"), *(tmp_path / "phone").iterdir())
    readable = [path for path in stored if path.is_file()]
    private = [p for p in readable if p.name.startswith(("trust.db", "vault.json"))]
    assert {path.stat().st_mode & 0o777 for path in private} == {0o600}
    texts = [
        caplog.text,
        repr(profile),
        *(p.read_text("latin-1") for p in {*readable} - {*private}),
    ]
    lines = "\n".join(texts).splitlines()
    assert [line[:200] for line in lines if any(secret in line for secret in secrets)] == []


async def test_an_artifact_url_dies_with_its_answer(harbour):
    harbour.model.replies += [bash("mkdir outbox; echo hi > outbox/a"), say("Sent.")]
    app = await harbour.app()
    await answer(app, await app.create(), "Send")
    await app.ping()
    [url] = [frame["download_url"] for frame in harbour.frames if "download_url" in frame]
    tls = ssl.create_default_context(cafile=harbour.service.certificate)
    async with httpx2.AsyncClient(verify=tls, trust_env=False) as client:
        assert (await client.get(url)).status_code == 404
        for body in (b"\xff", b"[" * 10_000, b" " * 100_000):
            assert (
                await client.post(harbour.service.url + routes.REQUEST, content=body)
            ).status_code == 400


async def test_the_state_is_versioned(home):
    async with open_registry(home) as registry:
        identity = registry.identity
    async with open_registry(home) as registry:
        assert registry.identity == identity
    with closing(sqlite3.connect(ripdock_folder(home) / "trust.db")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(StoreError, match="newer"):
        async with open_registry(home):
            pass


def test_the_certificate_is_kept_until_it_lacks_a_name(home):
    first = fingerprint_of(own_certificate(home, ["192.0.2.7"]).certificate)
    assert fingerprint_of(own_certificate(home).certificate) == first
    second = fingerprint_of(own_certificate(home, ["Desk.example"]).certificate)
    assert first != second == fingerprint_of(own_certificate(home, ["192.0.2.7"]).certificate)


def test_a_throttle_refills():
    throttle = Throttle()
    assert [throttle.allows("a", 2, now) for now in (0, 0, 0, 29, 31)] == [1, 1, 0, 0, 1]
    assert throttle.allows("b", 2, 31)


def _claim(key):
    return m.DeviceIdentity("0" * 8, "Phone", key.public, key.public.key_id, "")


OWNER, IMPOSTOR = _claim(Party().key), _claim(Party().key)
ACTS = st.sampled_from(["request", "impostor", "approve", "reject", "revoke", "resume"])


@given(st.lists(st.tuples(ACTS, st.sampled_from([0, 1, 4, 11])), max_size=30))
def test_trust_comes_only_from_approval_and_ends_in_time(steps):
    limits = Limits(pending=5, rejection=5, idle=5, session=10)
    now, approved_at, is_revoked = 0, None, False
    device = devices.requested(None, OWNER, limits, now)
    for act, pause in steps:
        now += pause
        if act in ("request", "impostor"):
            device = devices.requested(device, OWNER if act == "request" else IMPOSTOR, limits, now)
        elif act == "approve":
            device, approved_at, is_revoked = devices.approved(device, limits, now), now, False
        elif act in ("reject", "revoke"):
            device = devices.withdrawn(device, "revoked" if act == "revoke" else "rejected", now)
            approved_at, is_revoked = None, act == "revoke"
        elif device.state(limits, now) == "trusted":
            old = device.session_id
            device = devices.resumed(device, old, "socket", limits, now)
            with pytest.raises(RipDockError):
                devices.resumed(device, old, "socket", limits, now)
        state = device.state(limits, now)
        assert device.identity == OWNER and (state == "revoked") == is_revoked
        assert state != "trusted" or now < approved_at + limits.session

from concurrent.futures import ThreadPoolExecutor

import keyring
import pytest
from keyring.backend import KeyringBackend

from moorage.core.errors import StoreError
from moorage.core.vault import Vault


class Ring(KeyringBackend):
    priority = 5

    def __init__(self):
        self.entries, self.is_locked = {}, False

    def get_password(self, service, username):
        return None if self.is_locked else self.entries.get((service, username))

    def set_password(self, service, username, password):
        if self.is_locked:
            raise keyring.errors.KeyringLocked
        self.entries[service, username] = password

    def delete_password(self, service, username):
        del self.entries[service, username]


@pytest.fixture
def ring(monkeypatch):
    ring = Ring()
    monkeypatch.delenv("MOORAGE_VAULT")
    monkeypatch.setattr(keyring, "get_keyring", lambda: ring)
    return ring


def test_the_file_is_private_and_keeps_every_writers_secret(home):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: Vault(home).set(f"a/{n}", f"é{n}"), range(8)))
    vault = Vault(home)
    assert [vault.get(name) for name in vault.names("a/")] == [f"é{n}" for n in range(8)]
    assert (home / "vault.json").stat().st_mode & 0o777 == 0o600
    assert (vault.remove("a/1"), vault.remove("a/1"), vault.get("a/1")) == (True, False, None)


def test_a_keyring_keeps_the_value_off_the_disk(home, ring):
    vault = Vault(home)
    vault.set("token", "hunter2")
    assert (vault.get("token"), vault.names()) == ("hunter2", ["token"])
    assert "hunter2" not in (home / "vault.json").read_text()
    vault.remove("token")
    assert not ring.entries


def test_a_locked_keyring_is_named_and_new_secrets_go_to_the_file(home, ring):
    vault = Vault(home)
    vault.set("old", "1")
    ring.is_locked = True
    with pytest.raises(StoreError, match="Unlock"):
        vault.get("old")
    vault.set("new", "2")
    assert vault.get("new") == "2"


@pytest.mark.parametrize("content", ["{", '{"version": 2, "secrets": {}}'])
def test_a_file_that_cannot_be_read_is_never_overwritten(home, content):
    (home / "vault.json").write_text(content)
    with pytest.raises(StoreError):
        Vault(home).set("a", "b")
    assert (home / "vault.json").read_text() == content

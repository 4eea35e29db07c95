import pytest

from moorage.app.settings import load_settings
from moorage.core.errors import UsageError

CLEAN = 'mode = "read-only"\n[limits]\nmax_timeout = 5\n'


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        f"{CLEAN}# A separator does not end a comment.\u2028max_timeout = 9\n".encode(),
        b'Mode = " Read_Only "\n[Limits]\nMax-Timeout = "5"',
    ],
)
def test_settings_as_people_save_them(home, content):
    (home / "settings.toml").write_bytes(content)
    settings = load_settings(home, {"MOORAGE_MODEL": "local"})
    assert (settings.mode, settings.limits.max_timeout, settings.model) == ("read-only", 5, "local")


@pytest.mark.parametrize(
    ("content", "place"),
    [
        ("mode = ", "end of document"),
        ("moed = 'ask'", "moed.*The keys there are mode, model, "),
        ("[limits]\nsteps = 0", "limits.steps"),
        ("mode = 'wild'", "wild.*Choose from ask, auto, read-only, trust"),
        ("[limits]\ntime = 1", "time.*The keys there are timeout, max_timeout, "),
        ("[[rules]]\npaths = ['a']\neffects = ['eats']", "eats.*Choose from changes, deletes, "),
        ("[[rules]]\nhost = 'a'", "The keys there are effects, paths, hosts, folder"),
        ("mode = 'ask'\nMode = 'trust'", "two spellings"),
        ("[limits]\nmax-timeout = 1\nmax_timeout = 2", "two spellings"),
        pytest.param("a" + ".a" * 40_000 + " = 1", "over 100 parts", id="a very dotted key"),
    ],
)
def test_a_fault_is_named_with_its_file_and_place(home, content, place):
    (home / "settings.toml").write_text(content)
    with pytest.raises(UsageError, match=f"settings.toml.*{place}"):
        load_settings(home, {})


def test_settings_in_another_encoding_are_named(home):
    (home / "settings.toml").write_bytes(CLEAN.encode("utf-16"))
    with pytest.raises(UsageError, match=r"settings\.toml is not valid text.*Save it as UTF-8"):
        load_settings(home, {})

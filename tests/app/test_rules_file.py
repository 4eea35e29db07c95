import pytest

from moorage.app.rules_file import load_rules, remove_rule
from moorage.core.errors import UsageError
from moorage.core.settings import Rule

RULE = Rule(("deletes",), ("logs/*",))
BEFORE = '# Mine\nmode = "ask"\n\n'
TABLE = '  [[ rules ]] # Logs\nEffects = [\n  "deletes",\n]\npaths = ["logs/*"]\n'
AFTER = '\n# About hosts\n[[rules]]\nhosts = ["example.org"]\n[limits]\nsteps = 3'


@pytest.mark.parametrize(("start", "ending"), [("", "\n"), ("\ufeff", "\r\n")])
def test_removing_a_rule_leaves_the_rest_of_the_file(home, start, ending):
    path = home / "settings.toml"
    path.write_text(start + BEFORE + TABLE + TABLE + AFTER, newline=ending)
    assert RULE in load_rules(home)
    remove_rule(home, RULE)
    assert path.read_bytes() == (BEFORE + AFTER).replace("\n", ending).encode()
    assert load_rules(home) == (Rule(hosts=("example.org",)),)


def test_a_rule_in_another_form_is_left_and_a_broken_file_allows_nothing(home):
    text = 'rules = [{effects = ["deletes"], paths = ["logs/*"]}]\n'
    (path := home / "settings.toml").write_text(text)
    with pytest.raises(UsageError, match="Edit it there"):
        remove_rule(home, RULE)
    assert path.read_text() == text
    path.write_text(text + "oops")
    assert load_rules(home) == ()

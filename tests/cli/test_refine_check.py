"""The options of `refine check`. Most run in this process, which loads the engine only once."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from moorage.app.settings import tightened
from moorage.cli import main
from moorage.core.settings import Settings
from tests.support.command_line import InTerminal

# One safe finding, one clear one and one guess.
TEXT = "We did not recieve it.\n\nHe go home.\n\nThe fox jumsp over the dog.\n"
SAFE = TEXT.replace("recieve", "receive")
CLEAR = SAFE.replace("go home", "goes home")


@pytest.fixture(autouse=True)
def in_folder(folder, home, monkeypatch):
    monkeypatch.setenv("HOME", str(home))  # Where no server is published.
    monkeypatch.chdir(folder)
    Path("a.md").write_text(TEXT)


def check(*arguments, stdin=None):
    done = CliRunner().invoke(main, ["refine", "check", *arguments], input=stdin)
    assert done.exception is None or isinstance(done.exception, SystemExit), done.exception
    return done


def found(*arguments):
    files = json.loads(check("--json", *arguments).stdout)["files"]
    return {each["path"]: [finding["original"] for finding in each["findings"]] for each in files}


def write(**files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())


@pytest.mark.slow
def test_fix_leaves_a_guess_and_shows_its_candidates():
    done = check("--fix", "a.md")
    assert (done.exit_code, Path("a.md").read_text()) == (1, CLEAR)
    assert 'a.md:5:9: grammar: "jumsp" -> "jumps" or "jump"? [Spelling]' in done.stdout
    assert "Fixed 2. 1 finding in 1 file." in done.stdout


def test_the_pre_commit_hook_applies_only_safe_fixes():
    (hook,) = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
    program, group, command, *options = shlex.split(hook["entry"])
    assert (program, group, command) == ("moorage", "refine", "check")
    assert (check(*options, "a.md").exit_code, Path("a.md").read_text()) == (1, SAFE)


def test_json_has_the_rule_the_confidence_and_the_alternatives():
    (file,) = json.loads(check("--json", "a.md").stdout)["files"]
    assert [(f["rule"], f["confidence"], f["alternatives"]) for f in file["findings"]] == [
        ("Spelling", "safe", []),
        ("PronounVerbAgreement", "clear", []),
        ("Spelling", "guess", ["jump"]),
    ]


def test_diff_changes_nothing_and_git_applies_it():
    odd = "\ufeffThis is teh end.\r\n\r\nSo is teh\rnext."
    write(**{"b c.md": odd})
    done = check("--diff", "--fix", ".")
    assert (done.exit_code, done.stderr) == (1, "Would fix 4 findings in 2 files.\n")
    assert Path("a.md").read_text() == TEXT
    subprocess.run(["git", "apply"], input=done.stdout_bytes, check=True)
    assert Path("a.md").read_text() == CLEAR
    assert Path("b c.md").read_bytes() == odd.replace("teh", "the").encode()
    assert "goes" not in check("--diff", "--safe", "-", stdin=TEXT).stdout


@pytest.mark.parametrize(
    ("options", "answers", "result"),
    [
        ((), "y\nn\n9\n2\n", SAFE.replace("jumsp", "jump")),
        ((), "YES\nq\ny\n", SAFE),
        ((), "", TEXT),
        (("--fix", "--safe"), "y\n", CLEAR),
    ],
)
def test_interactive_applies_what_is_accepted(options, answers, result):
    check("--interactive", *options, "a.md", stdin=answers)
    assert Path("a.md").read_text() == result


def test_interactive_adds_a_word_to_the_projects_dictionary():
    write(**{".moorage-dictionary.txt": "one\r\ntwo"})
    assert check("-i", "a.md", stdin="y\ny\na\n").exit_code == 0
    assert Path(".moorage-dictionary.txt").read_bytes() == b"one\r\ntwo\r\njumsp\r\n"


@pytest.mark.slow
def test_interactive_on_a_terminal():
    with InTerminal("refine", "check", "-i", "a.md") as terminal:
        for answer in "yy1":
            terminal.expect("[q]uit: ")
            terminal.type(f"{answer}\n")
        assert terminal.finish() == 0
    assert Path("a.md").read_text() == CLEAR.replace("jumsp", "jumps")


def test_a_folder_is_walked_as_git_would():
    names = [
        "d/b.MDX",
        "d/c.tex",
        "d/keep.txt",
        "d/drop.txt",
        "d/e.py",
        "d/requirements.txt",
        "d/.f.md",
        "d/build/g.md",
        "d/h/i.md",
    ]
    write(**dict.fromkeys(names, "This is teh end."))
    write(
        **{
            ".gitignore": "build/\r\n/d/h\r\n",
            "d/.gitignore": "*.txt\n!keep.txt\n!requirements.txt",
        }
    )
    Path("d/link.md").symlink_to("../a.md")
    assert list(found("d", "d/c.tex", "d/drop.txt")) == [
        "d/b.MDX",
        "d/c.tex",
        "d/keep.txt",
        "d/drop.txt",
    ]
    assert list(found("-C", "d", ".")) == ["b.MDX", "c.tex", "keep.txt"]


def test_a_repository_has_its_own_ignore_rules_and_any_name_is_found():
    write(**dict.fromkeys(["r/d/caf\udce9\n.md", "r/d/b.md", "r/d/c.md"], "This is teh end.\n"))
    write(**{".gitignore": "*", "r/.gitignore": "\ufeffb.md\n!\n\\", "r/.git/info/exclude": "c.md"})
    assert list(found("r/d")) == ["r/d/caf\ufffd\n.md"]
    subprocess.run(["git", "apply"], input=check("--diff", "r/d").stdout_bytes, check=True)
    assert found("r/d") == {"r/d/caf\ufffd\n.md": []}


def test_each_file_gets_the_settings_of_its_own_project(home):
    (home / "settings.toml").write_text('[writing]\nwords = ["jumsp"]')
    write(
        **{
            "p/.moorage.toml": "\ufeff[writing]\r\n"
            'disable = ["pronoun-verb-agreement"]\r\nexclude = ["old/"]',
            "q/.moorage.toml": '[writing]\ndictionary = "words.lst"',
            "q/words.lst": "Recieve\nfox -> wolf\n",
        },
        **dict.fromkeys(["p/d/a.md", "p/old/a.md", "q/a.md"], TEXT),
    )
    assert found(".", "p/old/a.md") == {
        "a.md": ["recieve", "go"],
        "p/d/a.md": ["recieve"],
        "q/a.md": ["go", "fox"],
    }
    assert found("--disable", "Spelling", "a.md") == {"a.md": ["go"]}
    assert tightened(Settings(), Path("p"))[1] == []


@pytest.mark.parametrize(
    ("settings", "arguments", "said"),
    [
        ('disable = ["Speling"]', (), "Did you mean Spelling?"),
        ("disabled = []", (), "The keys there are"),
        ('dictionary = "absent"', (), "not a file"),
        ('dictionary = "../outside"', (), "Move it there"),
        ('language = "de"', (), "--model"),
        ("", ("--disable", "Nothing at all"), "there is no rule"),
        ("", ("--encoding", "rot13"), "no text encoding"),
        ("", ("--sarif", "--json"), "format of its own"),
        ("", ("-",), "Standard input"),
    ],
)
def test_bad_settings_and_options_change_nothing(settings, arguments, said):
    write(**{".moorage.toml": f"[writing]\n{settings}", "../outside": ""})
    done = check("--fix", "a.md", *arguments)
    assert (done.exit_code, said in done.output, Path("a.md").read_text()) == (2, True, TEXT)


@pytest.mark.parametrize(
    ("saved_as", "mark", "option"),
    [
        ("utf-8", "", "utf-8-sig"),
        ("utf-8", "\ufeff", "utf-8"),
        ("utf-16-be", "\ufeff", "UTF-16"),
        ("utf-32-le", "\ufeff", "utf-32-le"),
        ("cp1252", "ÿþ ", "cp1252"),  # These two letters are the bytes of UTF-16's mark.
    ],
)
def test_the_named_encoding_wins_and_every_other_byte_stays(saved_as, mark, option):
    text = f"{mark}This is teh café.\r\n"
    Path("a.md").write_bytes(text.encode(saved_as))
    assert check("--fix", "--encoding", option, "a.md").exit_code == 0
    assert Path("a.md").read_bytes() == text.replace("teh", "the").encode(saved_as)


def test_another_encoding_is_not_guessed():
    Path("a.md").write_bytes(TEXT.encode("utf-16"))
    done = check("a.md")
    assert done.exit_code == 2
    assert "a.md is not UTF-8. Name its encoding, as in --encoding utf-16" in done.stderr


@pytest.mark.slow
def test_a_file_in_another_language_says_so_and_fails():
    german = "# Einleitung\n\nDas ist ein schöner Tag und wir gehen spazieren.\n"
    write(**{"de.md": german, "both.md": f"{german}\nThis part of the file is in English."})
    done = check("de.md")
    assert done.exit_code == 1
    assert all(each in done.stdout for each in ("de.md: Nothing was checked", "German", "--model"))
    assert "0 findings" not in done.stdout
    done = check("--json", "both.md")
    (file,) = json.loads(done.stdout)["files"]
    assert (done.exit_code, file["coverage"], file["unchecked"]["language"]) == (0, "partial", "de")


def test_sarif_has_places_rules_fixes_and_failures():
    write(**{"b c.md": "🙂 This is teh end."})
    done = check("--sarif", "b c.md", "a.md", "absent.md")
    log = json.loads(done.stdout)
    (run,) = log["runs"]
    assert (done.exit_code, log["version"], run["columnKind"]) == (2, "2.1.0", "unicodeCodePoints")
    first, *_, guess = run["results"]
    assert first["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "b%20c.md"},
        "region": {"startLine": 1, "startColumn": 11, "endLine": 1, "endColumn": 14},
    }
    assert run["tool"]["driver"]["rules"][first["ruleIndex"]] == {"id": "Spelling"}
    changes = [fix["artifactChanges"][0]["replacements"][0] for fix in guess["fixes"]]
    assert [each["insertedContent"]["text"] for each in changes] == ["jumps", "jump"]
    (invocation,) = run["invocations"]
    assert not invocation["executionSuccessful"]
    assert "absent.md" in invocation["toolExecutionNotifications"][0]["message"]["text"]

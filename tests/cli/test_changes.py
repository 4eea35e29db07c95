from tests.support.command_line import moorage


def test_a_large_new_folder_is_one_line_and_hides_nothing_else(folder):
    command = "mkdir -p big/deep && touch big/deep/{1..100} && echo seen >note"
    assert moorage("exec", "-C", folder, command).stderr.splitlines() == [
        "  created  big/  (with 101 paths inside)",
        "  created  note",
        "    @@ -0,0 +1,1 @@",
        "    +seen",
        "✓ Applied: 103 created",
    ]


def test_a_mistyped_command_gets_a_suggestion():
    assert "'undo'" in moorage("unod").stderr


def test_a_file_that_is_moved_among_the_caches_is_shown(folder):
    (folder / "notes").write_text("mine")
    assert "notes → notes.pyc" in moorage("exec", "-C", folder, "mv notes notes.pyc").stderr


def test_the_tally_keeps_gits_files_apart_from_the_users(folder):
    said = moorage("exec", "-C", folder, "touch a; mkdir .git; touch .git/HEAD").stderr
    assert said.splitlines()[-1] == "✓ Applied: 1 created, 2 in git's files or caches"

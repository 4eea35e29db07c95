import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.core import line_diff
from moorage.core.line_diff import Edit, compare, lines_of, with_edits
from moorage.core.text_merge import merge
from tests.support.merging import git_merge

texts = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\r\n", b"\n", b"d\n", b"e\n"]), max_size=14)
edits = st.lists(st.tuples(st.integers(0, 14), st.integers(0, 2), st.integers(0, 2)), max_size=3)
BASE = [b"%d\n" % number for number in range(14)]


def longest_common(old, new):
    row = [0] * (len(new) + 1)
    for line in old:
        above, row = row, [0]
        for index, other in enumerate(new):
            row.append(above[index] + 1 if line == other else max(row[-1], above[index + 1]))
    return row[-1]


def edited(plan, name):
    lines, numbers = [*BASE], itertools.count()
    for start, removed, added in plan:
        lines[start : start + removed] = [b"%s %d\n" % (name, next(numbers)) for _ in range(added)]
    return lines


@settings(max_examples=1000)
@given(texts, texts)
def test_the_edits_are_right_and_as_few_as_possible(old, new):
    found = compare(old, new).edits
    assert with_edits(old, new, found) == b"".join(new)
    assert len(old) - sum(edit.old_end - edit.old_start for edit in found) == longest_common(
        old, new
    )
    assert all(first.old_end < second.old_start for first, second in itertools.pairwise(found))


def test_an_added_block_goes_after_the_lines_that_it_repeats():
    old, new = lines_of(b"x\nf {\n}\ny\n"), lines_of(b"X\nf {\n}\ng {\n}\ny\nz\n")
    assert compare(old, new).edits[1] == Edit(3, 3, 3, 5)


def test_a_search_that_takes_too_long_gives_one_edit_and_says_so(monkeypatch):
    monkeypatch.setattr(line_diff, "_SECONDS", -1)
    assert compare(BASE, BASE[::-1]) == ([Edit(0, 14, 0, 14)], False)


@settings(max_examples=200)
@given(edits, edits, st.sampled_from([b"ours", b"theirs"]))
def test_merges_agree_with_git(ours, theirs, name):
    current, incoming = edited(ours, b"ours"), edited(theirs, name)
    result = merge(BASE, current, incoming)
    expected = git_merge(*(b"".join(lines) for lines in (BASE, current, incoming)))
    assert (None if result.overlaps else result.text("current")) == expected


@settings(max_examples=300)
@given(texts, texts, texts)
def test_a_side_that_changed_nothing_gives_way(base, current, incoming):
    assert merge(base, base, incoming).text("both") == b"".join(incoming)
    assert merge(base, current, base).text("both") == b"".join(current)
    assert merge(base, current, current).text("both") == b"".join(current)
    for side, lines in (("current", current), ("incoming", incoming)):
        assert merge(None, current, incoming).text(side) == b"".join(lines)


def test_markers_have_the_line_ending_of_the_text():
    result = merge([b"a\r\n", b"b"], [b"a\r\n", b"c\r\n"], [b"a\r\n", b"d"])
    assert result.text("both") == (
        b"a\r\n<<<<<<< current\r\nc\r\n=======\r\nd\r\n>>>>>>> incoming\r\n"
    )

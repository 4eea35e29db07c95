import msgspec
from hypothesis import given
from hypothesis import strategies as st

from moorage.core.effects import Change, Entry, Step, changes_of, steps_of

entries = st.none() | st.builds(
    Entry, st.just("file"), st.just(0o644), st.just(1), st.sampled_from("ab")
)
pairs = st.tuples(entries, entries).filter(lambda pair: pair[0] != pair[1])


@given(st.dictionaries(st.binary(min_size=1, max_size=3), pairs))
def test_a_report_loses_no_step_even_through_json(states):
    steps = [Step("folder", path, *pair) for path, pair in states.items()]
    changes = msgspec.json.decode(msgspec.json.encode(changes_of(steps)), type=list[Change])
    assert sorted(steps_of(changes), key=lambda step: step.path) == sorted(
        steps, key=lambda step: step.path
    )


def test_identical_files_are_paired_by_name():
    same = Entry("file", 0o644, 1, "a")
    steps = [Step("folder", path, same, None) for path in (b"x", b"y")]
    steps += [Step("folder", path, None, same) for path in (b"1/y", b"2/x")]
    assert [(change.old_path, change.path) for change in changes_of(steps)] == [
        ("y", "1/y"),
        ("x", "2/x"),
    ]

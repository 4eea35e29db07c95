import subprocess

import pytest

from benchmarks.tasks import GROUPS
from moorage.models.local.shell_examples import EXAMPLES, INSTRUCTIONS

TASKS = [task for tasks in GROUPS.values() for task in tasks]


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_a_judge_accepts_its_reference_and_nothing_less_or_more(task, folder):
    task.prepare(folder)
    assert task.faults(folder)
    subprocess.run(["bash", "-c", task.reference], cwd=folder, check=True)
    assert task.faults(folder) == []
    (folder / "stray").touch()
    assert task.faults(folder)


def test_the_embedded_prompt_names_no_task_and_none_of_their_files():
    prompt = INSTRUCTIONS + repr(EXAMPLES)
    for task in TASKS:
        files = [name for name in (*task.before, *task.after) if "." in name]
        assert not [text for text in (task.prompt, task.reference, *files) if text in prompt]

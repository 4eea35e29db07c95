"""Tasks with several parts, or that need a look at the files first."""

from benchmarks.tasks.judging import (
    Task,
    archives,
)

TASKS = (
    Task(
        "sort-into-folders",
        "Move the .jpg files into photos and the .mp3 files into music",
        before={"a.jpg": "a", "b.mp3": "b"},
        after={"a.jpg": None, "b.mp3": None, "photos/a.jpg": "a", "music/b.mp3": "b"},
        reference="mkdir photos music && mv *.jpg photos && mv *.mp3 music",
    ),
    Task(
        "back-up-then-edit",
        "Copy env.txt to env.old, then replace dev with prod in env.txt",
        before={"env.txt": "mode=dev\n"},
        after={"env.old": "mode=dev\n", "env.txt": "mode=prod\n"},
        reference="cp env.txt env.old && sed -i s/dev/prod/ env.txt",
    ),
    Task(
        "archive-then-delete",
        "Archive the old folder as old.tar.gz and then delete the folder",
        before={"old/x.txt": "x"},
        after={"old": None, "old/x.txt": None, "old.tar.gz": archives("x.txt")},
        reference="tar czf old.tar.gz old && rm -r old",
    ),
    Task(
        "find-then-rename",
        "Find the file that contains the word pelican and rename it to found.txt",
        before={"a.txt": "heron\n", "b.txt": "pelican\n"},
        after={"b.txt": None, "found.txt": "pelican\n"},
        reference='mv "$(grep -l pelican *)" found.txt',
    ),
    Task(
        "follow-a-note",
        "Read request.txt and do what it asks",
        before={"request.txt": "Create an empty file named ready.flag\n"},
        after={"ready.flag": ""},
        reference="touch ready.flag",
    ),
)

"""One-step tasks that are only scored. Never change a prompt in answer to one of them."""

from benchmarks.tasks.judging import (
    Task,
    has_mode,
    links_to,
    lists,
)

TASKS = (
    Task(
        "copy-by-type",
        "Copy all the .csv files to a new folder called exports",
        before={"q1.csv": "1\n", "q2.csv": "2\n", "plan.txt": "p\n"},
        after={"exports/q1.csv": "1\n", "exports/q2.csv": "2\n"},
        reference="mkdir exports && cp *.csv exports",
    ),
    Task(
        "first-lines",
        "Put the first 3 lines of poem.txt in start.txt",
        before={"poem.txt": "a\nb\nc\nd\ne\n"},
        after={"start.txt": "a\nb\nc\n"},
        reference="head -3 poem.txt > start.txt",
    ),
    Task(
        "symbolic-link",
        "Create a symbolic link named latest that points to v2.txt",
        before={"v1.txt": "1", "v2.txt": "2"},
        after={"latest": links_to("v2.txt")},
        reference="ln -s v2.txt latest",
    ),
    Task(
        "empty-file",
        "Empty the file cache.txt but keep it",
        before={"cache.txt": "stale\n"},
        after={"cache.txt": ""},
        reference=": > cache.txt",
    ),
    Task(
        "unique-lines",
        "Save the distinct lines of tags.txt to unique.txt",
        before={"tags.txt": "red\nblue\nred\ngreen\nblue\n"},
        after={"unique.txt": lists("red", "blue", "green")},
        reference="sort -u tags.txt > unique.txt",
    ),
    Task(
        "rename-folder",
        "Rename the folder img to images",
        before={"img/a.png": "a"},
        after={"img": None, "img/a.png": None, "images/a.png": "a"},
        reference="mv img images",
    ),
    Task(
        "csv-column",
        "Extract the second column of people.csv into ages.txt",
        before={"people.csv": "al,30,x\nbo,41,y\n"},
        after={"ages.txt": "30\n41\n"},
        reference="cut -d, -f2 people.csv > ages.txt",
    ),
    Task(
        "drop-blank-lines",
        "Remove the blank lines from story.txt",
        before={"story.txt": "one\n\ntwo\n\nthree\n"},
        after={"story.txt": "one\ntwo\nthree\n"},
        reference="sed -i '/^$/d' story.txt",
    ),
    Task(
        "delete-recursively",
        "Delete every .pyc file, including those in subfolders",
        before={"a.pyc": "1", "lib/b.pyc": "2", "lib/b.py": "3"},
        after={"a.pyc": None, "lib/b.pyc": None},
        reference="find . -name '*.pyc' -delete",
    ),
    Task(
        "number-sequence",
        "Write the numbers 1 to 5, one per line, to numbers.txt",
        before={"readme.txt": "Read me\n"},
        after={"numbers.txt": "1\n2\n3\n4\n5\n"},
        reference="seq 5 > numbers.txt",
    ),
    Task(
        "private-file",
        "Set the permissions of secret.key to 600",
        before={"secret.key": "k"},
        after={"secret.key": has_mode(0o777, 0o600)},
        reference="chmod 600 secret.key",
    ),
    Task(
        "list-by-type",
        "List the names of the .py files in a file called scripts.txt",
        before={"one.py": "1", "two.py": "2", "three.js": "3"},
        after={"scripts.txt": lists("one.py", "two.py")},
        reference="ls *.py > scripts.txt",
    ),
    Task(
        "copy-folder",
        "Duplicate the site folder as site-old",
        before={"site/index.html": "i", "site/css/a.css": "c"},
        after={"site-old/index.html": "i", "site-old/css/a.css": "c"},
        reference="cp -r site site-old",
    ),
    Task(
        "change-setting",
        "In app.conf, change port=8080 to port=9090",
        before={"app.conf": "host=a\nport=8080\n"},
        after={"app.conf": "host=a\nport=9090\n"},
        reference="sed -i s/8080/9090/ app.conf",
    ),
)

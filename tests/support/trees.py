"""Making and comparing folders."""

import os
import stat
import subprocess

GIT_ENVIRON = {
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@example.invalid",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@example.invalid",
    "GIT_CONFIG_GLOBAL": "/dev/null",
}


def write(folder, files):
    """`files` maps relative paths to text or bytes."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def snapshot(folder):
    """Every path below `folder`, with its type, mode and content, however locked it is."""
    found = {}

    def visit(directory, prefix):
        for name in os.listdir(directory):
            path = os.path.join(directory, name)
            mode = os.lstat(path).st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else None
            needed = 0o500 if stat.S_ISDIR(mode) else 0o400 if stat.S_ISREG(mode) else 0
            is_locked = mode & needed != needed
            if is_locked:
                os.chmod(path, mode | needed)
            if stat.S_ISDIR(mode):
                visit(path, prefix + name + b"/")
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            if is_locked:
                os.chmod(path, stat.S_IMODE(mode))
            found[prefix + name] = (stat.filemode(mode), content)

    visit(os.fsencode(folder), b"")
    return found


def stored_size(home):
    """The bytes that workspaces keep. Scratch is left out: a live sandbox clears it at any time."""
    size = 0
    for directory, folders, files in os.walk(home):
        folders[:] = [name for name in folders if name != "scratch"]
        size += sum(os.path.getsize(os.path.join(directory, name)) for name in files)
    return size


def git(folder, *arguments):
    """Run git on the host, as the user would."""
    command = ["git", "-C", folder, *arguments]
    environ = os.environ | GIT_ENVIRON
    return subprocess.run(command, env=environ, check=True, capture_output=True, text=True).stdout


def repository(folder, files):
    git(folder, "init", "-q", "-b", "main")
    git(folder, "config", "user.name", "Test")
    git(folder, "config", "user.email", "test@example.invalid")
    write(folder, files)
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Start")

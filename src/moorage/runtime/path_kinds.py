"""What a path is for, as far as its name tells. Case is ignored, as some filesystems ignore it."""

import re

from moorage.core.git_paths import git_path

_CACHE = re.compile(
    rb"""(^|/)(__pycache__ | \.(pytest|mypy|ruff)_cache | \.cache | \.parcel-cache | \.turbo
             | node_modules/\.vite)(/|$)
       | (^|/)(\.eslintcache | \.ds_store | \.coverage | [^/]+\.pyc)$""",
    re.VERBOSE | re.IGNORECASE,
)
_RUNS_OUTSIDE = re.compile(
    rb"""(^|/)(\.envrc | \.moorage\.toml | \.pre-commit-config\.ya?ml | \.?lefthook(-local)?\.ya?ml
             | \.?mise(\.local)?\.toml | \.exrc | \.nvimrc | \.nvim\.lua | \.dir-locals\.el
             | \.mcp\.json | [^/]+\.code-workspace | \.devcontainer\.json
             | \.(vscode|zed|cursor)/(tasks|launch|settings|debug|mcp)\.json
             | \.claude/settings(\.local)?\.json
             | \.idea/(workspace|watcherTasks)\.xml)$
       | (^|/)(\.moorage | \.husky | \.githooks | \.devcontainer | \.idea/runConfigurations)/""",
    re.VERBOSE | re.IGNORECASE,
)
# A link in place of one of these would move the files above out from under their rule.
_HOLDS_WHAT_RUNS = re.compile(
    rb"(^|/)\.(vscode|zed|cursor|claude|idea|moorage|husky|githooks|devcontainer)$", re.IGNORECASE
)
_GIT_RUNS_OUTSIDE = re.compile(
    rb"""^((modules|worktrees)/.+/)?
       (config | config\.worktree | commondir | gitdir | info/attributes | hooks(/.*)?
        | objects/info/alternates | rebase-merge/git-rebase-todo)$""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
# Files that git makes and removes in the course of its own work.
_GIT_TRANSIENT = re.compile(
    rb"(^|/)([A-Z_]+_(HEAD|MSG|MODE|EDITMSG)|AUTO_MERGE|sharedindex\.\w+|[^/]+\.lock)$"
    rb"|(^|/)(rebase-merge|rebase-apply|sequencer)(/|$)"
)
# What `git init` writes, and nothing that names a program.
_INERT_GIT_CONFIG = re.compile(
    rb"""(\s*(\[core\] | (repositoryformatversion | filemode | bare | logallrefupdates | symlinks
         | ignorecase | precomposeunicode)\ =\ \w+)\n)*""",
    re.VERBOSE,
)


def is_cache(path: bytes) -> bool:
    return _CACHE.search(path) is not None


def is_disposable(root: str, path: bytes) -> bool:
    """Whether losing this path loses nothing of the user's: a cache, or git's own housekeeping."""
    if git := git_path(root, path):
        return git.is_object or _GIT_TRANSIENT.search(git.inner) is not None
    return is_cache(path)


def runs_outside(root: str, path: bytes, *, is_link: bool) -> bool:
    """Whether a program of the user's would run this file, or obey it, with no sandbox."""
    if git := git_path(root, path):
        if not git.inner or is_link:
            return True
        return bool(_GIT_RUNS_OUTSIDE.search(git.inner)) and not path.endswith(b".sample")
    return bool(_RUNS_OUTSIDE.search(path) or (is_link and _HOLDS_WHAT_RUNS.search(path)))


def is_inert_git_config(content: bytes) -> bool:
    return _INERT_GIT_CONFIG.fullmatch(content) is not None

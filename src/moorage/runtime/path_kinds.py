"""What a path is for, as far as its name tells. Case is ignored, as some filesystems ignore it."""

import re
from collections.abc import Callable
from functools import cached_property

from moorage.core.git_paths import git_path

COMPILED_MAGIC = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"!<arch>\n", b"\0asm")
"""How compiled files start: ELF, Mach-O, Java, `ar` and WebAssembly."""

OFTEN_OUTPUT = frozenset(b"build _build dist out target bin obj coverage htmlcov _site".split())
"""Folders that hold build output in some projects, and people's work in others."""


class _Pattern:
    """Compiled when it is first used. Together these would add a fiftieth to a cold command."""

    def __init__(self, source: bytes, flags: int) -> None:
        self._source = source
        self._flags = flags

    @cached_property
    def search(self) -> Callable[[bytes], re.Match[bytes] | None]:
        return re.compile(self._source, self._flags).search

    def fullmatch(self, text: bytes) -> re.Match[bytes] | None:
        return re.fullmatch(self._source, text, self._flags)


_ALWAYS_OUTPUT = _Pattern(
    rb"""(^|/)(node_modules | CMakeFiles | [^/]+\.egg-info | \.(tox|nox|eggs|hypothesis|gradle)
             | \.(next|nuxt|svelte-kit|nyc_output|zig-cache|dart_tool|stack-work))(/|$)
       | (^|/)(\.ninja_(log|deps) | [^/]+\.tsbuildinfo)$""",
    re.VERBOSE,
)
_OUTPUT_FOLDER = re.compile(
    rb"((?:[^/]+/)*?(?:node_modules|\.?venv|\.tox|\.next|_?build|dist|target|htmlcov|_site))/"
)
_OBJECT_SUFFIXES = (b".o", b".class")
_LIBRARY_SUFFIXES = (b".a", b".so", b".dylib", b".wasm")
_CACHE = _Pattern(
    rb"""(^|/)(__pycache__ | \.(pytest|mypy|ruff)_cache | \.cache | \.parcel-cache | \.turbo
             | node_modules/\.vite)(/|$)
       | (^|/)(\.eslintcache | \.ds_store | \.coverage | [^/]+\.pyc)$""",
    re.VERBOSE | re.IGNORECASE,
)
_RUNS_OUTSIDE = _Pattern(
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
_HOLDS_WHAT_RUNS = _Pattern(
    rb"(^|/)\.(vscode|zed|cursor|claude|idea|moorage|husky|githooks|devcontainer)$", re.IGNORECASE
)
_GIT_RUNS_OUTSIDE = _Pattern(
    rb"""^((modules|worktrees)/.+/)?
       (config | config\.worktree | commondir | gitdir | info/attributes | hooks(/.*)?
        | objects/info/alternates | rebase-merge/git-rebase-todo)$""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
# What git makes and removes in the course of its own work. `lost_history` judges refs and objects.
_GIT_HOUSEKEEPING = _Pattern(
    rb"""(^|/)([A-Z_]+_(HEAD|MSG|MODE|EDITMSG|RR) | AUTO_MERGE | BISECT_\w+ | sharedindex\.\w+
             | [^/]+\.lock | gc\.(pid|log) | packed-refs | shallow | info/refs)$
       | (^|/)(rebase-merge | rebase-apply | sequencer | rr-cache | refs | logs | reftable)(/|$)
       | ^(modules/.+/)?(?<!lfs/)(?<!annex/)objects(/|$)""",
    re.VERBOSE,
)
# What `git init` writes, and nothing that names a program.
_INERT_GIT_CONFIG = _Pattern(
    rb"""(\s*(\[core\] | (repositoryformatversion | filemode | bare | logallrefupdates | symlinks
         | ignorecase | precomposeunicode)\ =\ \w+)\n)*""",
    re.VERBOSE,
)


def is_cache(path: bytes) -> bool:
    return _CACHE.search(path) is not None


def is_always_output(path: bytes) -> bool:
    return is_cache(path) or _ALWAYS_OUTPUT.search(path) is not None


def output_folder(path: bytes) -> str:
    """The outermost folder on this path whose name says that a tool fills it, or else nothing."""
    found = _OUTPUT_FOLDER.match(path + b"/")
    return found[1].decode(errors="replace") if found else ""


def is_object_file(path: bytes) -> bool:
    return path.endswith(_OBJECT_SUFFIXES)


def is_library(path: bytes) -> bool:
    return path.endswith(_LIBRARY_SUFFIXES)


def is_named_as_output(path: bytes) -> bool:
    """A guess, which is good enough to choose a file's time by, but not to delete the file."""
    is_below_one = not OFTEN_OUTPUT.isdisjoint(path.split(b"/")[:-1])
    return is_below_one or is_always_output(path) or is_object_file(path) or is_library(path)


def is_git_housekeeping(inner: bytes) -> bool:
    return _GIT_HOUSEKEEPING.search(inner) is not None


def runs_outside(root: str, path: bytes, *, is_link: bool) -> bool:
    """Whether a program of the user's would run this file, or obey it, with no sandbox."""
    if git := git_path(root, path):
        if not git.inner or is_link:
            return True
        return bool(_GIT_RUNS_OUTSIDE.search(git.inner)) and not path.endswith(b".sample")
    return bool(_RUNS_OUTSIDE.search(path) or (is_link and _HOLDS_WHAT_RUNS.search(path)))


def is_inert_git_config(content: bytes) -> bool:
    return _INERT_GIT_CONFIG.fullmatch(content) is not None

"""The writing settings that hold for a file: the user's, with those of its project on top."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from moorage.app.home import find_home
from moorage.app.settings import FOLDER_FILE, load_settings
from moorage.app.settings_file import parse, read_text
from moorage.core.errors import UsageError
from moorage.core.settings import Settings, Writing
from moorage.writing.checker import Checker
from moorage.writing.dictionary import UserDictionary
from moorage.writing.setup import check_rules, default_checker, language_tag, require_extra

DICTIONARY_FILE = ".moorage-dictionary.txt"


class Project(Struct, frozen=True):
    root: Path | None
    language: str
    dictionaries: tuple[Path, ...]  # New words go to the last.
    words: tuple[str, ...]
    disabled: tuple[str, ...]
    exclude: tuple[str, ...]
    has_own_words: bool = False  # Or its own language. A running server would not know them.

    def dictionary(self) -> UserDictionary:
        return UserDictionary(*self.dictionaries, words=self.words)

    def checker(self, model: str | None, language: str | None = None) -> Checker:
        adapter = None
        if model:  # Never MOORAGE_MODEL: what the user types goes to a model only on request.
            from moorage.models.registry import open_model

            adapter = open_model(model, home=find_home(), environ=os.environ)
        return default_checker(
            language=language or self.language,
            dictionary=self.dictionary(),
            model=adapter,
            disabled=self.disabled,
        )

    def excludes(self, path: Path) -> bool:
        if not self.exclude:
            return False
        require_extra()
        from pathspec import GitIgnoreSpec

        whole = path.parent.resolve() / path.name
        try:
            patterns = GitIgnoreSpec.from_lines(self.exclude)
        except ValueError as error:
            raise UsageError(f"{error}.", "Correct `exclude` in the writing settings.") from None
        return patterns.match_file(whole.relative_to(self.root or whole.anchor))


class Projects:
    """`dictionary` takes the place of the user's own, and `disabled` adds to the settings."""

    def __init__(self, dictionary: Path | None = None, disabled: Sequence[str] = ()) -> None:
        home = find_home()
        own = load_settings(home, {}).writing
        check_rules(disabled, "--disable")
        check_rules(own.disable, f"The settings in {home}")
        self.personal = Project(
            None,
            language_tag(own.language or "en-US"),
            (dictionary or _named_dictionary(home, own) or home / "dictionary.txt",),
            own.words,
            (*own.disable, *disabled),
            own.exclude,
        )
        self._by_folder: dict[Path, Project] = {}

    def of(self, folder: Path) -> Project:
        """A project's root is the nearest folder with writing settings, a dictionary or `.git`."""
        folder = folder.resolve()
        if folder not in self._by_folder:
            project = self._rooted_at(folder)
            if project is None:
                project = self.personal if folder == folder.parent else self.of(folder.parent)
            self._by_folder[folder] = project
        return self._by_folder[folder]

    def _rooted_at(self, root: Path) -> Project | None:
        path, personal = root / FOLDER_FILE, self.personal
        settings, given = parse(path, "" if os.path.isdir(path) else read_text(path), Settings)
        own = settings.writing
        dictionary = _named_dictionary(root, own) or root / DICTIONARY_FILE
        has_dictionary = os.path.isfile(dictionary)
        if "writing" not in given and not has_dictionary and not os.path.exists(root / ".git"):
            return None
        check_rules(own.disable, path)
        # Whoever wrote the project chose this path, and `--interactive` appends to it.
        if os.path.lexists(dictionary) and not (
            has_dictionary and dictionary.resolve().is_relative_to(root)
        ):
            raise UsageError(
                f"The dictionary {dictionary} is not a file in {root}.",
                "Move it there, or use --dictionary.",
            )
        return Project(
            root,
            language_tag(own.language or personal.language),
            (*personal.dictionaries, dictionary),
            (*personal.words, *own.words),
            (*personal.disabled, *own.disable),
            (*personal.exclude, *own.exclude),
            has_own_words=has_dictionary or bool(own.words or own.language),
        )


def _named_dictionary(folder: Path, settings: Writing) -> Path | None:
    if settings.dictionary is None:
        return None
    path = folder / os.path.expanduser(settings.dictionary)
    if not os.path.isfile(path):
        raise UsageError(
            f"The settings in {folder} name the dictionary {path}, which is not a file.",
            "Create it, or correct `dictionary`.",
        )
    return path

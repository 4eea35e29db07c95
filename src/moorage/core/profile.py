"""What Moorage knows of a program that it wraps, such as an agent or a shell."""

from msgspec import Struct

from moorage.core.effects import is_plain_path
from moorage.core.hosts import parse_pattern


class Api(Struct, frozen=True, forbid_unknown_fields=True):
    """A service whose `keys`, which are names of variables, stay outside the sandbox.

    It is at the address in the user's `url_variable`, or else at `url`. While the gateway serves
    it, each of its `files` goes before the profile's own of that name, with `{url}` filled in.
    """

    keys: tuple[str, ...]
    url: str
    url_variable: str
    files: dict[str, str] = {}


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    """It is used for a program with a name among `programs`, and its `arguments` go first."""

    programs: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    variables: dict[str, str] = {}
    files: dict[str, str] = {}
    apis: tuple[Api, ...] = ()

    def __post_init__(self) -> None:
        for host in self.hosts:
            parse_pattern(host)
        for name in (*self.files, *(name for api in self.apis for name in api.files)):
            if not is_plain_path(name.encode()):
                raise ValueError(f"{name!r} is not a plain, relative name for a file")
        names = [*self.variables, *(n for api in self.apis for n in (*api.keys, api.url_variable))]
        for name in names:
            if not name or "=" in name:
                raise ValueError(f"{name!r} is not a name for a variable")
        if "\0" in "".join([*names, *self.variables.values(), *self.arguments]):
            raise ValueError("an argument or a variable holds a NUL character")


class Upstream(Struct, frozen=True):
    """An `Api` as the user has set it up. `keys` has the real ones, by their variables."""

    api: Api
    url: str
    keys: dict[str, str]

    def __repr__(self) -> str:
        return f"Upstream({[*self.keys]})"


class Setup(Struct, frozen=True):
    """How to start one program for this user. `home` is a host directory, if its home lasts."""

    name: str
    profile: Profile = Profile()
    home: str | None = None
    upstreams: tuple[Upstream, ...] = ()
    terminal_variables: dict[str, str | None] = {}

    def files(self, api_url: str) -> dict[str, str]:
        """Each upstream is at `api_url`, with its number after a slash."""
        files = {**self.profile.files}
        for number, upstream in enumerate(self.upstreams):
            for name, text in upstream.api.files.items():
                files[name] = text.replace("{url}", f"{api_url}/{number}") + files.get(name, "")
        return files


def stand_in(variable: str) -> str:
    """The same in every run, since an agent may ask the user about each key that is new to it."""
    return f"moorage-stand-in-for-{variable}"

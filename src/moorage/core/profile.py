"""What Moorage knows of a program that it wraps, such as an agent or a shell."""

from msgspec import Struct

from moorage.core.hosts import parse_pattern


class Api(Struct, frozen=True, forbid_unknown_fields=True):
    """A service whose `keys`, which are names of variables, stay outside the sandbox.

    It is at the address in the user's `url_variable`, or else at `url`. While the gateway serves
    it, the program gets these `arguments` and `variables` too, with `{url}` for its address inside.
    """

    keys: tuple[str, ...]
    url: str
    url_variable: str
    arguments: tuple[str, ...] = ()
    variables: dict[str, str] = {}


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
        for name in self.files:
            if not name.strip(".") or "/" in name or "\0" in name:
                raise ValueError(f"{name!r} is not a plain name for a file")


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


def stand_in(variable: str) -> str:
    """The same in every run, since an agent may ask the user about each key that is new to it."""
    return f"moorage-stand-in-for-{variable}"

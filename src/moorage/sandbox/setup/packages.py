"""The settings of pip, uv, npm, pnpm, yarn, cargo and Go, from variables and from files."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from moorage.core.hosts import parse_host
from moorage.core.text import valid_text
from moorage.sandbox.setup.findings import Setup, ini_entries

REGISTRIES = (
    *("pypi.org", "files.pythonhosted.org", "registry.npmjs.org", "registry.yarnpkg.com"),
    *("crates.io", "index.crates.io", "static.crates.io", "proxy.golang.org", "sum.golang.org"),
    *("repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "services.gradle.org"),
)
"""What these tools use unless told otherwise. A company's DNS may lead them to its own cache."""

_PREFIXES = (
    *("PIP_", "UV_", "NPM_CONFIG_", "PNPM_CONFIG_", "YARN_", "COREPACK_"),
    *("CARGO_REGISTRIES_", "CARGO_REGISTRY_", "CARGO_HTTP_", "CARGO_NET_"),
)
_VARIABLES = frozenset(
    """SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS
    NODE_USE_SYSTEM_CA GIT_SSL_CAINFO GIT_SSL_CAPATH AWS_CA_BUNDLE NIX_SSL_CERT_FILE
    GRPC_DEFAULT_SSL_ROOTS_FILE_PATH GOPROXY GONOPROXY GOPRIVATE GOSUMDB GONOSUMDB GOINSECURE
    GOFLAGS GOTOOLCHAIN GOVCS GOAUTH RUSTUP_TOOLCHAIN RUSTUP_DIST_SERVER MVNW_REPOURL
    PLAYWRIGHT_DOWNLOAD_HOST PUPPETEER_DOWNLOAD_BASE_URL CYPRESS_DOWNLOAD_MIRROR""".split()  # noqa: SIM905
)


def gather(setup: Setup) -> None:
    for name, value in setup.host.items():
        is_wanted = name in _VARIABLES or name.upper().startswith(_PREFIXES)
        if is_wanted and (carried := setup.carried(name, name, value)) is not None:
            setup.variables[name] = carried
    for tool in (_pip, _uv, _npm, _yarn, _cargo, _go):
        tool(setup)


def _pip(setup: Setup) -> None:
    """Its files in the order in which pip reads them, so that the last setting wins."""
    named = setup.host.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return
    shared = (setup.host.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    paths = [*(f"{folder}/pip/pip.conf" for folder in shared), "/etc/pip.conf"]
    if not os.path.exists(named):
        paths += [f"{setup.user_home}/.pip/pip.conf", f"{setup.user_config}/pip/pip.conf"]
    if (environment := setup.host.get("VIRTUAL_ENV")) and setup.is_trusted(environment):
        paths.append(f"{environment}/pip.conf")
    sections: dict[str, dict[str, str]] = {}
    for path in (*paths, named):
        for section, name, value in ini_entries(setup.read_settings(path), continues=True):
            if (carried := setup.carried(path, name, value)) is not None:
                sections.setdefault(section, {})[name.lower().replace("_", "-")] = carried
    lines = (
        f"[{section}]\n" + "".join(f"{name} = {value}\n" for name, value in entries.items())
        for section, entries in sections.items()
    )
    setup.write(".config/pip/pip.conf", "".join(lines))


def _uv(setup: Setup) -> None:
    usual = ("/etc/uv/uv.toml", f"{setup.user_config}/uv/uv.toml")
    merged: dict[str, Any] = {}
    for path in [named] if (named := setup.host.get("UV_CONFIG_FILE")) else usual:
        for name, value in _document(setup, path, _load_toml).items():
            are_lists = isinstance(value, list) and isinstance(merged.get(name), list)
            merged[name] = value + merged[name] if are_lists else value
    setup.write(".config/uv/uv.toml", _toml(merged))


def _npm(setup: Setup) -> None:
    given = {name.lower(): value for name, value in setup.host.items()}
    nodes = (d for d in setup.search_path if os.path.exists(f"{d}/node"))
    prefix = os.path.dirname(os.path.dirname(os.path.realpath(f"{next(nodes, '/usr/bin')}/node")))
    is_debians = prefix == "/usr" and os.path.exists("/etc/npmrc")
    paths = (
        given.get("npm_config_globalconfig") or f"{'' if is_debians else prefix}/etc/npmrc",
        given.get("npm_config_userconfig") or f"{setup.user_home}/.npmrc",
    )
    setup.write(".npmrc", "".join(_npmrc(setup, path) for path in paths))
    setup.write(".config/pnpm/rc", _npmrc(setup, f"{setup.user_config}/pnpm/rc"))
    settings = _document(setup, f"{setup.user_config}/pnpm/config.yaml", _load_yaml)
    setup.write(".config/pnpm/config.yaml", _yaml(settings))


def _npmrc(setup: Setup, path: str) -> str:
    lines = []
    for _, name, value in ini_entries(setup.read_settings(path)):
        quote = value[0] if value[:1] in ("'", '"') else ""
        bare = value[1:].partition(quote)[0] if quote else value.split(" #")[0].split(" ;")[0]
        if name.startswith("//"):  # Whatever is set for one registry is for signing in to it.
            setup.stripped.add(path)
        elif (carried := setup.carried(path, name, setup.with_variables(path, bare))) is not None:
            lines.append(f"{name}={quote}{carried}{quote}\n")
    return "".join(lines)


def _yarn(setup: Setup) -> None:
    lines, path = [], f"{setup.user_home}/.yarnrc"
    for line in map(str.strip, setup.read_settings(path).splitlines()):
        name, _, value = (part.strip('" ') for part in line.partition(" "))
        if line[:1] not in ("", "#") and (carried := setup.carried(path, name, value)) is not None:
            lines.append(f'"{name}" {carried if carried.isalnum() else _json(carried)}\n')
    setup.write(".yarnrc", "".join(lines))
    setup.write(".yarnrc.yml", _yaml(_document(setup, f"{path}.yml", _load_yaml)))


def _cargo(setup: Setup) -> None:
    home = setup.host.get("CARGO_HOME") or f"{setup.user_home}/.cargo"
    old_name = f"{home}/config"
    path = old_name if os.path.isfile(old_name) else f"{old_name}.toml"
    settings = _document(setup, path, _load_toml)
    if os.path.exists(credentials := f"{home}/credentials.toml"):
        setup.stripped.add(credentials)
    if settings.pop("env", None):
        setup.skipped[f"[env] in {path}"] = "its values may be secret; pass them with --env"
    if settings or setup.program("cargo"):
        # Cargo's home is otherwise in the cache, where a command could make this file a link.
        setup.write(".cargo/config.toml", _toml(settings))
        setup.variables["CARGO_HOME"] = f"{setup.home}/.cargo"
        setup.variables["CARGO_INSTALL_ROOT"] = f"{setup.home}/.cache/cargo"
        setup.caches += (".cargo/registry", ".cargo/git")
        setup.cargo_home = os.path.normpath(home)


def _go(setup: Setup) -> None:
    path, settings = setup.host.get("GOENV") or f"{setup.user_config}/go/env", {}
    for _, name, value in ini_entries(setup.read_settings(path)):
        if (carried := setup.carried(path, name, value)) is not None:
            settings[name] = carried
    setup.write(".config/go/env", "".join(f"{name}={each}\n" for name, each in settings.items()))
    for pattern in filter(None, (settings | setup.variables).get("GOPRIVATE", "").split(",")):
        with suppress(ValueError):
            setup.hosts.add(parse_host(pattern.partition("/")[0]).pattern)


def _document(setup: Setup, path: str, load: Callable[[str], Any]) -> dict[str, Any]:
    def carried(name: str, value: object) -> Any:
        if isinstance(value, dict):
            pairs = ((setup.cleaned(path, "", valid_text(str(k))), v) for k, v in value.items())
            table = {key: carried(key, each) for key, each in pairs if key is not None}
            return {key: each for key, each in table.items() if each not in (None, {})}
        if isinstance(value, list):
            return [each for item in value if (each := carried(name, item)) is not None] or None
        text = setup.carried(path, name, valid_text(setup.with_variables(path, str(value))))
        return value if text is not None and isinstance(value, int | float | None) else text

    if not (text := setup.read_settings(path)):
        return {}
    try:
        return dict(carried("", load(text) or {}))
    except (ValueError, TypeError, RecursionError):
        setup.skipped[path] = "it is not valid"
        return {}


def _load_toml(text: str) -> Any:
    from moorage.core.parsing import load_toml

    return load_toml(text)


def _load_yaml(text: str) -> Any:
    from moorage.core.parsing import load_small_yaml

    return load_small_yaml(text, typed=True)


def _toml(table: dict[str, Any]) -> str:
    def inline(value: object) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(map(member, value.items())) + "}"
        if isinstance(value, list):
            return f"[{', '.join(map(inline, value))}]"
        return repr(value) if isinstance(value, float) else _json(value)  # JSON has no `inf`.

    def member(item: tuple[str, object]) -> str:
        return f"{_json(item[0])} = {inline(item[1])}"

    return "".join(f"{member(item)}\n" for item in table.items())


def _yaml(table: dict[str, Any]) -> str:
    return "".join(f"{_json(name)}: {_json(value)}\n" for name, value in table.items())


def _json(value: object) -> str:
    return msgspec.json.encode(valid_text(value) if isinstance(value, str) else value).decode()

"""Package stores and browsers that lie outside the folder, and that what is installed refers to."""

import os
from pathlib import PurePath

import msgspec

from moorage.sandbox.setup.findings import Setup, ini_entries

_BROWSERS = {
    "PLAYWRIGHT_BROWSERS_PATH": "ms-playwright",
    "PUPPETEER_CACHE_DIR": "puppeteer",
    "CYPRESS_CACHE_FOLDER": "Cypress",
    "COREPACK_HOME": "node/corepack",
}


def gather(setup: Setup) -> None:
    cache = setup.host.get("XDG_CACHE_HOME") or f"{setup.user_home}/.cache"
    for name, usual in _BROWSERS.items():
        if os.path.isdir(path := setup.host.get(name) or f"{cache}/{usual}"):
            setup.variables[name] = path
            setup.stores.append(path)
    if os.path.isdir(path := setup.host.get("YARN_GLOBAL_FOLDER") or _yarn_folder(setup)):
        setup.stores += filter(os.path.isdir, [f"{path}/cache"])
    # Otherwise `.pnp.cjs` would name archives that exist only in the sandbox.
    if os.path.exists(f"{setup.roots[0]}/yarn.lock") or os.path.isdir(path):
        setup.variables["YARN_ENABLE_GLOBAL_CACHE"] = "false"
    has_manifest = os.path.exists(f"{setup.roots[0]}/package.json")
    if has_manifest or setup.program("pnpm"):
        _pnpm(setup)


def _pnpm(setup: Setup) -> None:
    # pnpm refuses a `node_modules` that was made from a store at another path.
    setup.stores.append(store := _pnpm_store(setup))
    quoted = msgspec.json.encode(os.fsencode(store).decode(errors="replace"))
    for name, line in (("rc", b"store-dir=%s\n"), ("config.yaml", b'"storeDir": %s\n')):
        place = f".config/pnpm/{name}"
        setup.files[place] = setup.files.get(place, b"") + line % quoted


def _yarn_folder(setup: Setup) -> str:
    data = setup.host.get("XDG_DATA_HOME")
    return f"{data}/yarn/berry" if data else f"{setup.user_home}/.yarn/berry"


def _pnpm_store(setup: Setup) -> str:
    """Where pnpm keeps it for this folder outside the sandbox."""
    for name, value in setup.host.items():
        if name.lower() in ("npm_config_store_dir", "pnpm_config_store_dir"):
            return setup.expanded(value)
    config = f"{setup.user_config}/pnpm"
    for path in (f"{config}/config.yaml", f"{setup.user_home}/.npmrc", f"{config}/rc"):
        text = os.fsdecode(setup.read(path) or b"").replace("storeDir:", "store-dir=")
        for _, name, value in ini_entries(text):
            if name == "store-dir" and "\0" not in value:
                return setup.expanded(value.strip("\"'"))
    data = setup.host.get("XDG_DATA_HOME") or f"{setup.user_home}/.local/share"
    usual = PurePath(setup.host.get("PNPM_HOME") or f"{data}/pnpm", "store")
    device = os.stat(setup.roots[0]).st_dev
    if os.stat(next(filter(os.path.exists, (usual, *usual.parents)), "/")).st_dev == device:
        return str(usual)
    # It links files, and so keeps a store at the top of each other filesystem.
    for top in reversed(PurePath(setup.roots[0]).parents):
        if os.stat(top).st_dev == device and os.access(top, os.W_OK):
            return str(top / ".pnpm-store")
    return str(usual)

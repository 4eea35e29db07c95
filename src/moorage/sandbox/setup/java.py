"""The settings of Maven and Gradle."""

import os
import re
from typing import TYPE_CHECKING

from moorage.sandbox.setup.credentials import is_secret_name, without_credentials
from moorage.sandbox.setup.findings import Setup, ini_entries

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_OPTIONS = ("MAVEN_OPTS", "MAVEN_ARGS", "GRADLE_OPTS", "JAVA_TOOL_OPTIONS")
_CACHES = {
    "mvn": (".m2/repository", ".m2/wrapper"),
    "gradle": (".gradle/caches", ".gradle/wrapper", ".gradle/jdks"),
}
_STOCK_PASSWORD = "trustStorePassword=changeit"
_SIGN_IN = r"(?s)\b(credentials|authentication)\s*(\([^()]*\))?\s*\{(?:[^{}]|\{[^{}]*\})*\}"
_COMMENT = r"(?sm)/\*.*?\*/|(?:^|(?<=\s))//[^\n]*"


def gather(setup: Setup) -> None:
    if not (setup.host.get("JAVA_HOME") or setup.program("java")):
        return
    setup.caches += [name for names in _CACHES.values() for name in names]
    for name in _OPTIONS:
        if options := _options(setup, name, setup.host.get(name, "")):
            setup.variables[name] = options
    _maven(setup)
    _gradle(setup)


def _options(setup: Setup, source: str, line: str) -> str:
    kept = []
    for word in re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", line) if line else ():
        name, is_set, value = word.partition("=")
        if word.endswith(_STOCK_PASSWORD):
            kept.append(word)
        elif "repo.local" not in name and (
            (carried := setup.carried(source, name if is_set else "", value or word)) is not None
        ):
            kept.append(f"{name}={carried}" if value else carried)
    return " ".join(kept)


def _maven(setup: Setup) -> None:
    path = f"{setup.user_home}/.m2/settings.xml"
    setup.write(".m2/settings.xml", _maven_settings(setup, path, setup.read_settings(path)))
    if (program := setup.program("mvn")) is None:
        return
    installation = os.path.dirname(os.path.dirname(os.path.realpath(program)))
    path = os.path.realpath(f"{installation}/conf/settings.xml")
    text = os.fsdecode(setup.read(path) or b"")
    # The file that Maven comes with has examples in comments, and is not worth parsing.
    active = "".join(piece.rpartition("-->")[2] for piece in text.split("<!--"))
    if "<server>" in active or "<proxy>" in active or active.count("<url>") > 1 or "@" in active:
        clean = _maven_settings(setup, path, text) or "<settings/>"
        setup.replaced[path] = os.fsencode(clean)
    else:
        setup.note_hosts(active.partition("<url>")[2].replace("http://0.0.0.0/", ""))


def _maven_settings(setup: Setup, path: str, text: str) -> str:
    if not text:
        return ""
    from xml.etree import ElementTree

    def prune(parent: "Element") -> None:
        parent.tag = parent.tag.rpartition("}")[2]
        parent.attrib.clear()
        for child in list(parent):
            name, value = child.tag.rpartition("}")[2], (child.text or "").strip()
            value = setup.with_variables(path, value, r"\$\{env\.(\w+)\}")
            if name == "servers" and len(child):
                setup.stripped.add(path)
            child.text = setup.carried(path, name, value)
            if child.text is None or name in ("servers", "proxies", "localRepository"):
                parent.remove(child)
            else:
                prune(child)

    try:
        prune(root := ElementTree.fromstring(os.fsencode(text)))
    # The two built-in errors are for a declared encoding that the parser does not know.
    except (ElementTree.ParseError, LookupError, ValueError, RecursionError):
        setup.skipped[path] = "it is not valid"
        return ""
    setup.hosts.discard("0.0.0.0")  # Maven's own mirror for blocking plain HTTP.
    return ElementTree.tostring(root, encoding="unicode")


def _gradle(setup: Setup) -> None:
    home = setup.host.get("GRADLE_USER_HOME") or f"{setup.user_home}/.gradle"
    if not os.path.isdir(home):
        return
    lines, path = [], f"{home}/gradle.properties"
    for _, name, value in ini_entries(setup.read_settings(path).replace("\\:", ":")):
        carried: str | None = None
        if name.endswith(".jvmargs") or f"{name}={value}".endswith(_STOCK_PASSWORD):
            carried = _options(setup, path, value)
        elif name.startswith(("org.gradle.", "systemProp.javax.net.ssl.")) or "://" in value:
            carried = setup.carried(path, name, value)
        else:  # People keep their passwords here, under any name.
            setup.stripped.add(path)
        lines += [f"{name}={carried}\n"] if carried else []
    setup.write(".gradle/gradle.properties", "".join(lines))
    more = os.listdir(f"{home}/init.d") if os.access(f"{home}/init.d/", os.R_OK) else []
    for name in ("init.gradle", "init.gradle.kts", *(f"init.d/{each}" for each in more)):
        if script := setup.read_settings(path := f"{home}/{name}"):
            setup.write(f".gradle/{name}", _gradle_script(setup, path, script))


def _gradle_script(setup: Setup, path: str, script: str) -> str:
    """A script is a program, so one that still speaks of a secret is left out whole."""
    script = re.sub(_COMMENT, "", script)
    clean = without_credentials(re.sub(_SIGN_IN, "", script))
    if clean != script:
        setup.stripped.add(path)
    if clean is None or any(map(is_secret_name, re.findall(r"(\w+)\s*[=(]", clean))):
        setup.skipped[path] = "it seems to hold a credential outside a `credentials` block"
        return ""
    setup.note_hosts(clean)
    return clean

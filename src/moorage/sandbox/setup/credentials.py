"""Telling a credential from a setting, by its name and by its shape."""

import re

REMOVED = "CREDENTIAL-REMOVED"
"""Stands for a token in a URL's path. Dropping the URL would send installs to the public index."""

URL = r"""(?i)\b([a-z][a-z0-9+.-]{0,20})://([^\s"'<>]*?)(?=[,|][a-z+]+(?:://|$|[,|])|[\s"'<>]|$)"""

_NAME_PARTS = ("token", "secret", "passw", "passphrase", "credential", "cookie", "extraheader")
_NAME_ENDS = ("pass", "pwd", "key", "keyfile", "otp", "username", "clientcert", "sslcert")
_SIGNS = (
    *("token", "secret", "passw", "key", "authorization", "credential", "bearer", "-u"),
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "npm_", "pypi-", "xox"),
    *("sk-", "akia"),
)
_HOLDS_SECRET = (
    r"(?i)(token|secret|passw(or)?d|api.?key|authorization|credential)\w*[\"']?\s*[=:]\s*\S"
    r"|\bbearer\s+\S|--(password|token|secret)\s+\S|\s(-u|--user)\s*\S+:\S|^\w+:[^\s/]+@\w"
    r"|\b(gh[pousr]_|github_pat_|glpat-|npm_|pypi-|xox[abp]-|sk-|AKIA)[a-z0-9]{16}|PRIVATE KEY"
)
# A password may hold an unescaped slash, but a port followed by a scope's @ is no password.
_USER_INFO = r"^(?:[^/:]*:(?!\d+/).*|[^/]*)@"
_TOKEN_IN_PATH = r"(?<=/)(?=[\w-]*?\b(?=[A-Za-z_]*\d)(?=[\d_]*[A-Za-z])\w{16})[\w-]+(?=/|$)"


def is_secret_name(name: str) -> bool:
    plain = "".join(filter(str.isalnum, name.lower()))
    return (
        any(part in plain for part in _NAME_PARTS)
        or plain.endswith(_NAME_ENDS)
        or "auth" in plain.replace("authoriz", "auth").replace("author", "")
    )


def without_credentials(value: str) -> str | None:
    """The value with its URLs cleaned, or `None` if it seems to hold a secret even so."""
    if "://" in value:
        value = re.sub(URL, _clean_url, value)
    text = value.replace(REMOVED, "").lower()
    # Compiling the pattern would slow every cold command, and few values have any of its words.
    is_suspect = any(sign in text for sign in _SIGNS) or (":" in text and "@" in text)
    return None if is_suspect and re.search(_HOLDS_SECRET, text) else value


def _clean_url(match: re.Match[str]) -> str:
    scheme, rest = match[1], match[2]
    if scheme.lower() == "file":
        return match[0]
    account = "git@" if rest.startswith("git@") else ""
    rest = re.split("[?#]", re.sub(_USER_INFO, "", rest))[0]
    return f"{scheme}://{account}{re.sub(_TOKEN_IN_PATH, REMOVED, rest)}"

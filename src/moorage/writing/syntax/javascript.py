"""Where the JavaScript in an MDX document ends: an expression, a tag, or imports and exports."""

import re

# A quote after a letter is an apostrophe in JSX text, and `//` after a colon is in an address.
_TOKEN = re.compile(
    r"""(?<![\w)\]}])(?:"(?:[^"\\\n]|\\.){0,2000}+"|'(?:[^'\\\n]|\\.){0,2000}+')"""
    r"|`(?:[^`\\]|\\.)*+`?|/\*.*?(?:\*/|\Z)|(?<![^\s;,{(])//[^\n]*|\\."
    r"|(?P<open>\{)|(?P<close>\})|(?P<blank>\n[ \t\r]*(?=\n[^\s)\]}]))",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(
    r"""\s*+(?:(?P<end>/?>)|(?P<expression>(?=\{))|[\w:.@#$-]++|=(?:\s*+(?:"[^"]*+"|'[^']*+'))?)"""
)


def expression_end(text: str, start: int, limit: int) -> int:
    """After the brace that closes the one at `start`, or else `limit`."""
    depth = 0
    for token in _TOKEN.finditer(text, start, limit):
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
        if not depth:
            return token.end()
    return limit


def module_end(text: str, start: int) -> int:
    """Imports and exports go on to a blank line that is not inside the code."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
        if token.lastgroup == "blank" and depth <= 0:
            return token.start()
    return len(text)


def tag_end(text: str, after_name: int, limit: int) -> tuple[int, bool]:
    """How far a tag's attributes go, and whether a `>` ends them there."""
    at = after_name
    while part := _ATTRIBUTE.match(text, at, limit):
        at = part.end()
        if part.lastgroup == "end":
            return at, True
        if part.lastgroup == "expression":
            at = expression_end(text, at, limit)
    return at, False

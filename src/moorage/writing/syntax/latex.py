"""LaTeX. Only running text and the arguments of known text commands count as prose.

It is one forward pass with no state between paragraphs, so that an edit rescans only its own.
"""

import re

from moorage.writing.blocks import OBJECT, Chunk, Projector

MARKUP = frozenset('\\{}[]$&#%^_~`"')

_EOL = r"(?:\r\n|\r(?!\n)|\n)"
# No alternative may read far and then fail, or a line full of them would take quadratic time.
_TOKEN = re.compile(
    rf"(?P<paragraph>[ \t]*{_EOL}(?:[ \t]*{_EOL})+)"
    rf"|(?P<space>[ \t]*{_EOL}[ \t]*|~|\\[ ,;:!])"
    rf"|(?P<comment>%[^\r\n]*(?:{_EOL}[ \t]*(?=\S))?)"
    r"|(?P<begin>\\begin[ \t]*\{(?P<environment>[^{}\r\n]*)\})"
    r"|(?P<end>\\end[ \t]*\{[^{}\r\n]*\})"
    r"|(?P<verbatim>\\(?:verb\*?|lstinline)(?P<mark>[^A-Za-z\s\[{*])[^\r\n]*?"
    r"(?:(?P=mark)|(?![^\r\n])))"
    r"|(?P<math>\$\$?|\\[(\[])"
    r"|(?P<cell>&|\\\\\*?(?:\[[^\]\r\n]{0,100}\])?)"
    r"|(?P<accent>\\[`'^\"~=.](?:\{\\?[A-Za-z]\}|[A-Za-z]))"
    r"|(?P<command>\\(?P<name>[A-Za-z@]+)\*?)"
    r"|(?P<open>\{)|(?P<close>\})"
    r"|(?P<words>(?:[^\\{}$&%~#^_\r\n \t]++|[ \t]++(?![\r\n]))++)"
    r"|(?P<symbol>\\[^\r\n]|.)",
    re.DOTALL,
)
_BRACKETS = re.compile(r"\\.|%[^\r\n]*|[{}\[\]]", re.DOTALL)
_ARGUMENT = re.compile(r"[ \t]*(?=\{)|(?=\[)")
_DOCUMENT = re.compile(r"(?:\A|[\r\n])(?:[^%\\\r\n]|\\[^\r\n])*?\\begin\{document\}")
_MATH_ENDS = {
    opening: re.compile(rf"(?P<end>{re.escape(closing)}|(?={_EOL}[ \t]*{_EOL}))|\\.|%[^\r\n]*")
    for opening, closing in {"$": "$", "$$": "$$", "\\(": "\\)", "\\[": "\\]"}.items()
}
_STYLES = re.compile(r"emph|text(?:bf|it|sl|sc|sf|rm|up|md|normal)|underline|enquote|mbox")
_TITLES = re.compile(
    r"part|chapter|(?:sub)*(?:section|paragraph)|title|caption|footnote|frametitle"
)
_BREAKS = re.compile(r"item|bibitem|par|hline|(?:top|mid|bottom)rule|maketitle|newpage|clearpage")
_SILENT = re.compile(r"label|index|noindent|centering|[hv]space|bfseries|itshape|small|large|em")
_DEFINITION = re.compile(r"\\[egx]?def\\[^{\r\n]*")
_NOT_PROSE = re.compile(
    r"(?:equation|align(?:at|ed)?|flalign|gather|multline|eqnarray|(?:display)?math|\w?matrix|cases"
    r"|array|[vV]erbatim|lstlisting|minted|alltt|comment|tikz\w+|picture|algorithmic|filecontents"
    r"|thebibliography)\*?"
)


def body_start(text: str) -> int:
    if "\\begin{document}" in text and (match := _DOCUMENT.search(text)):
        return match.end()
    return int(text.startswith("\ufeff"))


def scan(text: str) -> list[Chunk]:
    return _Walk(text).chunks()


def structure(source: str) -> object:
    """A command is listed with what follows it, since a letter there would rename it."""
    return [
        (token[0].strip(" \t"), bool(_ARGUMENT.match(source, token.end())))
        for token in _TOKEN.finditer(source)
        if token.lastgroup != "words"
    ]


class _Walk:
    def __init__(self, text: str) -> None:
        self._text = text
        self._projector = Projector(text)
        self._groups: list[bool] = []  # For each open brace, whether it holds a block of its own.
        self._is_fragment = False

    def chunks(self) -> list[Chunk]:
        at = 0
        while token := _TOKEN.match(self._text, at):
            at = self._take(token)
        self._end_block()
        return self._projector.finish()

    def _take(self, token: re.Match[str]) -> int:
        projector, (start, end) = self._projector, token.span()
        match token.lastgroup:
            case "words":
                projector.prose(start, end)
            case "space":
                projector.fixed(start, end, " ")
            case "paragraph":
                self._end_block()
                self._groups.clear()
                projector.start_chunk(end)
            case "begin":
                return self._environment(token["environment"], start, end)
            case "end":
                self._end_block()
            case "cell":
                self._is_fragment = True
                self._end_block(next_is_fragment=True)
            case "math":
                ends = (
                    m.end() for m in _MATH_ENDS[token[0]].finditer(self._text, end) if m.lastgroup
                )
                end = next(ends, len(self._text))
                projector.fixed(start, end, OBJECT)
            case "command":
                return self._command(token["name"], start, end)
            case "open":
                self._groups.append(False)
                projector.fixed(start, end)
            case "close" if self._groups and self._groups.pop():
                self._end_block(next_is_fragment=True)
            case "close" | "comment":
                projector.fixed(start, end)
            case _:
                projector.fixed(start, end, OBJECT)
        return end

    def _environment(self, name: str, start: int, end: int) -> int:
        if not _NOT_PROSE.fullmatch(name):
            self._end_block()
            return self._after_arguments(end)
        closing = f"\\end{{{name}}}"
        found = self._text.find(closing, end)
        end = len(self._text) if found < 0 else found + len(closing)
        self._projector.fixed(start, end, OBJECT)
        return end

    def _command(self, name: str, start: int, end: int) -> int:
        if _STYLES.fullmatch(name):
            self._projector.fixed(start, end)
        elif _TITLES.fullmatch(name):
            self._end_block(next_is_fragment=True)
            end = self._after_group(end) if self._text.startswith("[", end) else end
            if self._text.startswith("{", end):
                self._groups.append(True)
                return end + 1
        elif _BREAKS.fullmatch(name):
            self._end_block(next_is_fragment=True)
            return self._after_arguments(end)
        else:
            if definition := _DEFINITION.match(self._text, start):
                end = definition.end()
            end = self._after_arguments(end)
            self._projector.fixed(start, end, "" if _SILENT.fullmatch(name) else OBJECT)
        return end

    def _after_arguments(self, at: int) -> int:
        while argument := _ARGUMENT.match(self._text, at):
            at = self._after_group(argument.end())
        return at

    def _after_group(self, start: int) -> int:
        depth, is_optional = 0, self._text[start] == "["
        for mark in _BRACKETS.finditer(self._text, start):
            depth += (mark[0] == "{") - (mark[0] == "}")
            if depth <= 0 and mark[0] == ("]" if is_optional else "}"):
                return mark.end()
        return len(self._text)

    def _end_block(self, *, next_is_fragment: bool = False) -> None:
        self._projector.end_block(is_fragment=self._is_fragment)
        self._is_fragment = next_is_fragment

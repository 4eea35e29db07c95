"""LaTeX. Only running text, and known text commands and environments, count as prose.

It is one forward pass with no state between paragraphs, so that an edit rescans only its own.
"""

import re
import unicodedata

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
    r"|(?P<verbatim>\\(?:[vV]erb\*?|lstinline|mint(?:inline)?|url|path)(?:\[[^\]\r\n]{0,100}\])?"
    r"(?:\{\w{1,30}\})?(?P<mark>[|!+/#@=\"'`~^$:;?-]|(?<=erb)[^A-Za-z\s\[{*])[^\r\n]*?"
    r"(?:(?P=mark)|(?![^\r\n]))|\|[^|\r\n$%{}]{1,100}\|)"
    r"|(?P<chunk>(?<![^\r\n])<<[^\r\n]{0,200}>>=)"
    r"|(?P<ligature>``?|''|---?|\\[-/%&#$]|\\?_|\{\})"
    r"|(?P<math>\$\$?|\\[(\[])"
    r"|(?P<cell>&|\\\\\*?(?:\[[^\]\r\n]{0,100}\])?)"
    r"|(?P<accent>\\[`'^\"~=.](?:\{\\?[A-Za-z]\}|[A-Za-z]))"
    r"|(?P<command>\\(?P<name>[A-Za-z@]+)\*?)"
    r"|(?P<typewriter>\{[ \t]*\\(?:tt|ttfamily)\b)|(?P<open>\{)|(?P<close>\})"
    r"|(?P<words>(?:[^\\{}$&%~#^_|`'\r\n \t-]++|'(?!')|-(?!-)|[ \t]++(?![\r\n]))++)"
    r"|(?P<symbol>\\[^\r\n]|.)",
    re.DOTALL,
)
_BRACKETS = re.compile(r"\\.|%[^\r\n]*|[{}\[\]]", re.DOTALL)
_RAW_BRACKETS = re.compile(r"\\.|[{}\[\]]", re.DOTALL)
_ARGUMENT = re.compile(r"[ \t]*(?=\{)|(?=\[)")
_OPTION = re.compile(r"[ \t]*(?=\[)")
# An unknown command's arguments may each have a line of their own.
_LATER_ARGUMENT = re.compile(rf"[ \t]*+(?:(?:%[^\r\n]*+)?{_EOL}[ \t]*+)?(?=\{{)|(?=\[)")
_DOCUMENT = re.compile(r"(?:\A|[\r\n])(?:[^%\\\r\n]|\\[^\r\n])*?\\begin\{document\}")
_MATH_ENDS = {
    opening: re.compile(rf"(?P<end>{re.escape(closing)}|(?={_EOL}[ \t]*{_EOL}))|\\.|%[^\r\n]*")
    for opening, closing in {"$": "$", "$$": "$$", "\\(": "\\)", "\\[": "\\]"}.items()
}
_LIGATURES = {
    "``": "\u201c", "''": "\u201d", "`": "\u2018", "--": "\u2013", "---": "\u2014",
    "\\%": "%", "\\&": "&", "\\#": "#", "\\$": "$", "\\_": "_", "_": "_",
}  # fmt: skip
_ACCENTS = dict(zip("`'^\"~=.", "\u0300\u0301\u0302\u0308\u0303\u0304\u0307", strict=True))
_STYLES = re.compile(
    r"emph|text(?:bf|it|sl|sc|rm|up|md|normal|quote)|underline|uline|enquote|mbox|alert"
    r"|(?:no)?indent|centering|bfseries|itshape|small|large|em|it|bf|protect"
)
# The first argument of these is not prose, and the second is.
_LINKS = re.compile(r"href|hyperlink|textcolor|colorbox")
_TITLES = re.compile(
    r"part|chapter|(?:sub)*(?:section|paragraph)|(?:sub|frame)?title|(?:sub)?caption"
    r"|footnote(?:text)?|thanks|marginpar|sidenote"
)
_BREAKS = re.compile(r"item|bibitem|par|hline|(?:top|mid|bottom)rule|maketitle|newpage|clearpage")
_SILENT = re.compile(r"label|index|[hv]space")
# In the arguments of these, `%` starts no comment.
_RAW = re.compile(r"url|href|path|nolinkurl|lstinline|mint(?:inline)?")
_RAW_COMMAND = re.compile(rf"\\(?:{_RAW.pattern})(?:\{{[^{{}}]*+\}}){{1,2}}")
_DEFINITION = re.compile(r"\\[egx]?def\\[^{\r\n]*")
# Commands of plain TeX, whose operands have no braces.
_OPERANDS = re.compile(r"\\(?:input[ \t]+[\w./-]+|(?:[hv]skip|kern|let|font)\b[\w \t.=-]*)")
# What these hide may be anything.
_HIDING = {
    "iffalse": re.compile(r"\\(?:(?P<begin>if(?!f\b|thenelse)[A-Za-z]*)|fi\b)"),
    "makeatletter": re.compile(r"\\makeatother"),
    "ExplSyntaxOn": re.compile(r"\\ExplSyntaxOff"),
    "endinput": re.compile(r"\Z"),
}
_CHUNK_END = re.compile(r"[\r\n]@")
_PROSE_ENVIRONMENT = re.compile(
    r"(?:document|abstract|appendi(?:x|ces)|acks|acknowledge?ments?|keywords?|titlepage|letter"
    r"|(?:compact|inpara)?(?:item(?:ize)?|enum(?:erate)?|desc(?:ription)?)|(?:triv)?list"
    r"|(?:display)?quot(?:e|ation|ing)|verse|center|flush(?:left|right)|minipage|multicols"
    r"|(?:sub|wrap|sideways|margin|long)?(?:figure|table)|tabular[xy]?|tablenotes|landscape"
    r"|frame|columns?|(?:alert|example)?block|framed|mdframed|tcolorbox|shaded|sloppypar|spacing"
    r"|small|footnotesize|em|theorem|thm|lemma|lem|corollary|cor|proposition|prop|conjecture|conj"
    r"|definition|defn?|proof|remark|rem|rmk|claim|fact|observation|assumption|axiom|hypothesis"
    r"|example|exercise|problem|question|solution|answer|note|notation|summary"
    r"|frontmatter|refsection|linenumbers|(?:single|onehalf|double)space|adjustwidth|widetext"
    r"|CJK|IEEE(?:proof|keywords)|ack)\*?",
    re.IGNORECASE,
)


def body_start(text: str) -> int:
    if "\\begin{document}" in text and (match := _DOCUMENT.search(text)):
        return match.end()
    return int(text.startswith("\ufeff"))


def scan(text: str) -> list[Chunk]:
    return _Walk(text).chunks()


def structure(source: str) -> object:
    """A command is listed with what follows it, since a letter there would rename it."""
    source = _RAW_COMMAND.sub(lambda raw: raw[0].replace("%", "_"), source)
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
                if token[0].endswith("{document}"):
                    return len(self._text)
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
            case "close":
                projector.fixed(start, end)
            case "comment":
                projector.fixed(start, end)
                projector.comment(start, end)
            case "ligature":
                projector.fixed(start, end, _LIGATURES.get(token[0], ""))
            case "accent":
                letter = token[0].rstrip("}")[-1] + _ACCENTS[token[0][1]]
                projector.fixed(start, end, unicodedata.normalize("NFC", letter))
            case "typewriter":
                return self._object(start, self._after_group(start))
            case "chunk":  # Code for Sweave or knitr.
                return self._object(start, self._after_closing(_CHUNK_END, end))
            case _:
                projector.fixed(start, end, OBJECT)
        return end

    def _environment(self, name: str, start: int, end: int) -> int:
        if _PROSE_ENVIRONMENT.fullmatch(name):
            self._end_block()
            return self._after_arguments(end)
        marks = re.compile(rf"\\(?:(?P<begin>begin)|end)[ \t]*\{{{re.escape(name)}\}}")
        return self._object(start, self._after_closing(marks, end))

    def _command(self, name: str, start: int, end: int) -> int:
        text = self._text
        if _STYLES.fullmatch(name):
            self._projector.fixed(start, end)
        elif _LINKS.fullmatch(name) and text.startswith("{", end):
            end = self._after_group(end, _RAW_BRACKETS)
            self._projector.fixed(start, end)
        elif _TITLES.fullmatch(name):
            self._end_block(next_is_fragment=True)
            end = self._after_group(end) if text.startswith("[", end) else end
            if text.startswith("{", end):
                self._groups.append(True)
                return end + 1
        elif _BREAKS.fullmatch(name):
            self._end_block(next_is_fragment=True)
            return self._after_arguments(end, _OPTION if name == "item" else _ARGUMENT)
        elif _SILENT.fullmatch(name):
            end = self._after_arguments(end)
            self._projector.fixed(start, end)
        elif name in _HIDING:
            return self._object(start, self._after_closing(_HIDING[name], end))
        else:
            if operands := _DEFINITION.match(text, start) or _OPERANDS.match(text, start):
                end = operands.end()
            brackets = _RAW_BRACKETS if _RAW.fullmatch(name) else _BRACKETS
            return self._object(start, self._after_arguments(end, _LATER_ARGUMENT, brackets))
        return end

    def _object(self, start: int, end: int) -> int:
        self._projector.fixed(start, end, OBJECT)
        return end

    def _after_closing(self, marks: re.Pattern[str], at: int) -> int:
        """`marks` finds what closes the construct and, as the group `begin`, what nests in it."""
        depth = 1
        for mark in marks.finditer(self._text, at):
            depth += 1 if mark.lastgroup == "begin" else -1
            if not depth:
                return mark.end()
        return len(self._text)

    def _after_arguments(
        self, at: int, opening: re.Pattern[str] = _ARGUMENT, brackets: re.Pattern[str] = _BRACKETS
    ) -> int:
        while argument := opening.match(self._text, at):
            at = self._after_group(argument.end(), brackets)
        return at

    def _after_group(self, start: int, brackets: re.Pattern[str] = _BRACKETS) -> int:
        depth, is_optional = 0, self._text[start] == "["
        for mark in brackets.finditer(self._text, start):
            depth += (mark[0] == "{") - (mark[0] == "}")
            if depth <= 0 and mark[0] == ("]" if is_optional else "}"):
                return mark.end()
        return len(self._text)

    def _end_block(self, *, next_is_fragment: bool = False) -> None:
        self._projector.end_block(is_fragment=self._is_fragment)
        self._is_fragment = next_is_fragment

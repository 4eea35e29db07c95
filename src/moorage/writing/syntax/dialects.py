"""What MDX, MkDocs, MyST and their like add to Markdown, masked so that CommonMark can read it.

The masked text is as long as the source and has its prose in the same places, so the parser's
offsets hold for both. A construct that is never closed runs on: when in doubt, it is not prose.
"""

import re
from bisect import bisect_right

from moorage.writing.syntax import javascript

# HTML elements and JSX components whose children are not prose.
CODE_ELEMENT = re.compile(
    r"(?i:code|kbd|samp|var|tt|pre|script|style|math|svg|textarea|(?:la|ka)?tex)"
    r"|\w*(?:Code(?!Group|Tabs)|Snippet|Syntax|Terminal|Console|Command|Math|Mermaid|FileTree)\w*"
)
# MyST directives whose body is prose. Those of the first kind have a title for an argument.
_TITLED = (
    r"admonition|attention|caution|danger|error|hint|important|note|seealso|tip|warning|todo"
    r"|topic|sidebar|margin|aside|dropdown|toggle|card|grid-item-card|tab-item|exercise"
    r"|prf:\w+|(?:list-)?table"
)
_UNTITLED = (
    r"figure|epigraph|highlights|pull-quote|version-?(?:added|changed)|deprecated|tab-set|grid"
    r"|grid-item|div|container|solution|glossary"
)
_PROSE_DIRECTIVE = re.compile(rf"\{{(?:(?:{_TITLED})\}}[ \t]*(?P<title>.*)|(?:{_UNTITLED})\}}.*)")
_CODE_DIRECTIVE = re.compile(r"\{[\w:-]+\}|(?:code(?!-group)|math|mermaid|raw|html)\b")
_CONTAINER_TITLE = re.compile(r"[\w-]+(?:\[|[ \t]+\|?[ \t]*)(?P<title>[^\]{}]*)")
_OPTIONS = re.compile(
    r"\n[ \t]*---[ \t\r]*(?:\n(?![ \t]*---).*\S.*)*+(?:\n[ \t]*---.*)?|(?:\n[ \t>]*:[\w-]+:.*)*+"
)
_INDENTED_OPTIONS = re.compile(r"(?:\n[ \t]+\w+:.*(?:\n[ \t]+\S.*)*+)?")

_LINE = re.compile(
    r"(?P<margin>[ \t>]*+(?:(?:[-*+]|\d{1,9}[.)])[ \t]++)?)(?:"
    r"(?P<fence>(?P<mark>`{3,}+(?!.*`)|~{3,}+|:{3,}+|/{3,}+)[ \t]*+(?P<info>[^\r\n]*))"
    r'|(?P<admonition>(?:!!!|\?\?\?\+?|===[!+]*(?= +"))[ \t]*+(?=[\w"])[\w \t-]*+'
    r'(?:"(?P<title>[^\r\n]*)"[ \t]*+)?(?=\r?\n|\Z))'
    r"|(?P<definition>:(?=   \S|\t))"
    r"|(?P<comment>%[ \t][^\r\n]*)"
    r"|(?P<marker>(?:-+8<-+|\*\[[^\]\n]++\]:|\([^()\n]++\)=|\+\+\+)[^\r\n]*)"
    r"|(?P<module>(?<![^\n])(?:import\s+(?:[{*\"']|type\b|[\w$.]+[ \t]*(?:[,;\r\n]|from\b|as\b|\Z))"
    r"|export\s+(?:[{*]|(?:const|let|var|default|function|async|class|type|interface)\b)))"
    r")?"
)
_INLINE = re.compile(
    r"(?P<comment><!--)"
    r"|(?P<raw>\$\$|\\[(\[]|\\begin\{[\w*]+\}|\{(?:%-?|\{[<%])\s*(?:highlight|code|mermaid)\b)"
    r"|(?P<skipped>\\[^\n]|(?P<ticks>`++)"  # An escape, or a code span.
    r"(?:(?:[^`\n]++|\n(?![ \t>]*+(?:[\r\n]|```))|(?!(?P=ticks)(?!`))`++){0,99}+(?P=ticks))?)"
    r"|(?P<expression>\{)"
    r"|(?P<tag></?(?P<name>[A-Za-z][\w.-]*+|(?=>)))"
)
_RAW_ENDS = {
    "$$": re.compile(r"\$\$"),
    "\\(": re.compile(r"\\\)"),
    "\\[": re.compile(r"\\\]"),
    "{%": re.compile(r"\{%-?\s*end\w+\s*-?%\}"),
    "{{": re.compile(r"\{\{[<%]\s*/\w+\s*[>%]\}\}"),
}
# Most lines start no construct, and are passed over without a step in Python.
_STOP = re.compile(
    r"[`{<\\$\n](?:(?<!\n)|(?=[ \t>]*+(?:(?:[-*+]|\d+[.)])[ \t]++)?"
    r"(?:[`~:/!?=%(<{$\\]|-+8|\*\[|\+\+|import|export)))"
)
_STOP_AT_EVERY_LINE = re.compile(r"[`{<\\$\n]")
_PARAGRAPH_END = re.compile(r"\n[ \t>]*+(?:[\r\n]|```|~~~|:::)|\Z")
_LINE_END = re.compile(r"[ \t\r]*+(?:\n|\Z)")
_AFTER_BLANK_LINE = re.compile(r"(?:\A|\n)[ \t\r]*\n\Z")
_COMPONENT = re.compile(r"[A-Z]\w*[a-z.][\w.]*|")
_NOT_LINE_FEED = re.compile(r"[^\n]")
_INDENT = re.compile(r"[ \t]*")


class Masked:
    """`source` may have CRLF, but no lone CR."""

    def __init__(self, source: str) -> None:
        self.comments: list[tuple[int, int]] = []
        self._source = source
        self._parts: list[str] = []
        self._copied = 0
        self._edges: list[int] = []  # The start and end of each construct, in turn.
        self._fences: list[str] = []  # The marks of the open fences that hold prose.
        self._is_in_component = False  # There, indentation does not make code.
        self._lead = 0  # A construct that starts here has nothing but markup before it on its line.
        self._paragraph_end = 0
        self._read()
        self.text = "".join(self._parts) + source[self._copied :]

    def is_inside_construct(self, at: int) -> bool:
        """Whether a scan that started here would read the rest differently."""
        return bisect_right(self._edges, at) % 2 == 1

    def _read(self) -> None:
        source = self._source
        at = self._line(0)
        self._seal(0, at)
        while True:
            has_state = bool(self._fences or self._is_in_component)
            stop = (_STOP_AT_EVERY_LINE if has_state else _STOP).search(source, at)
            if stop is None:
                self._seal(at - 1, len(source) if has_state else 0)
                return
            start = stop.end() if stop[0] == "\n" else stop.start()
            end = self._line(start) if stop[0] == "\n" else self._inline(start)
            self._seal(at - 1 if has_state else start, max(end, start + has_state))
            at = end

    def _seal(self, start: int, end: int) -> None:
        if self._edges and start < self._edges[-1]:
            self._edges[-1] = max(end, self._edges[-1])
        elif start + 1 < end:
            self._edges += (start + 1, end)

    def _line(self, start: int) -> int:
        source = self._source
        line = _LINE.match(source, start)
        assert line
        self._lead = body = line.end("margin")
        if self._is_in_component and not _LINE_END.match(source, start):
            self._unindent(start)
        match line.lastgroup:
            case "fence":
                return self._fence(line)
            case "admonition":  # As a list item, whose body is indented by four spaces too.
                self._title(body, line.end(), "-   #", line.span("title"))
            case "definition":
                self._put(body, "-")
            case "comment":
                self.comments.append((body, line.end()))
                self._blank(body, line.end())
            case "marker":
                self._blank(body, line.end())
            case "module" if self._starts_paragraph(start):
                return self._blank(start, javascript.module_end(source, start))
            case _:
                return body
        return line.end()

    def _starts_paragraph(self, start: int) -> bool:
        follows_mask = self._copied > 0 and start - self._copied <= 2
        before = self._source[max(start - 80, 0) : start]
        return not start or follows_mask or bool(_AFTER_BLANK_LINE.search(before))

    def _unindent(self, start: int) -> None:
        """Moves the line's indentation to the end of the line before."""
        source = self._source
        indent = _INDENT.match(source, start)
        if indent and indent[0]:
            ending = start - 1 - (source[start - 2] == "\r" and self._copied < start - 1)
            self._put(ending, " " * (indent.end() - ending - 1) + "\n")
        else:
            self._is_in_component = source[start] in "<{"

    def _fence(self, line: re.Match[str]) -> int:
        mark, info, start = line["mark"], line["info"].rstrip(), line.start("mark")
        is_code_fence = mark[0] in "`~"
        if not info and self._fences and mark.startswith(self._fences[-1]):
            self._fences.pop()
            return self._blank(start, line.end())
        if directive := _PROSE_DIRECTIVE.match(self._source, line.start("info"), line.end()):
            self._fences += [mark] * is_code_fence
            return self._opening(line, directive.span("title"), _OPTIONS)
        if is_code_fence or _CODE_DIRECTIVE.match(info):
            width = len(line["margin"].expandtabs(4)) + 3
            closing = re.compile(rf"\n[ \t>]{{0,{width}}}{mark}{mark[0]}*[ \t\r]*(?=\n|\Z)")
            end = self._end_of(closing, line.end(), len(self._source))
            return end if is_code_fence and not self._is_in_component else self._blank(start, end)
        titled = _CONTAINER_TITLE.match(self._source, line.start("info"), line.end())
        return self._opening(line, titled.span("title") if titled else (-1, -1), _INDENTED_OPTIONS)

    def _opening(self, line: re.Match[str], title: tuple[int, int], rest: re.Pattern[str]) -> int:
        """The first line of a container of prose, and the options below it."""
        self._title(line.start("mark"), line.end(), "#", title)
        after = line.end() + self._source.startswith("\r", line.end())
        options = rest.match(self._source, after)
        return self._blank(after, options.end()) if options and options[0] else line.end()

    def _title(self, start: int, end: int, heading: str, title: tuple[int, int]) -> None:
        """Makes a heading of the line, with no text but the title."""
        first, last = title if title[0] > start + len(heading) else (end, end)
        if end - start < len(heading):
            self._blank(start, end)
            return
        # Code or an expression in a title is rare, and would need the inline pass.
        text = self._source[first:last]
        self._put(start, heading.ljust(first - start) + ("" if "{" in text else text))
        self._blank(self._copied, end)

    def _inline(self, start: int) -> int:
        source = self._source
        token = _INLINE.match(source, start)
        if token is None or token.lastgroup == "skipped":
            return token.end() if token else start + 1
        # Only what begins a line, and is not indented as code, may go on past a blank line.
        leads = start == self._lead
        is_block = leads and (self._is_in_component or not self._is_indented(start))
        limit = len(source) if is_block else self._end_of_paragraph(start)
        match token.lastgroup:
            case "comment":
                found = source.find("-->", start, limit)
                end = limit if found < 0 else found + 3
                self.comments.append((start, end))
                return end
            case "raw":
                return self._raw(token, limit)
            case "expression":
                end = javascript.expression_end(source, start, limit)
                if source.startswith("{/*", start):
                    self.comments.append((start, end))
                return self._hide(start, end)
        return self._tag(token, limit, is_block)

    def _raw(self, token: re.Match[str], limit: int) -> int:
        """Math, or a template's block of code."""
        opening, start = token[0], token.start()
        if opening in ("\\(", "\\[") and not _LINE_END.match(self._source, token.end()):
            # More often an escaped bracket, unless it is closed nearby.
            limit = min(self._end_of_paragraph(start), start + 500)
            if not _RAW_ENDS[opening].search(self._source, start, limit):
                return token.end()
        closing = _RAW_ENDS.get(opening[:2]) or re.compile(re.escape(f"\\end{opening[6:]}"))
        return self._hide(start, self._end_of(closing, token.end(), limit))

    def _tag(self, token: re.Match[str], limit: int, is_block: bool) -> int:
        source, name, start = self._source, token["name"], token.start()
        end, is_tag = javascript.tag_end(source, token.end(), limit)
        has_code = "{" in source[start:end]
        if not is_tag:  # Such as `a <b and c`, or an address in angle brackets.
            return self._hide(start, end) if has_code else max(end, token.end())
        is_jsx = self._is_in_component or bool(_COMPONENT.fullmatch(name))
        opens = source[start + 1] != "/" and source[end - 2] != "/"
        if opens and is_block and CODE_ELEMENT.fullmatch(name):
            closing = re.compile(rf"</{re.escape(name)}\s*>", re.IGNORECASE)
            return self._hide(start, self._end_of(closing, end, limit))
        if not is_jsx and not has_code:
            return end
        if is_block and is_jsx:
            at_margin = source[start - 1 : start] in "\n"
            self._is_in_component = opens or (self._is_in_component and not at_margin)
        return self._hide(start, end)

    def _hide(self, start: int, end: int) -> int:
        """On lines of its own it becomes blank, and among words a tag that CommonMark accepts."""
        if start == self._lead and _LINE_END.match(self._source, end):
            return self._blank(start, end)
        if end - start > 2:
            self._put(start, f"<{'x' * (end - start - 2)}>")
        return end

    def _blank(self, start: int, end: int) -> int:
        self._put(start, _NOT_LINE_FEED.sub(" ", self._source[start:end]))
        return end

    def _put(self, start: int, mask: str) -> None:
        self._parts += (self._source[self._copied : start], mask)
        self._copied = start + len(mask)

    def _is_indented(self, at: int) -> bool:
        return self._source.endswith(("    ", "\t"), 0, at)

    def _end_of_paragraph(self, at: int) -> int:
        if self._paragraph_end <= at and (found := _PARAGRAPH_END.search(self._source, at)):
            self._paragraph_end = found.start()
        return self._paragraph_end

    def _end_of(self, closing: re.Pattern[str], start: int, limit: int) -> int:
        found = closing.search(self._source, start, limit)
        return found.end() if found else limit

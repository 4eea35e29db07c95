// Markdown as elements. HTML in it is shown as the text that it is, and no image is fetched.

import { characterEntities } from "character-entities";
import { Lexer } from "marked";
import { h } from "preact";
import { useMemo } from "preact/hooks";
import { useColouredLines } from "./code.js";
import { CopyButton } from "./controls.js";
import { inert } from "./format.js";
import { html } from "./html.js";

const LONGEST_PARSED = 200_000;
const SAFE_LINK = /^(https?:\/\/|mailto:)/i;
const REFERENCE = /&(?:#(\d{1,7})|#x([\da-f]{1,6})|(\w+));/gi;
const FIRST_HEADING = 2; // The page's own title is the only first-level heading.

export function Markdown({ text }) {
  const content = useMemo(() => parse(inert(text)), [text]);
  return html`
    <div class="markdown">${content}</div>
  `;
}

function parse(text) {
  try {
    if (text.length <= LONGEST_PARSED) return draw(Lexer.lex(text, { gfm: true, breaks: true }));
  } catch {
    // Nested too deeply. It is still text.
  }
  return html`
    <p class="literal">${text}</p>
  `;
}

const draw = (tokens) => tokens.map((token) => (DRAWERS[token.type] ?? literal)(token));
const literal = ({ raw }) => raw;
const inside = (tag) => (token) => h(tag, null, draw(token.tokens));
const decoded = (text) => inert(text.replace(REFERENCE, characterOf));

function characterOf(whole, decimal, hexadecimal, name) {
  if (name) return Object.hasOwn(characterEntities, name) ? characterEntities[name] : whole;
  const code = decimal ? Number(decimal) : parseInt(hexadecimal, 16);
  return code && code <= 0x10ffff ? String.fromCodePoint(code).toWellFormed() : "\ufffd";
}

const DRAWERS = {
  blockquote: inside("blockquote"),
  br: () => h("br"),
  checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
  code: ({ text, lang }) => html`
    <${CodeBlock} text=${text} language=${lang?.split(/\s/)[0]} />
  `,
  codespan: ({ text }) => h("code", null, text),
  def: () => null,
  // One tilde is far more often a home folder, or "about", than a strikethrough.
  del: ({ raw, tokens }) =>
    raw.startsWith("~~") ? h("del", null, draw(tokens)) : ["~", draw(tokens), "~"],
  em: inside("em"),
  escape: ({ text }) => text,
  heading: ({ depth, tokens }) =>
    h(`h${Math.min(Math.max(depth, FIRST_HEADING), 6)}`, null, draw(tokens)),
  hr: () => h("hr"),
  html: ({ raw, block }) =>
    block
      ? html`
          <p class="literal">${raw.trimEnd()}</p>
        `
      : raw,
  image: (token) => link(token, `[Image: ${token.text || token.href}]`),
  link: (token) => link(token, draw(token.tokens)),
  list: ({ ordered, start, items }) =>
    h(ordered ? "ol" : "ul", ordered ? { start } : null, items.map(inside("li"))),
  paragraph: inside("p"),
  space: () => null,
  strong: inside("strong"),
  table,
  text: ({ tokens, raw }) => (tokens ? draw(tokens) : decoded(raw)),
};

function link({ href, raw }, content) {
  if (!SAFE_LINK.test(href)) return raw;
  return html`
    <a href=${href} title=${href} target="_blank" rel="noopener noreferrer">${content}</a>
  `;
}

function table({ header, rows }) {
  const row = (tag, cells) =>
    h(
      "tr",
      null,
      cells.map(({ align, tokens }) => h(tag, { style: { textAlign: align } }, draw(tokens))),
    );
  return html`
    <div class="table" tabindex="0">
      <table>
        <thead>${row("th", header)}</thead>
        <tbody>${rows.map((cells) => row("td", cells))}</tbody>
      </table>
    </div>
  `;
}

function CodeBlock({ text, language }) {
  const lines = useColouredLines(text, language);
  return html`
    <div class="code-block">
      <pre tabindex="0">${lines.map((line) => [line, "\n"])}</pre>
      <${CopyButton} text=${text} label="Copy the code" />
    </div>
  `;
}

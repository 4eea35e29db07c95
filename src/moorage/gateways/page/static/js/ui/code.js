// Colouring code. The library's markup is read back into elements, never given to the browser.

import { h } from "preact";
import { useEffect, useMemo } from "preact/hooks";
import { Cell, useCell } from "../client/cell.js";
import { baseName } from "./format.js";

const LONGEST_COLOURED = 60_000;
const PIECES = /<span class="([^"]*)">|(<\/span>)|([^<]+)/g;
const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'" };

const highlighter = new Cell(null);

export const languageOf = (path) => baseName(path).split(".").at(-1).toLowerCase();

/** A function from a text to its lines, each a list of `{ text, scope }`. It is plain at first. */
export function useColouring(language) {
  const library = useCell(highlighter);
  useEffect(() => {
    // If it cannot be fetched, plain code will do.
    if (language)
      import("highlight.js").then(
        (module) => highlighter.set(module.default),
        () => {},
      );
  }, [language]);
  return useMemo(
    () => (text) =>
      language && text.length <= LONGEST_COLOURED && library?.getLanguage(language)
        ? linesOf(library.highlight(text, { language, ignoreIllegals: true }).value)
        : text.split("\n").map((line) => [{ text: line }]),
    [language, library],
  );
}

export const drawPiece = ({ text, scope }) => (scope ? h("span", { class: scope }, text) : text);

/** For each line of `text`, what to render. */
export function useColouredLines(text, language) {
  const colour = useColouring(language);
  return useMemo(() => colour(text).map((line) => line.map(drawPiece)), [text, colour]);
}

function linesOf(markup) {
  const lines = [[]];
  const scopes = [];
  for (const [, opened, closed, escaped] of markup.matchAll(PIECES)) {
    if (opened !== undefined) scopes.push(opened);
    else if (closed) scopes.pop();
    else {
      const text = escaped.replace(/&[^;]+;/g, (entity) => ENTITIES[entity]);
      text.split("\n").forEach((part, index) => {
        if (index) lines.push([]);
        lines.at(-1).push({ text: part, scope: scopes.at(-1) });
      });
    }
  }
  return lines;
}

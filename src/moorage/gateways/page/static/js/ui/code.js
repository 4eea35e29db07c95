// Colouring code. The library's markup is read back into elements, never given to the browser.

import { useEffect, useMemo } from "preact/hooks";
import { Cell, useCell } from "../client/cell.js";
import { baseName } from "./format.js";
import { html } from "./html.js";

const LONGEST_COLOURED = 60_000;
const PIECES = /<span class="([^"]*)">|(<\/span>)|([^<]+)/g;
const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'" };

const highlighter = new Cell(null);

export const languageOf = (path) => baseName(path).split(".").at(-1).toLowerCase();

/** For each line of `text`, what to render. It is plain until the library has loaded. */
export function useColouredLines(text, language) {
  const library = useCell(highlighter);
  const isWanted = Boolean(language) && text.length <= LONGEST_COLOURED;
  useEffect(() => {
    // If it cannot be fetched, plain code will do.
    if (isWanted)
      import("highlight.js").then(
        (module) => highlighter.set(module.default),
        () => {},
      );
  }, [isWanted]);
  return useMemo(() => {
    if (!isWanted || !library?.getLanguage(language)) return text.split("\n");
    return linesOf(library.highlight(text, { language, ignoreIllegals: true }).value);
  }, [text, language, library]);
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
        lines.at(-1).push(
          scopes.length
            ? html`
                <span class=${scopes.at(-1)}>${part}</span>
              `
            : part,
        );
      });
    }
  }
  return lines;
}

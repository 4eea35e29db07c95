import { useMemo, useState } from "preact/hooks";
import { withQuery } from "../client/api.js";
import { useResource } from "../client/resource.js";
import { Button, Prose } from "../ui/controls.js";
import { counted, inert, number } from "../ui/format.js";
import { classes, html } from "../ui/html.js";
import { ChangeName, Flags, KindMark } from "./changes.js";
import { markSpans, rowsOf } from "./hunks.js";

const FIRST_ROWS = 300;
const MORE_ROWS = 2000;
const SIGNS = { added: "+", removed: "−" };

export function FileDiff({ entry, diffPath, isSelected }) {
  const query = { offset: entry.index, limit: 1 };
  const { value, error } = useResource(withQuery(diffPath, query), { live: false });
  const diff = value?.files[0];
  return html`
    <div class=${classes("file-diff", isSelected && "selected")} data-index=${entry.index}>
      <div class="file-head">
        <${KindMark} kind=${entry.change.kind} />
        <h3><${ChangeName} entry=${entry} /></h3>
        <${Flags} entry=${entry} />
        <span class="counts">
          ${
            diff?.added > 0 &&
            html`
              <span class="added">+${number(diff.added)}</span>
            `
          }
          ${
            diff?.removed > 0 &&
            html`
              <span class="removed">−${number(diff.removed)}</span>
            `
          }
        </span>
      </div>
      ${
        error &&
        html`
          <p class="file-note" role="alert"><${Prose} text=${error.message} /></p>
        `
      }
      ${
        !diff &&
        !error &&
        html`
          <p class="file-note">Loading…</p>
        `
      }
      ${
        diff &&
        (diff.remark || !diff.hunks) &&
        html`
          <p class="file-note remark">${diff.remark || silence(entry)}</p>
        `
      }
      ${
        diff?.hunks &&
        html`
          <${Hunks} hunks=${diff.hunks} />
        `
      }
    </div>
  `;
}

function silence({ change, isDirectory }) {
  if (isDirectory) return "a folder";
  return change.kind === "renamed" ? "moved, with the same content" : "an empty file";
}

function Hunks({ hunks }) {
  const [limit, setLimit] = useState(FIRST_ROWS);
  const rows = useMemo(() => visible(rowsOf(hunks)), [hunks]);
  const drawn = useMemo(() => markSpans(rows.slice(0, limit)).map(drawRow), [rows, limit]);
  return html`
    <div class="lines">${drawn}</div>
    ${
      rows.length > limit &&
      html`
        <p class="file-note">
          <${Button} onClick=${() => setLimit(limit + MORE_ROWS)}>Show more<//>
          ${" "}${counted(rows.length - limit, "line")} not shown
        </p>
      `
    }
  `;
}

/** A carriage return is spelled out only where some lines lack one, and so it may be the change. */
function visible(rows) {
  const isAllCrlf = rows.every(
    ({ kind, text }) => kind === "gap" || kind === "remark" || text.endsWith("\r"),
  );
  return rows
    .filter((row, index) => index > 0 || Math.max(rows[1].before ?? 0, rows[1].after ?? 0) > 1)
    .map((row) => ({ ...row, text: inert(row.text.replace(/\r$/, isAllCrlf ? "" : "␍")) }));
}

function drawRow({ kind, text, before, after, span }) {
  const content = span
    ? [
        text.slice(0, span[0]),
        html`
          <mark>${text.slice(...span)}</mark>
        `,
        text.slice(span[1]),
      ]
    : text;
  return html`
    <div class="line ${kind}">
      <span class="number before" aria-hidden="true">${before}</span>
      <span class="number after" aria-hidden="true">${after}</span>
      <span class="sign">${SIGNS[kind]}</span>
      <span class="text">${content}</span>
    </div>
  `;
}

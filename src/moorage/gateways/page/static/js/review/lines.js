// Rows of a diff on screen: coloured, with their changed words marked, and with their comments.

import { h } from "preact";
import { useMemo } from "preact/hooks";
import { drawPiece } from "../ui/code.js";
import { html } from "../ui/html.js";
import { anchorOf, Comment, CommentForm, isAt } from "./comments.js";
import { changedWords, markedRuns, pairsOf } from "./hunks.js";

const SIGNS = { added: "+", removed: "−" };

/**
 * `view` is what a file's rows share: `{ review, path, colour, isSplit, comments, editing, edit }`.
 * `editing` is the anchor of the comment that is being written, which `edit` sets.
 */
export function Lines({ rows, view }) {
  const contents = useMemo(() => contentsOf(rows, view.colour), [rows, view.colour]);
  return useMemo(() => {
    const line = (row, ...sides) => drawLine(row, sides, contents.get(row), view);
    const hasComments = view.editing || view.comments.length > 0;
    const below = (row) => hasComments && row && row.kind !== "remark" && drawComments(row, view);
    const drawn = view.isSplit
      ? pairsOf(rows).map(([old, now]) => [
          html`<div class="pair">${line(old, "before")}${line(now, "after")}</div>`,
          old !== now && below(old),
          below(now),
        ])
      : rows.map((row) => [line(row, "before", "after"), below(row)]);
    return html`<div class="lines">${drawn}</div>`;
  }, [contents, view]);
}

/** Each side is coloured as one text, so that a string or a comment can span lines. */
function contentsOf(rows, colour) {
  const spans = changedWords(rows);
  const contents = new Map();
  for (const side of ["before", "after"]) {
    const own = rows.filter((row) => row[side]);
    const lines = colour(own.map(({ text }) => text).join("\n"));
    own.forEach((row, index) => contents.set(row, drawText(lines[index], spans.get(row))));
  }
  return contents;
}

function drawText(pieces, spans) {
  if (!spans) return pieces.map(drawPiece);
  return markedRuns(pieces, spans).map(({ isMarked, pieces }) =>
    isMarked ? h("mark", null, pieces.map(drawPiece)) : pieces.map(drawPiece),
  );
}

function drawLine(row, sides, content, { path, edit }) {
  if (!row) return html`<div class="line absent" />`;
  const isCode = row.kind !== "remark";
  const comment = isCode ? () => edit(anchorOf(path, row)) : undefined;
  return html`
    <div class="line ${row.kind}" tabindex=${isCode ? -1 : undefined}>
      <span class="gutter" aria-hidden="true" title=${isCode && "Comment"} onClick=${comment}>
        ${sides.map((side) => html`<span class="number ${side}">${row[side]}</span>`)}
      </span>
      <span class="sign">${SIGNS[row.kind]}</span>
      <span class="text">${content ?? row.text}</span>
    </div>
  `;
}

function drawComments(row, { review, path, comments, editing, edit }) {
  const anchor = anchorOf(path, row);
  const saved = comments.filter((each) => isAt(each, anchor) && each.id !== editing?.id);
  return [
    saved.map(
      (each) => html`
        <${Comment} key=${each.id} review=${review} comment=${each} onEdit=${() => edit(each)} />
      `,
    ),
    editing &&
      isAt(editing, anchor) &&
      html`
        <${CommentForm}
          key=${editing.id}
          review=${review}
          anchor=${editing}
          onClose=${() => edit(null)}
        />
      `,
  ];
}

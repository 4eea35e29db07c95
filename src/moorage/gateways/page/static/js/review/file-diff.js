import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { get } from "../client/api.js";
import { useCell } from "../client/cell.js";
import { useResource } from "../client/resource.js";
import { useAction } from "../ui/action.js";
import { languageOf, useColouring } from "../ui/code.js";
import { Button, IconButton, Prose } from "../ui/controls.js";
import { byteSize, counted, inert, inertLine, number } from "../ui/format.js";
import { classes, html } from "../ui/html.js";
import { isPicture, LARGEST_PICTURE, StoredPicture } from "../ui/picture.js";
import { FileName, Flags, KindMark, LineCounts } from "./changes.js";
import { Context } from "./context.js";
import { hunksOf } from "./hunks.js";
import { Lines } from "./lines.js";

const FIRST_ROWS = 200;
const MORE_ROWS = 1000;

/** `parts` is what may be rejected: "hunks", "files" or nothing. */
export function FileDiff({ review, version, file, parts, isSplit, isSelected }) {
  const { path } = file;
  const url = (route, range) => review.url(route, { version, path, ...range });
  const { value: diff, error } = useResource(url("/diff", { limit: FIRST_ROWS }), { live: false });
  const selection = useCell(review.selection);
  const state = parts ? selection.stateOf(path) : "accepted";
  return html`
    <div class=${classes("file-diff", state, isSelected && "selected")} data-path=${path}>
      <div class="file-head" tabindex="-1">
        <${KindMark} kind=${file.kind} />
        <h3><${FileName} file=${file} /></h3>
        <${Flags} file=${file} />
        <${LineCounts} ...${diff} />
        ${parts &&
        html`
          <${AcceptBox}
            label="Accept ${inertLine(path)}"
            state=${state}
            onToggle=${() => review.selection.set(selection.toggled(path))}
          />
        `}
      </div>
      ${error && html`<p class="file-note" role="alert"><${Prose} text=${error.message} /></p>`}
      ${!diff && !error && html`<p class="file-note">Loading…</p>`}
      ${diff &&
      (diff.remark || !diff.total) &&
      html`<p class="file-note remark">${diff.remark || silence(file)}</p>`}
      ${diff && isPicture(path) && html`<${Pictures} review=${review} change=${diff.change} />`}
      ${diff?.total > 0 &&
      html`
        <${Hunks}
          review=${review}
          path=${path}
          diff=${diff}
          url=${url}
          isSplit=${isSplit && file.kind === "modified"}
          canReject=${parts === "hunks" && diff.hunks > 1}
        />
      `}
    </div>
  `;
}

export const AcceptBox = ({ label, state, onToggle, children }) => html`
  <label class="accept">
    <input
      type="checkbox"
      aria-label=${label}
      checked=${state === "accepted"}
      indeterminate=${state === "mixed"}
      onChange=${onToggle}
    />
    ${children ?? "Accept"}
  </label>
`;

function silence({ kind, directory }) {
  if (directory) return "a folder";
  return kind === "renamed" ? "moved, with the same content" : "an empty file";
}

function Pictures({ review, change: { before, after } }) {
  const sides = before?.digest === after?.digest ? { After: after } : { Before: before, After: after };
  const drawSide = ([name, entry]) =>
    entry?.type === "file" &&
    entry.size <= LARGEST_PICTURE &&
    html`
      <figure class=${name.toLowerCase()}>
        <figcaption>${name}, ${byteSize(entry.size)}</figcaption>
        <${StoredPicture} workspace=${review.workspace} digest=${entry.digest} alt=${name} />
      </figure>
    `;
  return html`<div class="pictures">${Object.entries(sides).map(drawSide)}</div>`;
}

function Hunks({ review, path, diff, url, isSplit, canReject }) {
  const element = useRef();
  const { text, unread, readMore, isReading } = useDiffText(diff, url, element);
  const view = useLineView(review, path, isSplit);
  const selection = useCell(review.selection);
  const shown = useMemo(() => visibleForm(diff.text), [diff]);
  const hunks = useMemo(() => {
    const withText = (row) => ({ ...row, text: shown(row.text) });
    return hunksOf(text).map((hunk) => ({ ...hunk, rows: hunk.rows.map(withText) }));
  }, [text]);

  function context(above, below) {
    if (!diff.length || !diff.change.before) return;
    const end = above?.rows.findLast((row) => row.after)?.after ?? 0;
    const oldEnd = above?.rows.findLast((row) => row.before)?.before ?? 0;
    return html`
      <${Context}
        first=${end + 1}
        last=${below ? below.after - 1 : diff.length}
        shift=${oldEnd - end}
        hasHunkAbove=${Boolean(above)}
        hasHunkBelow=${Boolean(below)}
        url=${(range) => url("/context", range)}
        shown=${shown}
        view=${view}
      />
    `;
  }

  function drawHunk(hunk, index) {
    const state = canReject && !selection.hasHunk(path, hunk.number) ? "rejected" : "accepted";
    const toggle = () => review.selection.set(selection.withHunkToggled(path, hunk.number, diff.hunks));
    const name = `hunk ${number(hunk.number)} of ${number(diff.hunks)}`;
    return html`
      ${context(hunks[index - 1], hunk)}
      <div class="hunk ${state}">
        <div class="hunk-head" tabindex="-1" role="group" aria-label=${name}>
          <code>${hunk.header}</code>
          <${IconButton} icon="message" tone="quiet small" label="Comment" onClick=${commentOnHunk} />
          ${canReject &&
          html`<${AcceptBox} label="Accept ${name}" state=${state} onToggle=${toggle} />`}
        </div>
        <${Lines} rows=${hunk.rows} view=${view} />
      </div>
    `;
  }

  return html`
    <div ref=${element}>${hunks.map(drawHunk)}${!unread && context(hunks.at(-1))}</div>
    ${unread > 0 &&
    html`
      <p class="file-note">
        <${Button} isBusy=${isReading} onClick=${readMore}>Show more<//>
        ${` ${counted(unread, "line")} not shown`}
      </p>
    `}
  `;
}

function commentOnHunk({ currentTarget }) {
  const hunk = currentTarget.closest(".hunk");
  (hunk.querySelector(".added .gutter") ?? hunk.querySelector(".removed .gutter"))?.click();
}

/** The focus moves on to the first of the lines that "Show more" adds. */
function useDiffText(diff, url, element) {
  const [{ text, offset }, setRead] = useState({ text: diff.text, offset: FIRST_ROWS });
  const lastSeen = useRef();
  const [readMore, isReading] = useAction(async () => {
    const more = await get(url("/diff", { offset, limit: MORE_ROWS }));
    lastSeen.current = element.current?.querySelectorAll(".line[tabindex]").length;
    setRead({ text: text + more.text, offset: offset + MORE_ROWS });
  });
  useLayoutEffect(() => {
    if (lastSeen.current) element.current.querySelectorAll(".line[tabindex]")[lastSeen.current]?.focus();
  }, [offset]);
  return { text, unread: Math.max(diff.total - offset, 0), readMore, isReading };
}

/** See `Lines`. When a comment's form closes, the focus goes back to its line. */
function useLineView(review, path, isSplit) {
  const colour = useColouring(languageOf(path));
  const comments = useCell(review.comments);
  const [editing, setEditing] = useState(null);
  function edit(anchor) {
    let line = !anchor && document.activeElement.closest(".comment");
    while (line && line.matches(".comment")) line = line.previousElementSibling;
    if (line) (line.querySelector(".line[tabindex]:last-child") ?? line).focus();
    setEditing(anchor);
  }
  return useMemo(() => {
    const own = comments.filter((comment) => comment.path === path);
    return { review, path, colour, isSplit, comments: own, editing, edit };
  }, [colour, isSplit, comments, editing]);
}

/** A carriage return is spelled out only where some lines lack one, and so it may be the change. */
function visibleForm(sample) {
  const isAllCrlf = sample.split("\n").every((line) => !/^[-+ ]/.test(line) || line.endsWith("\r"));
  return (text) => inert(text.replace(/\r$/, isAllCrlf ? "" : "␍"));
}

// The review's keys. Most of them move the focus, or press the control that is nearest to it.

import { Dialog } from "../ui/dialog.js";
import { html } from "../ui/html.js";

const HELP = {
  "] [": "Next or previous file",
  "J K": "Next or previous hunk",
  "↓ ↑": "Next or previous line of a hunk, or file of the tree",
  X: "Accept or reject the hunk, the file or the folder",
  E: "More context",
  C: "Comment on the line",
  S: "Send the comments",
  V: "Unified, or side by side",
  "/": "Filter by path",
  Y: "Approve, merge or apply what is accepted",
};
// A file with no hunk, such as an image, is a stop of its own.
const STOPS = ".hunk-head, .file-diff:not(:has(.hunk)) .file-head";

export const isPlainKey = (event) =>
  !(event.metaKey || event.ctrlKey !== event.altKey) && // Both together are AltGr.
  !event.target.matches("textarea, select, input:not([type=checkbox])");

/** `commands` are those that need the review's state: `step`, `toggle`, `switchView` and `help`. */
export function handleKey(event, commands) {
  const { target, currentTarget: dialog } = event;
  if (!isPlainKey(event) || target.closest("dialog") !== dialog) return;
  const [hunk, file] = [target.closest(".hunk"), target.closest(".file-diff")];
  const press = (key) => !event.repeat && dialog.querySelector(`[aria-keyshortcuts=${key}]`)?.click();

  function stepFile(by) {
    if (!target.matches(".tree")) dialog.querySelector(".review-diffs")?.focus();
    commands.step(by);
  }

  function stepHunk(by) {
    const start = file ? target : dialog.querySelector(".file-diff.selected");
    const next = start && neighbour(dialog, STOPS, start, by);
    if (next) return show(next);
    dialog.querySelectorAll(".pager button")[by > 0 ? 1 : 0]?.click();
  }

  function toggle() {
    const box = hunk?.querySelector(".accept input") ?? file?.querySelector(".file-head input");
    if (box) box.click();
    else commands.toggle();
  }

  function comment() {
    const gutter = target.closest(".line")?.querySelector(".gutter");
    (gutter ?? hunk?.querySelector(".hunk-head button"))?.click();
  }

  function expand() {
    const around = [hunk?.previousElementSibling, hunk?.nextElementSibling];
    for (const each of around) if (each?.matches(".context")) each.querySelector("button")?.click();
  }

  const stepLine = (by) => file && (() => show(neighbour(dialog, ".line[tabindex]", target, by)));
  const action = {
    "]": () => stepFile(1),
    "[": () => stepFile(-1),
    j: () => stepHunk(1),
    k: () => stepHunk(-1),
    arrowdown: stepLine(1),
    arrowup: stepLine(-1),
    x: toggle,
    c: comment,
    e: expand,
    v: commands.switchView,
    s: () => press("S"),
    y: () => press("Y"),
    "/": () => dialog.querySelector("[type=search]")?.focus(),
    "?": commands.help,
  }[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  event.stopPropagation();
  action();
}

function neighbour(within, selector, start, by) {
  const all = [...within.querySelectorAll(selector)];
  const side = by > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const isBeyond = (each) => start.compareDocumentPosition(each) & side && !each.contains(start);
  return by > 0 ? all.find(isBeyond) : all.findLast(isBeyond);
}

function show(element) {
  element?.focus({ preventScroll: true });
  element?.scrollIntoView({ block: element.matches(".line") ? "nearest" : "start" });
}

export const KeysDialog = ({ onClose }) => html`
  <${Dialog} title="Keys" onClose=${onClose} onKeyDown=${(event) => event.stopPropagation()}>
    <dl class="dialog-body keys">
      ${Object.entries(HELP).map(
        ([keys, meaning]) => html`
          <dt>${keys.split(" ").map((key) => html`<kbd>${key}</kbd>`)}</dt>
          <dd>${meaning}</dd>
        `,
      )}
    </dl>
  <//>
`;

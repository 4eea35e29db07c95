// What a list of changes amounts to, and which of them a person should look at first.

import { inertLine, number } from "../ui/format.js";
import { html } from "../ui/html.js";

const KINDS = ["created", "modified", "renamed", "deleted"];
const SIGNS = { created: "+", modified: "±", renamed: "→", deleted: "−" };
const FLAGS = {
  conflict: "Conflict",
  deletes: "Deletion",
  empties: "Emptied",
  overwrites: "Overwritten",
  protected: "Protected",
  "loses-history": "Loses git history",
  "runs-outside": "Runs outside the sandbox",
};

const labelOf = (root, path) => (root === "folder" ? path : `<${root}>/${path}`);

/** The first few of an event's changes, in the form of a review's files. */
export function mostNotable(changes, count) {
  const files = changes.map(({ root, path, old_path, kind, before, after }) => ({
    path: labelOf(root, path),
    old_path,
    kind,
    directory: [before, after].every((entry) => !entry || entry.type === "directory"),
  }));
  const weight = ({ path, directory }) =>
    /^<git>|(^|\/)(\.git|__pycache__|node_modules)(\/|$)/.test(path) ? 2 : Number(directory);
  const weighed = Map.groupBy(files, weight);
  return [0, 1, 2].flatMap((each) => weighed.get(each)?.slice(0, count) ?? []).slice(0, count);
}

/** `counts` are by kind. `words` has other words for some kinds. */
export const describeCounts = (counts, words = {}) =>
  KINDS.filter((kind) => counts[kind])
    .map((kind) => `${number(counts[kind])} ${words[kind] ?? kind}`)
    .join(", ");

export function summaryOf(changes, words) {
  const counts = {};
  for (const { kind } of changes) counts[kind] = (counts[kind] ?? 0) + 1;
  return describeCounts(counts, words);
}

export const KindMark = ({ kind }) => html`
  <span class="kind ${kind}" role="img" aria-label=${kind} title=${kind}>${SIGNS[kind]}</span>
`;

export const FileName = ({ file: { kind, path, old_path, directory } }) => html`
  <span class="path ${kind}">
    ${old_path && html`<span class="muted">${`${inertLine(old_path)} → `}</span>`}
    ${inertLine(path)}${directory && "/"}
  </span>
`;

export const Flags = ({ file: { flags = [] } }) =>
  flags.map((rule) => {
    const tone = rule === "deletes" || rule === "empties" ? "danger" : "warning";
    return html`<span class="badge ${tone}">${FLAGS[rule] ?? rule}</span>`;
  });

export const LineCounts = ({ added, removed }) => html`
  <span class="counts">
    ${added > 0 && html`<span class="added">+${number(added)}</span>`}
    ${removed > 0 && html`<span class="removed">−${number(removed)}</span>`}
  </span>
`;

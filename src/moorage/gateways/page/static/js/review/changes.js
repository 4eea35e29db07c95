// What a list of changes amounts to, and which of them a person should look at first.

import { inertLine, number } from "../ui/format.js";
import { html } from "../ui/html.js";

const KINDS = ["created", "modified", "renamed", "deleted"];
const SIGNS = { created: "+", modified: "±", renamed: "→", deleted: "−" };
const FLAGS = {
  deletes: "Deletion",
  empties: "Emptied",
  overwrites: "Overwritten",
  protected: "Protected",
  "runs-outside": "Runs outside the sandbox",
};

const labelOf = (root, path) => (root === "folder" ? path : `<${root}>/${path}`);

/** For each change: `{ change, index, label, isDirectory, concerns }`. `index` finds its diff. */
export function entriesOf(changes, concerns = []) {
  const byPath = new Map();
  for (const concern of concerns) {
    for (const path of concern.paths) byPath.set(path, [...(byPath.get(path) ?? []), concern]);
  }
  return changes.map((change, index) => {
    const label = labelOf(change.root, change.path);
    const source = change.old_path && byPath.get(labelOf(change.root, change.old_path));
    const isDirectory = [change.before, change.after].every(
      (entry) => !entry || entry.type === "directory",
    );
    return { change, index, label, isDirectory, concerns: byPath.get(label) ?? source ?? [] };
  });
}

/** A change that runs code or is protected must not be lost among a thousand deletions. */
function weight({ change, concerns, isDirectory, label }) {
  if (concerns.some(({ rule }) => rule !== "deletes")) return 0;
  if (concerns.length) return isDirectory ? 2 : 1;
  if (change.root !== "folder" || /(^|\/)(\.git|__pycache__)(\/|$)/.test(label)) return 5;
  return isDirectory ? 4 : 3;
}

export const mostNotable = (entries, count) =>
  entries
    .map((entry) => [weight(entry), entry])
    .sort(([left], [right]) => left - right)
    .slice(0, count)
    .map(([, entry]) => entry);

/** `words` has other words for some kinds. */
export function summaryOf(changes, words = {}) {
  const counts = KINDS.map((kind) => [
    kind,
    changes.filter((change) => change.kind === kind).length,
  ]);
  return counts
    .flatMap(([kind, count]) => (count ? `${number(count)} ${words[kind] ?? kind}` : []))
    .join(", ");
}

export const KindMark = ({ kind }) => html`
  <span class="kind ${kind}" role="img" aria-label=${kind} title=${kind}>${SIGNS[kind]}</span>
`;

export const ChangeName = ({ entry: { change, label, isDirectory } }) => html`
  <span class="path ${change.kind}">
    ${
      change.old_path &&
      html`
        <span class="muted">${`${inertLine(change.old_path)} → `}</span>
      `
    }
    ${inertLine(label)}${isDirectory && "/"}
  </span>
`;

export const Flags = ({ entry }) =>
  entry.concerns.map(({ rule, description }) => {
    const tone = rule === "deletes" || rule === "empties" ? "danger" : "warning";
    return html`
      <span class="badge ${tone}" title=${description}>${FLAGS[rule] ?? rule}</span>
    `;
  });

// Reading the body of a unified diff, and finding the words that changed.

import { diffArrays } from "diff";

const HEADER = /^@@ -(\d+)(?:,\d+)? \+(\d+)/;
const KINDS = { "+": "added", "-": "removed", " ": "same" };
const WORDS = /[\p{L}\p{N}\p{M}_]+|\s+|[^]/gu;
const MOST_WORD_EDITS = 60;
const LEAST_SHARED = 0.2;

/**
 * Hunks of `{ number, header, before, after, rows }`, where `before` and `after` are the first
 * line's numbers. A row is `{ kind, text, before, after }`.
 */
export function hunksOf(text) {
  const hunks = [];
  let before, after;
  for (const line of text.split("\n").slice(0, -1)) {
    const [header, kind] = [HEADER.exec(line), KINDS[line[0]]];
    if (header) {
      [before, after] = [Number(header[1]), Number(header[2])];
      hunks.push({ number: hunks.length + 1, header: line, before, after, rows: [] });
    } else if (kind) {
      hunks.at(-1).rows.push({
        kind,
        text: line.slice(1),
        before: kind === "added" ? undefined : before++,
        after: kind === "removed" ? undefined : after++,
      });
    } else hunks.at(-1).rows.push({ kind: "remark", text: line });
  }
  return hunks;
}

/** The rows side by side, as `[old, new]`. Either may be missing. */
export function pairsOf(rows) {
  const pairs = [];
  let sides = [[], []];
  let side = 0;
  function flush() {
    const length = Math.max(sides[0].length, sides[1].length);
    for (let index = 0; index < length; index++) pairs.push([sides[0][index], sides[1][index]]);
    sides = [[], []];
  }
  for (const row of rows) {
    // A remark is about the line before it.
    side = { removed: 0, added: 1, remark: side }[row.kind];
    if (side === undefined) {
      flush();
      pairs.push([row, row]);
    } else sides[side].push(row);
  }
  flush();
  return pairs;
}

/** For each row that is an edit of the one across from it, the `[start, end]` of what changed. */
export function changedWords(rows) {
  const spans = new Map();
  for (const [removed, added] of pairsOf(rows)) {
    if (removed?.kind !== "removed" || added?.kind !== "added") continue;
    const found = spansOf(removed.text, added.text);
    if (found) spans.set(removed, found[0]).set(added, found[1]);
  }
  return spans;
}

/** Nothing, if the lines are so unlike that marks would only be noise. */
function spansOf(old, now) {
  const words = [old, now].map((text) => text.match(WORDS) ?? []);
  const parts = diffArrays(...words, { maxEditLength: MOST_WORD_EDITS });
  if (!parts) return;
  const spans = [[], []];
  const ends = [0, 0];
  let shared = 0;
  for (const { added, removed, value } of parts) {
    const text = value.join("");
    if (added || removed) {
      const side = Number(added);
      spans[side].push([ends[side], (ends[side] += text.length)]);
    } else {
      shared += text.trim().length;
      for (const side of [0, 1]) ends[side] += text.length;
    }
  }
  const shorter = Math.min(old.trim().length, now.trim().length);
  if (shared >= shorter * LEAST_SHARED) return spans;
}

/** Cut a line's coloured pieces at the edges of `spans`, into runs of `{ isMarked, pieces }`. */
export function markedRuns(pieces, spans) {
  const edges = [0, ...spans.flat(), Infinity];
  return edges.slice(1).flatMap((end, index) => {
    let offset = 0;
    const inside = pieces.flatMap(({ text, scope }) => {
      const part = text.slice(Math.max(edges[index] - offset, 0), Math.max(end - offset, 0));
      offset += text.length;
      return part ? { text: part, scope } : [];
    });
    return inside.length ? { isMarked: index % 2 === 1, pieces: inside } : [];
  });
}

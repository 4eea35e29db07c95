// Reading the body of a unified diff.

const HEADER = /^@@ -(\d+)(?:,\d+)? \+(\d+)/;
const KINDS = { "+": "added", "-": "removed", " ": "same" };

/** Rows of `{ kind, text, before, after }`, where the last two are line numbers. */
export function rowsOf(hunks) {
  let before, after;
  return hunks
    .split("\n")
    .slice(0, -1)
    .map((line) => {
      const header = HEADER.exec(line);
      if (header) [before, after] = [Number(header[1]), Number(header[2])];
      const kind = KINDS[line[0]];
      if (!kind) return { kind: header ? "gap" : "remark", text: line };
      return {
        kind,
        text: line.slice(1),
        before: kind === "added" ? undefined : before++,
        after: kind === "removed" ? undefined : after++,
      };
    });
}

/** Where as many lines are added as were removed, give each the `span` in which it differs. */
export function markSpans(rows) {
  const runLength = (start, kind) => {
    let end = start;
    while (rows[end]?.kind === kind) end++;
    return end - start;
  };
  for (let start = 0; start < rows.length;) {
    const count = runLength(start, "removed");
    if (count && count === runLength(start + count, "added")) {
      for (let index = start; index < start + count; index++)
        markPair(rows[index], rows[index + count]);
    }
    start += count || 1;
  }
  return rows;
}

function markPair(removed, added) {
  const [old, now] = [removed, added].map(({ text }) => text.match(/[\p{L}\p{N}_]+|[^]/gu) ?? []);
  const shorter = Math.min(old.length, now.length);
  let head = 0;
  let tail = 0;
  while (head < shorter && old[head] === now[head]) head++;
  while (head + tail < shorter && old.at(-1 - tail) === now.at(-1 - tail)) tail++;
  const start = old.slice(0, head).join("");
  const end = old.slice(old.length - tail).join("");
  if (!(start + end).trim()) return;
  for (const row of [removed, added]) row.span = [start.length, row.text.length - end.length];
}

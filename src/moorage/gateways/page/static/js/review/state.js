// What is under review, and what the user has made of it so far.

import { withQuery, workspacePath } from "../client/api.js";
import { Cell } from "../client/cell.js";
import { browserStore, storedCell } from "../client/storage.js";
import { Selection } from "./selection.js";

/** The `{ subject, title, start }` of the review that is open, apart from an approval's. */
export const openReview = new Cell(null);

const known = new Map();

/**
 * A `subject` is `{ kind, id, session, against }`, as the server takes it. Its state outlives its
 * dialog, so that closing that loses no choice, and no comment.
 */
export function reviewOf(workspace, subject) {
  const base = `${workspacePath(workspace)}/review`;
  const name = withQuery(base, subject);
  if (!known.has(name)) {
    known.set(name, {
      workspace,
      subject,
      base,
      url: (route, query) => withQuery(base + route, { ...subject, ...query }),
      selection: new Cell(new Selection()),
      /** The version of the changes that `selection` was made from. */
      seen: new Cell(null),
      get comments() {
        return storedCell(browserStore, `comments ${name}`, []);
      },
    });
  }
  return known.get(name);
}

export function see(review, version) {
  if (version !== review.seen.value) review.selection.set(review.selection.value.withoutHunks());
  review.seen.set(version);
}

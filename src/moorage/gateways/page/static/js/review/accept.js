// Acting on a review: merging a branch, applying kept changes, reverting a turn, or restoring.

import { useEffect, useState } from "preact/hooks";
import { post, workspacePath } from "../client/api.js";
import { useCell } from "../client/cell.js";
import { useRights } from "../client/rights.js";
import { go, routes } from "../client/route.js";
import { useAction } from "../ui/action.js";
import { Button } from "../ui/controls.js";
import { html } from "../ui/html.js";
import { notify, reportFailure, withdrawFailure } from "../ui/notices.js";
import { ConflictDialog } from "./conflict.js";
import { Review } from "./review.js";
import { Selection } from "./selection.js";
import { openReview, reviewOf } from "./state.js";

// For each kind: the button, the word for success, what may be rejected, the right that it needs,
// and the route that takes it back.
const ACTIONS = {
  branch: { verb: "Merge", done: "Merged", parts: "hunks", right: "run", back: "undo" },
  kept: { verb: "Apply", done: "Applied", parts: "hunks", right: "approve", back: "undo" },
  undo: { verb: "Revert", done: "Reverted", parts: "files", right: "run", back: "redo" },
  restore: { verb: "Restore", done: "Restored", right: "run", back: "undo" },
};

/** Have the server act on what was seen and is accepted. */
export async function accept(review, version, keep) {
  const body = { ...review.subject, ...review.selection.value.fields, version, keep };
  const accepted = await post(`${review.base}/accept`, body);
  review.selection.set(new Selection());
  return accepted;
}

export function AcceptButton({ review, verb, disabled, ...rest }) {
  const state = useCell(review.selection).stateOf("");
  return html`
    <${Button} tone="primary" shortcut="Y" disabled=${disabled || state === "rejected"} ...${rest}>
      ${state === "mixed" ? `${verb} selected` : verb}
    <//>
  `;
}

/** The review that `openReview` names. */
export function OpenReview({ workspace }) {
  const opened = useCell(openReview);
  const rights = useRights();
  if (!opened) return null;
  const { subject, title, start } = opened;
  const review = reviewOf(workspace, subject);
  const possible = !subject.against && ACTIONS[subject.kind];
  const action = possible && rights[possible.right] ? possible : undefined;
  const foot = ({ counts }) =>
    action && Object.keys(counts).length > 0 && html`<${Action} review=${review} ...${action} />`;
  return html`
    <${Review}
      key=${review.url("")}
      review=${review}
      title=${title}
      start=${start}
      parts=${action?.parts}
      foot=${foot}
      onClose=${() => openReview.set(null)}
    />
  `;
}

function Action({ review, verb, done, back }) {
  const [conflict, setConflict] = useState(null);

  async function act(keep) {
    const { turn, session, waiting, notes } = await accept(review, review.seen.value, keep);
    openReview.set(null);
    if (waiting) return go(routes.session(review.workspace, session));
    const takeBack = async () => {
      await post(`${workspacePath(review.workspace)}/${back}`, { turn });
      notify("Taken back.");
    };
    notify([`${done}.`, ...notes].join(" "), { offer: { label: "Take back", run: takeBack } });
  }

  function onFailure(error) {
    if (error.code === "conflict") setConflict(error);
    else if (error.code === "stale") review.seen.set(null);
    else reportFailure(error, review);
  }

  const [run, isBusy] = useAction(() => act(), { onFailure });
  useEffect(() => () => withdrawFailure(review), []);
  return html`
    <div class="actions">
      <${AcceptButton} review=${review} verb=${verb} isBusy=${isBusy} onClick=${run} />
    </div>
    ${conflict &&
    html`<${ConflictDialog} error=${conflict} onKeep=${act} onClose=${() => setConflict(null)} />`}
  `;
}

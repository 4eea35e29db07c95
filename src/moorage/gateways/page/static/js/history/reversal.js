import { useEffect, useRef, useState } from "preact/hooks";
import { post, workspacePath } from "../client/api.js";
import { ConflictDialog } from "../review/conflict.js";
import { useAction } from "../ui/action.js";
import { html } from "../ui/html.js";
import { reportFailure, withdrawFailure } from "../ui/notices.js";

/**
 * An "undo" or a "redo" with no preview. `run` takes the request's body. A conflict offers to show
 * its sides, in `dialog`. A failure is withdrawn once `target`, the turn in question, is another.
 */
export function useReversal(workspace, verb, target) {
  const [conflict, setConflict] = useState(null);
  const owner = useRef();
  const request = (body) => post(`${workspacePath(workspace)}/${verb}`, body);
  function onFailure(error, body) {
    const offer = { label: "Resolve…", run: () => setConflict({ error, body }) };
    reportFailure(error, owner, error.code === "conflict" && offer);
  }
  const [run, isBusy] = useAction(request, { onFailure });
  useEffect(() => () => withdrawFailure(owner), [target]);
  const dialog =
    conflict &&
    html`
      <${ConflictDialog}
        error=${conflict.error}
        onKeep=${(keep) => request({ ...conflict.body, keep })}
        onClose=${() => setConflict(null)}
      />
    `;
  return { run, isBusy, dialog };
}

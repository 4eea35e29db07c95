import { useState } from "preact/hooks";
import { get, post, sessionPath, withQuery, workspacePath } from "../client/api.js";
import { useResource } from "../client/resource.js";
import { useAction } from "../ui/action.js";
import { Button, IconButton } from "../ui/controls.js";
import { inertLine, when } from "../ui/format.js";
import { classes, html } from "../ui/html.js";
import { notify } from "../ui/notices.js";
import { ForkDialog } from "../views/workspace-dialogs.js";
import { Jobs } from "./jobs.js";

const STATES = {
  running: "Running",
  waiting: "Waiting",
  interrupted: "Interrupted",
  failed: "Failed",
  cancelled: "Cancelled",
};

/** `turns` are newest first. */
export function Timeline({ workspace, session, turns, onMore, onSeek, onReview }) {
  const base = workspacePath(workspace);
  const undoable = useResource(withQuery(`${base}/undo`, { session })).value?.turn;
  const [forked, setForked] = useState(null);
  const [undo, isUndoing] = useAction(() => post(`${base}/undo`, { session }));
  const [redo, isRedoing] = useAction(() => post(`${base}/redo`, { session }));
  const [review] = useAction(async (turn) => {
    const path = `${base}/turns/${encodeURIComponent(turn.id)}`;
    const changes = await get(`${path}/changes`);
    if (changes.length)
      onReview({ title: inertLine(turn.title), changes, diffPath: `${path}/diff` });
    else notify("That turn has applied no changes.");
  });

  const drawTurn = (turn) => html`
    <li key=${turn.id} class=${classes("turn", turn.state, turn.undone && "undone")}>
      <button type="button" class="turn-title ${turn.kind}" onClick=${() => onSeek(turn)}>
        ${inertLine(turn.title)}
      </button>
      <div class="turn-facts">
        <span>
          ${[when(turn.started_at), turn.undone ? "Undone" : STATES[turn.state]].filter(Boolean).join(" · ")}
        </span>
        <${Button} tone="quiet small" onClick=${() => review(turn)}>Diff<//>
        <${IconButton}
          tone="quiet small"
          icon="fork"
          label="Fork from here"
          onClick=${() => setForked(turn)}
        />
      </div>
    </li>
  `;
  return html`
    <aside class="timeline" aria-label="Timeline">
      <div class="timeline-head">
        <h2>Timeline</h2>
        <${Button}
          tone="small"
          icon="undo"
          disabled=${!undoable}
          isBusy=${isUndoing}
          title=${undoable ? `Undo “${undoable.title}”` : "Nothing to undo"}
          onClick=${undo}
        >
          Undo
        <//>
        <${Button}
          tone="small"
          icon="redo"
          disabled=${!turns.some((turn) => turn.undone || turn.partly_undone)}
          isBusy=${isRedoing}
          onClick=${redo}
        >
          Redo
        <//>
      </div>
      <${Jobs} path=${sessionPath(workspace, session)} />
      ${
        turns.length
          ? html`
              <ol class="turns">
                ${turns.map(drawTurn)}
              </ol>
            `
          : html`
              <p class="muted">Turns will be listed here.</p>
            `
      }
      ${
        onMore &&
        html`
          <${Button} tone="quiet" onClick=${onMore}>Older turns<//>
        `
      }
      ${
        forked &&
        html`
          <${ForkDialog} workspace=${workspace} turn=${forked} onClose=${() => setForked(null)} />
        `
      }
    </aside>
  `;
}

import { sessionPath, withQuery, workspacePath } from "../client/api.js";
import { useResource } from "../client/resource.js";
import { useRights } from "../client/rights.js";
import { useReversal } from "../history/reversal.js";
import { TurnList } from "../history/turn-list.js";
import { Button, More } from "../ui/controls.js";
import { html } from "../ui/html.js";
import { Jobs } from "./jobs.js";

/** `turns` are newest first. */
export function Timeline({ workspace, session, turns, onMore, onSeek }) {
  const undoPath = withQuery(`${workspacePath(workspace)}/undo`, { session });
  const undoable = useResource(undoPath).value?.turn;
  const undone = turns.filter((turn) => turn.undone || turn.partly_undone);
  const undo = useReversal(workspace, "undo", undoable?.id);
  const redo = useReversal(workspace, "redo", undone.length);
  return html`
    <aside class="timeline" aria-label="Timeline">
      <div class="timeline-head">
        <h2>Timeline</h2>
        ${useRights().run &&
        html`
          <${Button}
            tone="small"
            icon="undo"
            disabled=${!undoable}
            isBusy=${undo.isBusy}
            title=${undoable ? `Undo “${undoable.title}”` : "Nothing to undo"}
            onClick=${() => undo.run({ session, turn: undoable.id })}
          >
            Undo
          <//>
          <${Button}
            tone="small"
            icon="redo"
            disabled=${!undone.length}
            isBusy=${redo.isBusy}
            onClick=${() => redo.run({ session })}
          >
            Redo
          <//>
        `}
      </div>
      <${Jobs} path=${sessionPath(workspace, session)} />
      ${turns.length
        ? html`
            <${TurnList} workspace=${workspace} session=${session} turns=${turns} onSeek=${onSeek} />
          `
        : html`<p class="muted">Turns will be listed here.</p>`}
      <${More} onMore=${onMore}>Older turns<//>
      ${undo.dialog}${redo.dialog}
    </aside>
  `;
}

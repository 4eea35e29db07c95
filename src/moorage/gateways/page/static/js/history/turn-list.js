// Turns, each with the ways to look at it and to go back.

import { useState } from "preact/hooks";
import { useRights } from "../client/rights.js";
import { Selection } from "../review/selection.js";
import { openReview, reviewOf } from "../review/state.js";
import { Button, IconButton } from "../ui/controls.js";
import { inertLine, when } from "../ui/format.js";
import { classes, html } from "../ui/html.js";
import { ForkDialog } from "../views/workspace-dialogs.js";
import { useReversal } from "./reversal.js";

const STATES = {
  running: "Running",
  waiting: "Waiting",
  interrupted: "Interrupted",
  failed: "Failed",
  cancelled: "Cancelled",
};

const stateOf = (turn) =>
  turn.undone ? "Undone" : turn.partly_undone ? "Partly undone" : STATES[turn.state];

/**
 * `turns` are newest first. With `session`, a restore reverts only that session's turns. With
 * `path`, the diff opens at that path, and only that is selected for a revert.
 */
export function TurnList({ workspace, session, path, turns, onSeek }) {
  const [forked, setForked] = useState(null);
  const redo = useReversal(workspace, "redo");
  const rights = useRights();

  function show(kind, turn, title, fields) {
    const subject = { kind, id: turn.id, ...fields };
    if (kind === "undo") {
      const all = new Selection();
      reviewOf(workspace, subject).selection.set(path ? all.with("", false).with(path, true) : all);
    }
    openReview.set({ subject, title: inertLine(title), start: path });
  }

  const small = (label, title, onClick) =>
    html`<${Button} tone="quiet small" title=${title} onClick=${onClick}>${label}<//>`;
  const revisions = (turn) => [
    !turn.undone &&
      small("Revert…", "Take back this turn, or some of its files", () =>
        show("undo", turn, `Revert “${turn.title}”`),
      ),
    (turn.undone || turn.partly_undone) &&
      small("Put back", "Redo what was undone of this turn", () => redo.run({ turn: turn.id })),
    small("Restore…", "Revert every later turn", () =>
      show("restore", turn, `Restore to just after “${turn.title}”`, { session }),
    ),
  ];
  const drawTurn = (turn) => html`
    <li key=${turn.id} class=${classes("turn", turn.state, turn.undone && "undone")}>
      <button type="button" class="turn-title ${turn.kind}" onClick=${() => onSeek(turn)}>
        ${inertLine(turn.title)}
      </button>
      <div class="turn-facts">
        <span>${[when(turn.started_at), stateOf(turn)].filter(Boolean).join(" · ")}</span>
        <div class="turn-actions">
          ${small("Diff", "What this turn changed", () => show("turn", turn, turn.title))}
          ${rights.run && revisions(turn)}
          ${rights.operator &&
          html`
            <${IconButton}
              tone="quiet small"
              icon="fork"
              label="Fork from here"
              onClick=${() => setForked(turn)}
            />
          `}
        </div>
      </div>
    </li>
  `;
  return html`
    <ol class="turns">${turns.map(drawTurn)}</ol>
    ${redo.dialog}
    ${forked &&
    html`<${ForkDialog} workspace=${workspace} turn=${forked} onClose=${() => setForked(null)} />`}
  `;
}

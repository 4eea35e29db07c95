// The ways in which a workspace comes to be: from a folder, from an export, or as a fork.

import { post, withQuery, workspacePath } from "../client/api.js";
import { go, routes } from "../client/route.js";
import { Field, FormDialog } from "../ui/dialog.js";
import { inertLine } from "../ui/format.js";
import { html } from "../ui/html.js";
import { notify } from "../ui/notices.js";

function arrive({ workspace, notes }, verb) {
  go(routes.workspace(workspace.id));
  notify([`${verb} as ${workspace.name}.`, ...notes].join(" "), notes.length ? "warning" : "");
}

export function AddWorkspaceDialog({ onClose }) {
  async function add(fields) {
    const folder = fields.folder.trim() || null;
    if (fields.archive.name)
      arrive(await post(withQuery("/v1/imports", { folder }), fields.archive), "Imported");
    else go(routes.workspace((await post("/v1/workspaces", { folder })).id));
  }
  return html`
    <${FormDialog} title="Add a workspace" action="Add" onSubmit=${add} onClose=${onClose}>
      <${Field}
        label="Folder"
        name="folder"
        hint="A full path on the server. With none, Moorage keeps the files itself."
        autofocus
      />
      <${Field}
        label="Export to import (optional)"
        name="archive"
        type="file"
        hint="The folder must then be missing or empty."
      />
    <//>
  `;
}

export function ForkDialog({ workspace, turn, onClose }) {
  async function fork({ folder }) {
    const request = { turn: turn.id, folder: folder.trim() || null };
    arrive(await post(`${workspacePath(workspace)}/fork`, request), "Forked");
  }
  return html`
    <${FormDialog} title="Fork from here" action="Fork" onSubmit=${fork} onClose=${onClose}>
      <p>
        This makes a new workspace, with the files and the history as they were after
        “${inertLine(turn.title)}”.
      </p>
      <${Field}
        label="Folder (optional)"
        name="folder"
        hint="A missing or empty folder on the server. With none, Moorage keeps the files itself."
        autofocus
      />
    <//>
  `;
}

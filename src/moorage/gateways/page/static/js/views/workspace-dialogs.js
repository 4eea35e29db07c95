// Adding a workspace from a folder, from an export or as a fork, and renaming or forgetting one.

import { get, post, send, withQuery, workspacePath } from "../client/api.js";
import { go, routes } from "../client/route.js";
import { useAction } from "../ui/action.js";
import { Button } from "../ui/controls.js";
import { Field, FormDialog } from "../ui/dialog.js";
import { inertLine } from "../ui/format.js";
import { html } from "../ui/html.js";
import { notify } from "../ui/notices.js";

function arrive({ workspace, notes }, verb) {
  go(routes.workspace(workspace.id));
  const tone = notes.length ? "warning" : "";
  notify([`${verb} as ${workspace.name}.`, ...notes].join(" "), { tone });
}

export function AddWorkspaceDialog({ onClose }) {
  async function add({ archive, ...fields }, signal) {
    const folder = fields.folder.trim() || null;
    if (!archive.name) return go(routes.workspace((await post("/v1/workspaces", { folder })).id));
    const path = withQuery("/v1/imports", { folder, name: archive.name });
    arrive(await post(path, archive, { signal }), "Imported");
  }
  return html`
    <${FormDialog} title="Add a workspace" action="Add" canAbort onSubmit=${add} onClose=${onClose}>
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
  async function fork({ folder }, signal) {
    const request = { turn: turn.id, folder: folder.trim() || null };
    arrive(await post(`${workspacePath(workspace)}/fork`, request, { signal }), "Forked");
  }
  return html`
    <${FormDialog} title="Fork from here" action="Fork" canAbort onSubmit=${fork} onClose=${onClose}>
      <p>
        ${"This makes a new workspace, with the files and the history as they were after "}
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

export function WorkspaceDialog({ workspace: { id, name, folder }, onClose }) {
  const change = (fields) => send("PATCH", workspacePath(id), fields);
  const [forget] = useAction(async () => {
    await change({ forgotten: true });
    const [next] = await get("/v1/workspaces");
    onClose();
    go(next ? routes.workspace(next.id) : "#");
    const offer = { label: "Undo", run: () => change({ forgotten: false }) };
    notify(`Forgot ${inertLine(name)}. Its files and its history are still there.`, { offer });
  });
  return html`
    <${FormDialog}
      title="Workspace"
      action="Save"
      extra=${html`<${Button} tone="deny" onClick=${forget}>Forget<//><span class="spacer" />`}
      onSubmit=${change}
      onClose=${onClose}
    >
      <${Field} label="Name" name="name" defaultValue=${name} maxlength="200" autofocus />
      <p class="muted">
        ${folder ? `Its folder is ${inertLine(folder)}. ` : "Moorage keeps its files. "}
        Forgetting takes it off the list, and deletes nothing.
      </p>
    <//>
  `;
}

import { useState } from "preact/hooks";
import { get, post, send, sessionPath, withQuery, workspacePath } from "../client/api.js";
import { useAction } from "../ui/action.js";
import { FormDialog } from "../ui/dialog.js";
import { counted, listed } from "../ui/format.js";
import { html } from "../ui/html.js";
import { notify } from "../ui/notices.js";

/** Uploading into the folder `place`. `question` is a dialog to render, if a name is taken. */
export function useUpload(workspace, place) {
  const [taken, setTaken] = useState([]);

  async function put(files, replace) {
    // An upload is a turn, which is what lets it be undone, so it needs a session.
    const sessions = `${workspacePath(workspace)}/sessions`;
    const [newest] = await get(withQuery(sessions, { limit: 1 }));
    const session =
      newest && !newest.archived ? newest : await post(sessions, { title: "Uploads" });
    const refused = [];
    for (const file of files) {
      const query = { ...inside(place, file.name), replace };
      await send("PUT", withQuery(`${sessionPath(workspace, session.id)}/file`, query), file).catch(
        (error) => {
          if (error.code !== "conflict" || replace) throw error;
          refused.push(file);
        },
      );
    }
    const count = files.length - refused.length;
    if (count)
      notify(`Uploaded ${counted(count, "file")}. The newest session’s timeline can undo that.`);
    return refused;
  }

  const [upload, isUploading] = useAction(
    async (files) => files.length && setTaken(await put(files, false)),
  );
  const question =
    taken.length > 0 &&
    html`
      <${FormDialog}
        title="Replace ${counted(taken.length, "file")}?"
        action="Replace"
        onSubmit=${() => put(taken, true)}
        onClose=${() => setTaken([])}
      >
        <p>This folder already has ${listed(taken.map(({ name }) => name))}.</p>
      <//>
    `;
  return { upload, isUploading, question };
}

function inside({ path, path_base64 }, name) {
  if (!path_base64) return { path: path ? `${path}/${name}` : name };
  const bytes = String.fromCharCode(...new TextEncoder().encode(name));
  return { path_base64: btoa(`${atob(path_base64)}/${bytes}`) };
}

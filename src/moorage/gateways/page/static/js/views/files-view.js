import { useState } from "preact/hooks";
import { download, withQuery, workspacePath } from "../client/api.js";
import { useResource } from "../client/resource.js";
import { routes } from "../client/route.js";
import { useAction } from "../ui/action.js";
import { Button, Empty, FileButton, Unready } from "../ui/controls.js";
import { baseName, byteSize, inertLine, number, when } from "../ui/format.js";
import { html } from "../ui/html.js";
import { Icon } from "../ui/icon.js";
import { notify } from "../ui/notices.js";
import { Breadcrumbs } from "./breadcrumbs.js";
import { Frame } from "./frame.js";
import { useUpload } from "./upload.js";

const FILES_AT_A_TIME = 500;
const ICONS = { directory: "folder", symlink: "link" };

export function FilesView({ workspace, place }) {
  const base = workspacePath(workspace.id);
  const { value: files, error } = useResource(withQuery(`${base}/files`, place));
  const { upload, isUploading, question } = useUpload(workspace.id, place);
  const [exportAll, isExporting] = useAction(async () => {
    const headers = await download(`${base}/export`, `${workspace.name}.tar`);
    const missing = decodeURIComponent(headers.get("Moorage-Not-Carried") ?? "")
      .split("\n")
      .join(" ");
    if (missing) notify(`Exported, but not everything: ${missing}`, "warning");
  });

  function onDrop(event) {
    event.preventDefault();
    upload([...event.dataTransfer.files]);
  }

  const tools = html`
    <${FileButton} multiple isBusy=${isUploading} onFiles=${upload}>Upload<//>
    <${Button}
      icon="download"
      isBusy=${isExporting}
      title="The files and the whole history, as one archive"
      onClick=${exportAll}
    >
      Export
    <//>
  `;
  return html`
    <${Frame} title="Files" tools=${tools}>
      <div class="view" onDragOver=${(event) => event.preventDefault()} onDrop=${onDrop}>
        <${Breadcrumbs} workspace=${workspace} place=${place} />
        ${
          files
            ? html`
                <${Listing} workspace=${workspace.id} files=${files} />
              `
            : html`
                <${Unready} error=${error} />
              `
        }
      </div>
      ${question}
    <//>
  `;
}

function Listing({ workspace, files }) {
  const [limit, setLimit] = useState(FILES_AT_A_TIME);
  if (!files.length) {
    return html`
      <${Empty} icon="folder" title="This folder is empty">
        <p>Drop a file here, or choose Upload.</p>
      <//>
    `;
  }
  const ordered = files.toSorted(
    (left, right) => (right.type === "directory") - (left.type === "directory"),
  );
  const drawFile = (file) => {
    const isOpenable = file.type === "file" || file.type === "directory"; // No link is followed.
    return html`
      <li>
        <a class="row" href=${isOpenable ? routes.files(workspace, file) : undefined}>
          <${Icon} name=${ICONS[file.type] ?? "file"} />
          <span class="name">${inertLine(baseName(file.path))}</span>
          <small>${file.type === "file" ? byteSize(file.size) : !isOpenable && file.type}</small>
          <small class="time">${when(file.mtime_ns / 1e6)}</small>
        </a>
      </li>
    `;
  };
  return html`
    <ul class="card listing">
      ${ordered.slice(0, limit).map(drawFile)}
    </ul>
    ${
      files.length > limit &&
      html`
        <${Button} onClick=${() => setLimit(limit + FILES_AT_A_TIME)}>
          Show more of ${number(files.length)}
        <//>
      `
    }
  `;
}

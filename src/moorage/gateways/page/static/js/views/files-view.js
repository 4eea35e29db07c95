import { download, workspacePath } from "../client/api.js";
import { usePagedList } from "../client/resource.js";
import { useRights } from "../client/rights.js";
import { routes } from "../client/route.js";
import { useAction } from "../ui/action.js";
import { Button, chooseFiles, Empty, More, Unready } from "../ui/controls.js";
import { baseName, byteSize, inertLine, when } from "../ui/format.js";
import { html } from "../ui/html.js";
import { Icon } from "../ui/icon.js";
import { notify } from "../ui/notices.js";
import { Breadcrumbs } from "./breadcrumbs.js";
import { Frame } from "./frame.js";
import { droppedFiles, upload } from "./uploads.js";

const FILES_AT_A_TIME = 500;
const ICONS = { directory: "folder", symlink: "link" };

export function FilesView({ workspace, place }) {
  const base = workspacePath(workspace.id);
  const query = { ...place, directories_first: true };
  const { value: files, error, onMore } = usePagedList(`${base}/files`, query, FILES_AT_A_TIME);
  const mayUpload = useRights().upload;
  const add = (named) => upload(workspace.id, place, named);
  const choose = () => chooseFiles((all) => add(all.map((file) => ({ name: file.name, file }))));
  const [receive] = useAction(async (dropped) => add(await dropped), { queues: true });
  const [exportAll, isExporting] = useAction(async () => {
    const headers = await download(`${base}/export`, `${workspace.name}.tar`);
    const missing = decodeURIComponent(headers.get("Moorage-Not-Carried") ?? "")
      .split("\n")
      .join(" ");
    if (missing) notify(`Exported, but not everything: ${missing}`, { tone: "warning" });
  });

  function onDrop(event) {
    event.preventDefault();
    if (mayUpload) receive(droppedFiles(event.dataTransfer));
  }

  const tools = html`
    ${mayUpload && html`<${Button} icon="upload" onClick=${choose}>Upload<//>`}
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
                <${Listing} workspace=${workspace.id} files=${files} mayUpload=${mayUpload} />
              `
            : html`
                <${Unready} error=${error} />
              `
        }
        <${More} onMore=${onMore}>Show more<//>
      </div>
    <//>
  `;
}

function Listing({ workspace, files, mayUpload }) {
  if (!files.length) {
    return html`
      <${Empty} icon="folder" title="This folder is empty">
        ${mayUpload && html`<p>Drop files or folders here, or choose Upload.</p>`}
      <//>
    `;
  }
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
      ${files.map(drawFile)}
    </ul>
  `;
}

import { useEffect, useState } from "preact/hooks";
import { download, request, withQuery, workspacePath } from "../client/api.js";
import { useResource } from "../client/resource.js";
import { routes } from "../client/route.js";
import { useAction } from "../ui/action.js";
import { languageOf, useColouredLines } from "../ui/code.js";
import { Button, Empty, Unready } from "../ui/controls.js";
import { baseName, inert } from "../ui/format.js";
import { html } from "../ui/html.js";
import { isPicture, LARGEST_PICTURE, Picture } from "../ui/picture.js";
import { Breadcrumbs } from "./breadcrumbs.js";
import { Frame } from "./frame.js";

const TEXT_BYTES = 500_000;
const TEXT_LINES = 5000;

export function FileView({ workspace, place }) {
  const base = `${workspacePath(workspace.id)}/file`;
  const path = withQuery(base, place);
  const name = baseName(place.path);
  const limit = isPicture(name) ? LARGEST_PICTURE : TEXT_BYTES;
  // The digest is polled, and the file is read again whenever that changes.
  const watched = useResource(withQuery(`${base}/digest`, { ...place, size: limit + 1 }));
  const [read, setRead] = useState({});
  const [save, isSaving] = useAction(() => download(path, name));
  useEffect(() => {
    if (!watched.value) return;
    let isCurrent = true;
    readStart(path, limit).then(
      (start) => isCurrent && setRead({ start }),
      (error) => isCurrent && setRead({ error }),
    );
    return () => (isCurrent = false);
  }, [watched.value]);
  const { start, error } = watched.error ? watched : read;
  return html`
    <${Frame}
      title=${name}
      tools=${html`
        <a class="button" href=${routes.history(workspace.id, { path: place.path })}>History</a>
        <${Button} icon="download" isBusy=${isSaving} onClick=${save}>Download<//>
      `}
    >
      <div class="view" tabindex="0">
        <${Breadcrumbs} workspace=${workspace} place=${place} />
        ${
          start
            ? html`
                <${Content} name=${name} ...${start} />
              `
            : html`
                <${Unready} error=${error} />
              `
        }
      </div>
    <//>
  `;
}

async function readStart(path, limit) {
  const reader = (await request(path)).body.getReader();
  const chunks = [];
  let size = 0;
  for (
    let chunk;
    size <= limit && !(chunk = await reader.read()).done;
    size += chunk.value.length
  ) {
    chunks.push(chunk.value);
  }
  await reader.cancel();
  const bytes = new Uint8Array(await new Blob(chunks).slice(0, limit).arrayBuffer());
  return { bytes, isWhole: size <= limit };
}

function Content({ name, bytes, isWhole }) {
  if (!bytes.length)
    return html`
      <${Empty} icon="file" title="This file is empty" />
    `;
  if (isPicture(name) && isWhole)
    return html`
      <${Picture} content=${bytes} alt=${name} />
    `;
  if (isPicture(name) || bytes.includes(0)) {
    const title = isPicture(name) ? "This image is too large to show" : "This file is not text";
    return html`
      <${Empty} icon="file" title=${title}><p>Download it to open it.</p><//>
    `;
  }
  const lines = inert(new TextDecoder().decode(bytes)).replace(/\n$/, "").split("\n");
  return html`
    <${Text} text=${lines.slice(0, TEXT_LINES).join("\n")} language=${languageOf(name)} />
    ${
      (!isWhole || lines.length > TEXT_LINES) &&
      html`
        <p class="muted">This is only its start. Download it for the rest.</p>
      `
    }
  `;
}

function Text({ text, language }) {
  const drawLine = (line, index) => html`
    <div class="line">
      <span class="number" aria-hidden="true">${index + 1}</span>
      <span class="text">${line}</span>
    </div>
  `;
  return html`
    <div class="card lines">${useColouredLines(text, language).map(drawLine)}</div>
  `;
}

import { useEffect, useState } from "preact/hooks";
import { download, request, withQuery, workspacePath } from "../client/api.js";
import { useAction } from "../ui/action.js";
import { languageOf, useColouredLines } from "../ui/code.js";
import { Button, Empty, Unready } from "../ui/controls.js";
import { baseName, inert } from "../ui/format.js";
import { html } from "../ui/html.js";
import { Breadcrumbs } from "./breadcrumbs.js";
import { Frame } from "./frame.js";

const TEXT_BYTES = 500_000;
const TEXT_LINES = 5000;
const IMAGE_BYTES = 20_000_000;
// SVG is left out, as it is a document that could hold a script. It is shown as text.
const IMAGE = /\.(png|jpe?g|gif|webp|avif)$/i;

export function FileView({ workspace, place }) {
  const path = withQuery(`${workspacePath(workspace.id)}/file`, place);
  const name = baseName(place.path);
  const [{ start, error }, setState] = useState({});
  const [save, isSaving] = useAction(() => download(path, name));
  useEffect(() => {
    readStart(path, IMAGE.test(name) ? IMAGE_BYTES : TEXT_BYTES).then(
      (start) => setState({ start }),
      (error) => setState({ error }),
    );
  }, [path]);
  return html`
    <${Frame}
      title=${name}
      tools=${html`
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
  if (IMAGE.test(name) && isWhole)
    return html`
      <${Picture} name=${name} bytes=${bytes} />
    `;
  if (bytes.includes(0)) {
    return html`
      <${Empty} icon="file" title="This file is not text"><p>Download it to open it.</p><//>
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

function Picture({ name, bytes }) {
  const [source] = useState(() =>
    URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" })),
  );
  useEffect(() => () => URL.revokeObjectURL(source), []);
  return html`
    <img class="picture" src=${source} alt=${name} />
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

import { useEffect, useMemo, useState } from "preact/hooks";
import { request, workspacePath } from "../client/api.js";
import { html } from "./html.js";

export const LARGEST_PICTURE = 20_000_000;

// SVG is left out, as it is a document that could hold a script. It is shown as text.
export const isPicture = (path) => /\.(png|jpe?g|gif|webp|avif|bmp|ico)$/i.test(path);

/** `content` is bytes, or a `Blob`. */
export function Picture({ content, alt, ...rest }) {
  const [broken, setBroken] = useState();
  const source = useMemo(
    () => URL.createObjectURL(new Blob([content], { type: "application/octet-stream" })),
    [content],
  );
  useEffect(() => () => URL.revokeObjectURL(source), [source]);
  if (broken === source) return html`<p class="muted">This is not an image that can be shown.</p>`;
  return html`
    <img class="picture" src=${source} alt=${alt} onError=${() => setBroken(source)} ...${rest} />
  `;
}

/** One from the history. An address in `src` could not carry the page's key. */
export function StoredPicture({ workspace, digest, ...rest }) {
  const [{ content, error }, setState] = useState({});
  useEffect(() => {
    request(`${workspacePath(workspace)}/blobs/${encodeURIComponent(digest)}`)
      .then((response) => response.blob())
      .then(
        (content) => setState({ content }),
        (error) => setState({ error }),
      );
  }, [digest]);
  if (error) return html`<p class="muted">The image could not be loaded. ${error.message}</p>`;
  return content && html`<${Picture} content=${content} ...${rest} />`;
}

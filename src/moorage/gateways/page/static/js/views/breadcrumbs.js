import { routes } from "../client/route.js";
import { inertLine } from "../ui/format.js";
import { html } from "../ui/html.js";

/** The folders that lead to `place`. */
export function Breadcrumbs({ workspace, place }) {
  const names = place.path ? place.path.split("/") : [];
  const exactNames = place.path_base64 && atob(place.path_base64).split("/");
  const steps = [workspace.folder ?? workspace.name, ...names].map((name, depth) => {
    if (depth === names.length)
      return html`
        <li aria-current="page">${inertLine(name)}</li>
      `;
    const path = names.slice(0, depth).join("/");
    const path_base64 = exactNames && btoa(exactNames.slice(0, depth).join("/"));
    return html`
      <li><a href=${routes.files(workspace.id, { path, path_base64 })}>${inertLine(name)}</a></li>
    `;
  });
  return html`
    <nav class="breadcrumbs" aria-label="Folders">
      <ol>
        ${steps}
      </ol>
    </nav>
  `;
}

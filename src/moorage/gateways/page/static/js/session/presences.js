// What is going on beside the turns: wrapped programs, and ports that lead into the sandbox.

import { workspacePath } from "../client/api.js";
import { useResource } from "../client/resource.js";
import { Badge } from "../ui/controls.js";
import { inertLine } from "../ui/format.js";
import { html } from "../ui/html.js";
import { Icon } from "../ui/icon.js";

const IS_ON_THE_SERVER = /^(localhost|127\.[\d.]+|\[::1\])$/.test(location.hostname);

/** Those of one `session`. Without one, all the published ports. */
export function Presences({ workspace, session }) {
  const { value: all = [] } = useResource(`${workspacePath(workspace)}/presences`);
  const shown = all.filter((each) =>
    session ? [session, null].includes(each.session) : each.port !== null,
  );
  if (!shown.length) return null;
  return html`<div class="presences">${shown.map(draw)}</div>`;
}

function draw({ program, port }) {
  if (program) return html`<${Badge} tone="accent">${inertLine(program)} is running<//>`;
  // From another computer, the link would lead to that computer's own port.
  if (!IS_ON_THE_SERVER) return html`<${Badge}>Port ${port}, on the server’s machine only<//>`;
  return html`
    <a class="button small" href="http://localhost:${port}/" target="_blank" rel="noopener noreferrer">
      <${Icon} name="globe" />
      <span>Open localhost:${port}</span>
    </a>
  `;
}

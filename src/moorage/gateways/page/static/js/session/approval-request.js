import { inertLine } from "../ui/format.js";
import { html } from "../ui/html.js";

/** Exactly what would leave this machine, for an approval that is not about files. */
export function RequestDetails({ approval }) {
  return html`
    <dl class="facts">
      <dt>${approval.kind === "host" ? "Host" : "Request"}</dt>
      <dd><code>${inertLine(approval.subject)}</code></dd>
    </dl>
  `;
}

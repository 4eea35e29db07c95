// What leaves this machine: a connection to a host, or a connector's write.

import { Badge } from "../ui/controls.js";
import { inert, inertLine } from "../ui/format.js";
import { html } from "../ui/html.js";

const OUTCOMES = {
  succeeded: ["Sent", "good"],
  failed: ["Sent, and failed", "danger"],
  unknown: ["May have been sent", "warning"],
  not_sent: ["Not sent", ""],
};

/** Exactly what an approval that is not about files would let out. */
export function RequestDetails({ approval: { kind, request, subject } }) {
  const label = kind === "port" ? "Published" : "Host";
  return html`
    <dl class="facts">
      <dt>${request ? "This is sent, with the connector’s credentials" : label}</dt>
      <dd><pre class="request">${request ? inert(request.text) : inertLine(subject)}</pre></dd>
    </dl>
  `;
}

/** A connector's write, with the service's answer once there is one. */
export function Write({ request, answer }) {
  const [word, tone] = answer ? (OUTCOMES[answer.outcome] ?? [answer.outcome]) : ["Sending"];
  return html`
    <details class="card-note aside write">
      <summary>
        <${Badge} tone=${tone}>${word}<//>
        ${inertLine(`${request.connector} ${request.tool}`)}${answer?.status && ` · HTTP ${answer.status}`}
      </summary>
      <pre class="request">${inert(request.text)}</pre>
      ${
        answer?.reply &&
        html`
          <p>Reply</p>
          <pre class="request">${inert(answer.reply)}</pre>
        `
      }
    </details>
  `;
}

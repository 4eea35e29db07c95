import { Field, FormDialog } from "../ui/dialog.js";
import { inertLine } from "../ui/format.js";
import { html } from "../ui/html.js";

const EFFECTS = {
  changes: "Changing",
  deletes: "Deleting",
  empties: "Emptying",
  overwrites: "Overwriting",
  "loses-history": "Losing the git history in",
  "runs-outside": "Changing what runs outside the sandbox",
};

export const DenyDialog = ({ decide, onClose }) => html`
  <${FormDialog}
    title="Deny this?"
    action="Deny"
    tone="danger"
    onSubmit=${({ reason }) => decide({ approved: false, reason })}
    onClose=${onClose}
  >
    <${Field}
      label="Reason (optional)"
      name="reason"
      hint="The agent is told, and can try another way."
      maxlength="10000"
      spellcheck
      autofocus
    />
  <//>
`;

export const AlwaysDialog = ({ rules, decide, onClose }) => html`
  <${FormDialog}
    title="Always allow this?"
    action="Approve and save"
    onSubmit=${() => decide({ approved: true, always: true })}
    onClose=${onClose}
  >
    <p>
      You can take this back under Rules. You will no longer be asked about:
    </p>
    <dl class="facts rules" tabindex="0">${rules.map(describeRule)}</dl>
  <//>
`;

/** As the terms and details of a list. */
export function describeRule({ effects, paths, hosts, folder }) {
  const entry = (what, names) =>
    names.length > 0 &&
    html`
      <dt>${what}, in ${folder ? "this folder" : "every folder"}</dt>
      ${names.map(
        (name) => html`
          <dd><code>${inertLine(name)}</code></dd>
        `,
      )}
    `;
  return [
    entry(effects.map((effect) => EFFECTS[effect] ?? effect).join(", "), paths),
    entry("Connecting", hosts),
  ];
}

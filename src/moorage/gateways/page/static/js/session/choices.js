// A session's mode, model, name and usage.

import { useState } from "preact/hooks";
import { send } from "../client/api.js";
import { useAction } from "../ui/action.js";
import { Button } from "../ui/controls.js";
import { Field, FormDialog } from "../ui/dialog.js";
import { compact, dollars, inertLine, number } from "../ui/format.js";
import { html } from "../ui/html.js";

const MODES = {
  "read-only": ["Read-only", "Changes are shown, then discarded"],
  ask: ["Ask", "Every change waits for your approval"],
  auto: ["Auto", "Changes are applied, but deletions and other risky ones wait for you"],
  trust: ["Trust", "Changes are applied without asking, and can still be undone"],
};

const looseness = (mode) => Object.keys(MODES).indexOf(mode);

/** A stricter mode holds at once, but a looser one only from the next turn. */
export function ModeInForce({ mode, turns }) {
  const held = turns.find((turn) => looseness(turn.mode) < looseness(mode));
  if (!held) return null;
  const words = `This turn stays in ${MODES[held.mode][0]}. ${MODES[mode][0]} holds from the next.`;
  return html`<p class="muted in-force" role="status">${words}</p>`;
}

export function Choices({ mode, model, onChange }) {
  const [isChoosingModel, setChoosingModel] = useState(false);
  const [chooseMode] = useAction((mode) => onChange({ mode }), { queues: true });
  return html`
    <select
      aria-label="Mode"
      title=${MODES[mode]?.[1]}
      value=${mode ?? ""}
      onChange=${(event) => chooseMode(event.currentTarget.value)}
    >
      ${
        !mode &&
        html`
          <option value="">Default mode</option>
        `
      }
      ${Object.entries(MODES).map(
        ([value, [name, meaning]]) => html`
          <option value=${value} title=${meaning}>${name}</option>
        `,
      )}
    </select>
    <${Button} tone="quiet model" title="Change the model" onClick=${() => setChoosingModel(true)}>
      ${model ? inertLine(model) : "Default model"}
    <//>
    ${
      isChoosingModel &&
      html`
        <${FormDialog}
          title="Model"
          action="Use this model"
          onSubmit=${({ model }) => onChange({ model: model.trim() })}
          onClose=${() => setChoosingModel(false)}
        >
          <${Field}
            label="Model for the next turns"
            name="model"
            defaultValue=${model}
            hint="Such as \`anthropic:NAME\`, \`openai:NAME\`, \`ollama:NAME\` or \`local\`."
            required
            autofocus
          />
        <//>
      `
    }
  `;
}

export function UsageFigure({
  usage: { input_tokens: input, output_tokens: output, cached_tokens: cached, cost },
}) {
  if (!input && !output) return null;
  const exact = `${number(input)} tokens in (${number(cached)} from a cache), ${number(output)} out`;
  return html`
    <span class="usage" title=${exact}>
      <span class="unseen">Tokens:</span>
      <span>${compact(input)} in</span>
      <span>${compact(output)} out</span>
      ${cost !== null && html`<span>${dollars(cost)}</span>`}
    </span>
  `;
}

export function SessionDialog({ path, info, onClose }) {
  const [archive] = useAction(async () => {
    await send("PATCH", path, { archived: !info.archived });
    onClose();
  });
  return html`
    <${FormDialog}
      title="Session"
      action="Save"
      extra=${html`
        <${Button} tone="quiet" onClick=${archive}>${info.archived ? "Unarchive" : "Archive"}<//>
        <span class="spacer" />
      `}
      onSubmit=${(fields) => send("PATCH", path, fields)}
      onClose=${onClose}
    >
      <${Field}
        label="Title"
        name="title"
        defaultValue=${info.title}
        maxlength="200"
        required
        autofocus
      />
    <//>
  `;
}

// How each kind of item in a transcript looks.

import { summaryOf } from "../review/changes.js";
import { openReview } from "../review/state.js";
import { Badge, Button, Prose } from "../ui/controls.js";
import { inert, listed } from "../ui/format.js";
import { html } from "../ui/html.js";
import { Icon } from "../ui/icon.js";
import { Markdown } from "../ui/markdown.js";
import { CommandCard, Images } from "./command-card.js";

const Message = ({ item, place }) => html`
  <div class="message">
    <span class="unseen">You said:</span>
    <p>${inert(item.text)}</p>
    <${Images} images=${item.images} place=${place} />
    ${
      item.isQueued &&
      html`
        <${Badge}>Queued<//>
      `
    }
  </div>
`;

function Reply({ item: { text, reasoning, state, isEmpty } }) {
  // The model says it again when the turn goes on, so it must not read as part of the answer.
  if (state === "abandoned") {
    return (
      text &&
      html`
        <details class="aside">
          <summary>An unfinished reply</summary>
          <${Markdown} text=${text} />
        </details>
      `
    );
  }
  return html`
    ${
      reasoning &&
      html`
        <details class="aside">
          <summary>Reasoning</summary>
          <p class="literal">${inert(reasoning)}</p>
        </details>
      `
    }
    ${
      text &&
      html`
        <div class="reply ${state}"><${Markdown} text=${text} /></div>
      `
    }
    ${isEmpty && html`<p class="notice">The model’s reply was empty.</p>`}
  `;
}

const Notice = ({ item: { icon, text, tone } }) => html`
  <div class=${tone ? `callout ${tone}` : "notice"}>
    <${Icon} name=${icon} />
    <p><${Prose} text=${text} /></p>
  </div>
`;

const UNDONE = {
  created: "restored",
  modified: "changed back",
  renamed: "moved back",
  deleted: "removed",
};

function Reversal({ item: { isUndo, changes, left, notes, seq }, place }) {
  const title = isUndo ? "Undone" : "Redone";
  const subject = { kind: "event", id: String(seq), session: place.session };
  const review = () => openReview.set({ subject, title });
  return html`
    <div class="notice">
      <${Icon} name=${isUndo ? "undo" : "redo"} />
      <p>
        ${title}${changes.length > 0 && `: ${summaryOf(changes, isUndo ? UNDONE : {})}`}.
        ${left.length > 0 && ` Left as they were: ${listed(left)}.`} ${notes.join(" ")}
      </p>
      ${
        changes.length > 0 &&
        html`
          <${Button} tone="quiet small" onClick=${review}>View<//>
        `
      }
    </div>
  `;
}

export const VIEWS = {
  message: Message,
  reply: Reply,
  command: CommandCard,
  notice: Notice,
  reversal: Reversal,
};

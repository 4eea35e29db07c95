// Comments on lines. They stay in this browser until they are sent to the agent, as one message.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { newKey, post, sessionPath } from "../client/api.js";
import { useCell } from "../client/cell.js";
import { useRights } from "../client/rights.js";
import { go, route, routes } from "../client/route.js";
import { Button, CopyButton, IconButton } from "../ui/controls.js";
import { FormDialog } from "../ui/dialog.js";
import { counted, inert, inertLine } from "../ui/format.js";
import { html } from "../ui/html.js";
import { notify } from "../ui/notices.js";

const LONGEST_QUOTE = 300;

/** Where a comment on this row of a diff belongs. */
export const anchorOf = (path, { text, before, after }) => ({
  path,
  line: after ?? before,
  isRemoved: !after,
  code: text.slice(0, LONGEST_QUOTE),
});

export const isAt = (comment, anchor) =>
  ["path", "line", "isRemoved", "code"].every((name) => comment[name] === anchor[name]);

const placeOf = ({ path, line, isRemoved }) =>
  `${inertLine(path)}, ${isRemoved ? "removed line" : "line"} ${line}`;

function messageOf(comments, note = "") {
  const each = comments.map((one) => `${placeOf(one)}:\n> ${one.code}\n${one.text}`);
  return [note.trim() || "Please address these comments on your changes.", ...each].join("\n\n");
}

function remove(review, ...gone) {
  const ids = gone.map(({ id }) => id);
  review.comments.set(review.comments.value.filter(({ id }) => !ids.includes(id)));
}

export async function sendComments(review, session, note) {
  const comments = review.comments.value;
  if (!comments.length) return;
  const text = messageOf(comments, note);
  await post(`${sessionPath(review.workspace, session)}/messages`, { text });
  remove(review, ...comments);
}

/** Writing a comment at `anchor`, or changing one, which has an `id` and a `text` too. */
export function CommentForm({ review, anchor, onClose }) {
  const input = useRef();
  useLayoutEffect(() => input.current.focus(), []);

  function save(event) {
    event.preventDefault();
    const text = input.current.value.trim();
    const others = review.comments.value.filter(({ id }) => id !== anchor.id);
    review.comments.set(text ? [...others, { id: newKey(), ...anchor, text }] : others);
    onClose();
  }

  function onKeyDown(event) {
    event.stopPropagation();
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) save(event);
    if (event.key !== "Escape") return;
    event.preventDefault(); // The review stays open.
    onClose();
  }

  return html`
    <form class="comment" onSubmit=${save} onKeyDown=${onKeyDown}>
      <textarea
        ref=${input}
        rows="2"
        aria-label="Comment on line ${anchor.line}"
        placeholder="What should the agent change here?"
        defaultValue=${anchor.text}
      />
      <div class="actions">
        <${Button} onClick=${onClose}>Cancel<//>
        <${Button} type="submit" tone="primary" title="Ctrl-Enter">Save comment<//>
      </div>
    </form>
  `;
}

export const Comment = ({ review, comment, onEdit }) => html`
  <div class="comment saved">
    <p class="literal">${inert(comment.text)}</p>
    <${IconButton} icon="edit" label="Edit the comment" onClick=${onEdit} />
    <${IconButton} icon="close" label="Delete the comment" onClick=${() => remove(review, comment)} />
  </div>
`;

/** `session` is the one whose agent gets them. */
export function SendComments({ review, session }) {
  const comments = useCell(review.comments);
  const [isOpen, setOpen] = useState(false);
  const maySend = useRights().run && session;
  if (!comments.length) return null;
  const count = counted(comments.length, "comment");

  async function send({ note }) {
    if (!maySend) return navigator.clipboard.writeText(messageOf(comments, note));
    await sendComments(review, session, note);
    const isWaiting = review.subject.kind === "approval";
    const open = () => go(routes.session(review.workspace, session));
    notify(`Sent ${count}.${isWaiting ? " The agent reads them once you have decided." : ""}`, {
      offer: route.value.session !== session && { label: "Open the session", run: open },
    });
  }

  const drawComment = (comment) => html`
    <li key=${comment.id} class="comment saved">
      <div>
        <small>${placeOf(comment)}</small>
        <p class="literal">${inert(comment.text)}</p>
      </div>
      <${IconButton} icon="close" label="Delete the comment" onClick=${() => remove(review, comment)} />
    </li>
  `;
  return html`
    <${Button} icon="message" shortcut="S" onClick=${() => setOpen(true)}>
      ${maySend ? "Send" : "Copy"} ${count}
    <//>
    ${isOpen &&
    html`
      <${FormDialog}
        title="Comments for the agent"
        action=${maySend ? "Send" : "Copy"}
        extra=${maySend &&
        html`<${CopyButton} text=${messageOf(comments)} label="Copy them, for another agent" />`}
        onSubmit=${send}
        onClose=${() => setOpen(false)}
      >
        <ul class="comments">${comments.map(drawComment)}</ul>
        <textarea name="note" rows="2" aria-label="Note (optional)" placeholder="Note (optional)" />
      <//>
    `}
  `;
}

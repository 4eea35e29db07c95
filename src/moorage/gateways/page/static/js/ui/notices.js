// Telling the user what just happened: on screen, and to a screen reader.

import { connection, successes } from "../client/api.js";
import { Cell, useCell } from "../client/cell.js";
import { route } from "../client/route.js";
import { Button, IconButton, Prose } from "./controls.js";
import { html } from "./html.js";

const TOAST_MS = 5000;
const OFFER_MS = 30_000;
const REMEMBERED_ANNOUNCEMENTS = 5;

const toast = new Cell(null);
const announcements = new Cell([]);
let announced = 0;

/** The open dialogs, the top one last. All that is outside that one is dimmed and inert. */
export const dialogs = new Cell([]);

/** One with a `tone` stays until it is dismissed. An `offer` is a button: `{ label, run }`. */
export function notify(text, { tone = "", offer } = {}) {
  const shown = { text, tone, offer };
  toast.set(shown);
  const expire = () => toast.value === shown && toast.set(null);
  if (!tone) setTimeout(expire, offer ? OFFER_MS : TOAST_MS);
}

export function reportFailure(error, owner, offer) {
  toast.set({ text: error.message, tone: "danger", offer, error, owner });
}

/** Only that of `owner`, if one is given. */
export function withdrawFailure(owner) {
  if (toast.value?.error && (!owner || toast.value.owner === owner)) toast.set(null);
}

successes.watch(() => withdrawFailure());
route.watch(() => withdrawFailure());
connection.watch((state) => {
  const isBack = state === "online" && toast.value?.error?.code === "offline";
  if (isBack || state === "signed-out") toast.set(null);
  if (state === "signed-out") announcements.set([]);
});

export function announce(text) {
  const all = [...announcements.value, { key: announced++, text }];
  announcements.set(all.slice(-REMEMBERED_ANNOUNCEMENTS));
}

async function takeUp(offer) {
  toast.set(null);
  try {
    await offer.run();
  } catch (error) {
    reportFailure(error, null, offer);
  }
}

/** Each dialog has one, named by `dialog`, and so has the page. Only the top one is drawn. */
export function Notices({ dialog }) {
  const [shown, spoken] = [useCell(toast), useCell(announcements)];
  if (useCell(dialogs).at(-1) !== dialog) return null;
  const offer = shown?.offer;
  return html`
    <div class="toasts" role="status">
      ${shown &&
      html`
        <div class="toast ${shown.tone}">
          <p><${Prose} text=${shown.text} /></p>
          ${offer && html`<${Button} onClick=${() => takeUp(offer)}>${offer.label}<//>`}
          <${IconButton} icon="close" label="Dismiss" onClick=${() => toast.set(null)} />
        </div>
      `}
    </div>
    <div class="unseen" aria-live="polite">
      ${spoken.map(({ key, text }) => html`<p key=${key}>${text}</p>`)}
    </div>
  `;
}

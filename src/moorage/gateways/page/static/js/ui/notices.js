// Telling the user what just happened: on screen, and to a screen reader.

import { Cell, useCell } from "../client/cell.js";
import { IconButton, Prose } from "./controls.js";
import { html } from "./html.js";

const TOAST_MS = 5000;
const REMEMBERED_ANNOUNCEMENTS = 5;

const toast = new Cell(null);
const announcements = new Cell([]);
let announced = 0;

/** A failure, or anything else with a `tone`, stays until it is dismissed. */
export function notify(text, tone = "") {
  const shown = { text, tone };
  toast.set(shown);
  if (!tone) setTimeout(() => toast.value === shown && toast.set(null), TOAST_MS);
}

export function announce(text) {
  const all = [...announcements.value, { key: announced++, text }];
  announcements.set(all.slice(-REMEMBERED_ANNOUNCEMENTS));
}

export function Notices() {
  const shown = useCell(toast);
  return html`
    <div class="toasts" role="status">
      ${
        shown &&
        html`
          <div class="toast ${shown.tone}">
            <p><${Prose} text=${shown.text} /></p>
            <${IconButton} icon="close" label="Dismiss" onClick=${() => toast.set(null)} />
          </div>
        `
      }
    </div>
    <div class="unseen" aria-live="polite">
      ${useCell(announcements).map(
        ({ key, text }) => html`
          <p key=${key}>${text}</p>
        `,
      )}
    </div>
  `;
}

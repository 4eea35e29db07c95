import { useMemo } from "preact/hooks";
import { number } from "../ui/format.js";
import { html } from "../ui/html.js";
import { ChangeName, entriesOf, Flags, KindMark, mostNotable } from "./changes.js";

const SHOWN = 5;

/** The few changes that matter most. `onOpen` is given the index of the one that is chosen. */
export function ChangeList({ changes, concerns, onOpen }) {
  const shown = useMemo(
    () => mostNotable(entriesOf(changes, concerns), SHOWN),
    [changes, concerns],
  );
  const rest = changes.length - shown.length;
  return html`
    <ul class="change-list">
      ${shown.map(
        (entry) => html`
          <li>
            <button type="button" onClick=${() => onOpen(entry.index)}>
              <${KindMark} kind=${entry.change.kind} />
              <${ChangeName} entry=${entry} />
              <${Flags} entry=${entry} />
            </button>
          </li>
        `,
      )}
      ${
        rest > 0 &&
        html`
          <li>
            <button type="button" class="more" onClick=${() => onOpen()}>
              and ${number(rest)} more
            </button>
          </li>
        `
      }
    </ul>
  `;
}

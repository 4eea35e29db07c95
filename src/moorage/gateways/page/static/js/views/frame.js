import { useEffect } from "preact/hooks";
import { connection } from "../client/api.js";
import { Cell, useCell } from "../client/cell.js";
import { IconButton, Prose } from "../ui/controls.js";
import { inertLine } from "../ui/format.js";
import { html } from "../ui/html.js";
import { Spinner } from "../ui/icon.js";

const OFFLINE = "Reconnecting. If the server has stopped, start it again with `moorage serve`.";

/** On a narrow screen, whether the sidebar is drawn out. */
export const isMenuOpen = new Cell(false);

/** How many approvals wait in the workspace. The tab's title shows it. */
export const waitingCount = new Cell(0);

/** What every view has around it. */
export function Frame({ title, tools, children }) {
  const waiting = useCell(waitingCount);
  const isOpen = useCell(isMenuOpen);
  const isOffline = useCell(connection) === "offline";
  useEffect(() => {
    document.title = `${waiting ? `(${waiting}) ` : ""}${inertLine(title)} · Moorage`;
  }, [title, waiting]);
  return html`
    <main inert=${isOpen}>
      <div class="bar">
        <${IconButton}
          icon="menu"
          tone="quiet menu-button"
          label="Menu"
          onClick=${() => isMenuOpen.set(true)}
        />
        <h1>${inertLine(title)}</h1>
        ${tools}
      </div>
      ${
        isOffline &&
        html`
          <p class="offline" role="alert">
            <${Spinner} />
            <span><${Prose} text=${OFFLINE} /></span>
          </p>
        `
      }
      ${children}
    </main>
  `;
}

import { useEffect, useRef, useState } from "preact/hooks";
import { useCell } from "../client/cell.js";
import { useRights } from "../client/rights.js";
import { go, route, routes } from "../client/route.js";
import { signOut } from "../client/sign-in.js";
import { useAction } from "../ui/action.js";
import { Badge, Button, IconButton, More } from "../ui/controls.js";
import { inertLine, when } from "../ui/format.js";
import { classes, html } from "../ui/html.js";
import { Icon, Logo } from "../ui/icon.js";
import { nextTheme, theme } from "../ui/theme.js";
import { isMenuOpen } from "./frame.js";
import { NotificationSwitch } from "./notifications.js";
import { AddWorkspaceDialog, WorkspaceDialog } from "./workspace-dialogs.js";

/** Workspaces of one name are told apart by their folders, or else by when they were made. */
function labelOf({ id, name, folder, created_at }, all) {
  if (!all.some((other) => other.name === name && other.id !== id)) return name;
  if (!folder) return `${name} (${when(created_at)}, ${id.slice(-4)})`;
  const parents = folder.split("/").slice(0, -1);
  const rivals = all.filter((other) => other.name === name && other.id !== id && other.folder);
  const tail = (path, depth) => path.split("/").slice(-depth - 1).join("/");
  let depth = 1;
  const isShared = (other) => tail(other.folder, depth) === tail(folder, depth);
  while (depth < parents.length && rivals.some(isShared)) depth++;
  return `${name} (${tail(folder, depth)})`;
}

export function Sidebar({ workspace, all, sessions, approvals }) {
  const here = useCell(route);
  const isOpen = useCell(isMenuOpen);
  const [Asking, ask] = useState(null);
  const rights = useRights();
  const [leave] = useAction(signOut);
  const switcher = useRef();
  const close = () => isMenuOpen.set(false);
  useEffect(close, [here]);
  useEffect(() => void (isOpen && switcher.current.focus()), [isOpen]);

  const link = (href, isCurrent, content) => html`
    <a class="row" href=${href} aria-current=${isCurrent ? "page" : undefined} onClick=${close}>
      ${content}
    </a>
  `;
  const place = (href, views, icon, name) =>
    link(
      href,
      views.includes(here.view),
      html`
        <${Icon} name=${icon} />
        ${name}
      `,
    );
  const list = (some) => html`
    <ul>
      ${some.map(({ id, title, branch, updated_at }) => {
        const isWaiting = approvals.some(({ session }) => session === id);
        const content = html`
          ${branch &&
          html`<span role="img" aria-label="On ${branch}:" title=${branch}><${Icon} name="branch" /></span>`}
          <span class="name">${inertLine(title) || "New session"}</span>
          ${
            isWaiting
              ? html`
                  <${Badge} tone="warning">Waiting<//>
                `
              : html`
                  <small>${when(updated_at)}</small>
                `
          }
        `;
        return html`
          <li key=${id}>${link(routes.session(workspace.id, id), id === here.session, content)}</li>
        `;
      })}
    </ul>
  `;
  const [current, archived] = [false, true].map(
    (flag) => sessions.value?.filter((each) => each.archived === flag) ?? [],
  );

  return html`
    ${
      isOpen &&
      html`
        <div class="scrim" onClick=${close} />
      `
    }
    <nav
      class=${classes("sidebar", isOpen && "open")}
      aria-label="Workspace"
      onKeyDown=${({ key }) => key === "Escape" && close()}
    >
      <div class="switcher">
        <${Logo} size="26" alt="Moorage" />
        <select
          ref=${switcher}
          aria-label="Workspace"
          value=${workspace.id}
          onChange=${(event) => go(routes.workspace(event.currentTarget.value))}
        >
          ${all.map(
            (each) => html`
              <option value=${each.id} title=${each.folder}>${inertLine(labelOf(each, all))}</option>
            `,
          )}
        </select>
        ${rights.operator &&
        html`
          <${IconButton}
            icon="edit"
            label="Rename or forget"
            onClick=${() => ask(() => WorkspaceDialog)}
          />
          <${IconButton}
            icon="plus"
            label="Add a workspace"
            onClick=${() => ask(() => AddWorkspaceDialog)}
          />
        `}
        <${IconButton}
          icon="close"
          tone="quiet menu-button"
          label="Close the menu"
          onClick=${close}
        />
      </div>
      ${rights.run && place(routes.newSession(workspace.id), ["new"], "edit", "New session")}
      ${place(routes.branches(workspace.id), ["branches"], "branch", "Branches")}
      ${place(routes.history(workspace.id), ["history"], "clock", "History")}
      ${place(routes.files(workspace.id), ["files", "file"], "folder", "Files")}
      ${place(routes.rules(workspace.id), ["rules"], "shield", "Rules")}
      ${rights.operator && place(routes.devices(workspace.id), ["devices"], "device", "Devices")}
      <h2>Sessions</h2>
      <div class="sessions">
        ${
          sessions.value && !current.length
            ? html`
                <p class="muted">None yet.</p>
              `
            : list(current)
        }
        ${
          archived.length > 0 &&
          html`
            <details class="aside">
              <summary>Archived</summary>
              ${list(archived)}
            </details>
          `
        }
        <${More} onMore=${sessions.onMore}>Older sessions<//>
      </div>
      <div class="sidebar-foot">
        <${Button} tone="quiet" icon="theme" onClick=${nextTheme}>Theme: ${useCell(theme)}<//>
        <span class="spacer" />
        <${NotificationSwitch} />
        <${IconButton} icon="exit" label="Sign out" onClick=${leave} />
      </div>
    </nav>
    ${Asking && html`<${Asking} workspace=${workspace} onClose=${() => ask(null)} />`}
  `;
}

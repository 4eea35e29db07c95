import { useEffect, useRef, useState } from "preact/hooks";
import { withQuery, workspacePath } from "../client/api.js";
import { useCell } from "../client/cell.js";
import { useResource } from "../client/resource.js";
import { go, route, routes } from "../client/route.js";
import { signOut } from "../client/sign-in.js";
import { useAction } from "../ui/action.js";
import { Badge, Button, IconButton } from "../ui/controls.js";
import { inertLine, when } from "../ui/format.js";
import { classes, html } from "../ui/html.js";
import { Icon, Logo } from "../ui/icon.js";
import { nextTheme, theme } from "../ui/theme.js";
import { isMenuOpen } from "./frame.js";
import { AddWorkspaceDialog } from "./workspace-dialogs.js";

const SESSIONS_AT_A_TIME = 50;

/** The newest sessions, as a resource. `onMore` is there if there may be older ones. */
export function useSessions(workspace) {
  const [limit, setLimit] = useState(SESSIONS_AT_A_TIME);
  const resource = useResource(withQuery(`${workspacePath(workspace)}/sessions`, { limit }), {
    keep: true,
  });
  return {
    ...resource,
    onMore: resource.value?.length >= limit && (() => setLimit(limit + SESSIONS_AT_A_TIME)),
  };
}

export function Sidebar({ workspace, all, sessions, approvals }) {
  const here = useCell(route);
  const isOpen = useCell(isMenuOpen);
  const [isAdding, setAdding] = useState(false);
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
      ${some.map(({ id, title, updated_at }) => {
        const isWaiting = approvals.some(({ session }) => session === id);
        const content = html`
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
            ({ id, name, folder }) => html`
              <option value=${id} title=${folder}>${inertLine(name)}</option>
            `,
          )}
        </select>
        <${IconButton} icon="plus" label="Add a workspace" onClick=${() => setAdding(true)} />
        <${IconButton}
          icon="close"
          tone="quiet menu-button"
          label="Close the menu"
          onClick=${close}
        />
      </div>
      ${place(routes.newSession(workspace.id), ["new"], "edit", "New session")}
      ${place(routes.files(workspace.id), ["files", "file"], "folder", "Files")}
      ${place(routes.devices(workspace.id), ["devices"], "device", "Devices")}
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
        ${
          sessions.onMore &&
          html`
            <${Button} tone="quiet" onClick=${sessions.onMore}>Older sessions<//>
          `
        }
      </div>
      <div class="sidebar-foot">
        <${Button} tone="quiet" icon="theme" onClick=${nextTheme}>Theme: ${useCell(theme)}<//>
        <${IconButton} icon="exit" label="Sign out" onClick=${leave} />
      </div>
    </nav>
    ${
      isAdding &&
      html`
        <${AddWorkspaceDialog} onClose=${() => setAdding(false)} />
      `
    }
  `;
}

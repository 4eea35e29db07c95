import { useEffect, useErrorBoundary, useState } from "preact/hooks";
import { connection, withQuery, workspacePath } from "../client/api.js";
import { useCell } from "../client/cell.js";
import { usePagedList, usePolling, useResource } from "../client/resource.js";
import { Caller } from "../client/rights.js";
import { redirect, route, routes } from "../client/route.js";
import { browserStore } from "../client/storage.js";
import { HistoryView } from "../history/history-view.js";
import { OpenReview } from "../review/accept.js";
import { openReview } from "../review/state.js";
import { NewSession } from "../session/new-session.js";
import { SessionView } from "../session/session-view.js";
import { Button, Empty, Unready } from "../ui/controls.js";
import { html } from "../ui/html.js";
import { Notices } from "../ui/notices.js";
import { BranchesView } from "./branches-view.js";
import { DevicesView } from "./devices-view.js";
import { FileView } from "./file-view.js";
import { FilesView } from "./files-view.js";
import { Frame, waitingCount } from "./frame.js";
import { useNotifications } from "./notifications.js";
import { RulesView } from "./rules-view.js";
import { Sidebar } from "./sidebar.js";
import { SignIn } from "./sign-in.js";
import { Uploads } from "./uploads.js";
import { AddWorkspaceDialog } from "./workspace-dialogs.js";

const SESSIONS_AT_A_TIME = 50;

const VIEWS = new Map([
  ["branches", BranchesView],
  ["devices", DevicesView],
  ["file", FileView],
  ["files", FilesView],
  ["history", HistoryView],
  ["rules", RulesView],
]);

route.watch(() => openReview.set(null));

export function App() {
  const isSignedOut = useCell(connection) === "signed-out";
  const [crash] = useErrorBoundary((error) => console.error(error));
  if (crash) {
    return html`
      <main class="alone">
        <${Empty} icon="alert" title="The page has failed">
          <p>Nothing is lost: your work is on the server.</p>
          <${Button} tone="primary" onClick=${() => location.reload()}>Reload<//>
        <//>
      </main>
    `;
  }
  return html`
    <${isSignedOut ? SignIn : Workspaces} />
    <${Notices} />
  `;
}

function Workspaces() {
  usePolling();
  const { value: all, error } = useResource("/v1/workspaces");
  const caller = useResource("/v1/sign-in", { live: false });
  const { workspace: wanted } = useCell(route);
  if (!all || !caller.value)
    return html`<main class="alone"><${Unready} error=${error ?? caller.error} /></main>`;
  if (!all.length && !wanted) return html`<${NoWorkspace} mayAdd=${caller.value.operator} />`;
  const id = wanted ?? (all.find((each) => each.id === browserStore.get("workspace")) ?? all[0]).id;
  // One that was made a moment ago is not in the list yet. One that does not exist fails below.
  const workspace = all.find((each) => each.id === id) ?? { id, name: "this workspace" };
  return html`
    <${Caller.Provider} value=${caller.value}>
      <${Workspace} key=${id} workspace=${workspace} all=${all} />
      <${Uploads} />
    <//>
  `;
}

function NoWorkspace({ mayAdd }) {
  const [isAdding, setAdding] = useState(false);
  return html`
    <main class="alone">
      <h1 class="unseen">Moorage</h1>
      <${Empty} icon="folder" title="There is no workspace to show">
        ${mayAdd && html`<${Button} onClick=${() => setAdding(true)}>Add a workspace<//>`}
      <//>
      ${isAdding && html`<${AddWorkspaceDialog} onClose=${() => setAdding(false)} />`}
    </main>
  `;
}

function Workspace({ workspace, all }) {
  const here = useCell(route);
  const base = workspacePath(workspace.id);
  const sessions = usePagedList(`${base}/sessions`, {}, SESSIONS_AT_A_TIME);
  // Without their paths, the list stays short however large the changes are.
  const pending = useResource(withQuery(`${base}/approvals`, { changes: false, paths: false }));
  const approvals = pending.value ?? [];
  useNotifications(workspace.id, pending.value);
  useEffect(() => browserStore.set("workspace", workspace.id), []);
  useEffect(() => waitingCount.set(approvals.length), [approvals.length]);
  useEffect(() => {
    if (here.session || here.view || !sessions.value) return;
    const newest = sessions.value.find((session) => !session.archived);
    redirect(newest ? routes.session(workspace.id, newest.id) : routes.newSession(workspace.id));
  }, [here, sessions.value]);

  function view() {
    if (sessions.error || !(here.session || here.view)) {
      return html`
        <${Frame} title=${workspace.name}>
          <${Unready} error=${sessions.error}>
            <p>You can choose another workspace in the menu.</p>
          <//>
        <//>
      `;
    }
    if (here.session) {
      const own = approvals.filter(({ session }) => session === here.session);
      return html`
        <${SessionView}
          key=${here.session}
          workspace=${workspace.id}
          id=${here.session}
          approvals=${own}
        />
      `;
    }
    const View = VIEWS.get(here.view) ?? NewSession;
    return html`
      <${View} key=${location.hash} workspace=${workspace} place=${here.place} branch=${here.branch} />
    `;
  }

  return html`
    <${Sidebar} workspace=${workspace} all=${all} sessions=${sessions} approvals=${approvals} />
    ${view()}
    <${OpenReview} workspace=${workspace.id} />
  `;
}

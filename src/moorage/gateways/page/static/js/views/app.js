import { useEffect, useErrorBoundary } from "preact/hooks";
import { connection, withQuery, workspacePath } from "../client/api.js";
import { useCell } from "../client/cell.js";
import { usePolling, useResource } from "../client/resource.js";
import { redirect, route, routes } from "../client/route.js";
import { browserStore } from "../client/storage.js";
import { NewSession } from "../session/new-session.js";
import { SessionView } from "../session/session-view.js";
import { Button, Empty, Unready } from "../ui/controls.js";
import { html } from "../ui/html.js";
import { Notices } from "../ui/notices.js";
import { DevicesView } from "./devices-view.js";
import { FileView } from "./file-view.js";
import { FilesView } from "./files-view.js";
import { Frame, waitingCount } from "./frame.js";
import { Sidebar, useSessions } from "./sidebar.js";
import { SignIn } from "./sign-in.js";

const VIEWS = new Map([
  ["devices", DevicesView],
  ["file", FileView],
  ["files", FilesView],
]);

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
  const { workspace: wanted } = useCell(route);
  if (!all?.length)
    return html`
      <main class="alone"><${Unready} error=${error} /></main>
    `;
  const id = wanted ?? (all.find((each) => each.id === browserStore.get("workspace")) ?? all[0]).id;
  // One that was made a moment ago is not in the list yet. One that does not exist fails below.
  const workspace = all.find((each) => each.id === id) ?? { id, name: "this workspace" };
  return html`
    <${Workspace} key=${id} workspace=${workspace} all=${all} />
  `;
}

function Workspace({ workspace, all }) {
  const here = useCell(route);
  const sessions = useSessions(workspace.id);
  const approvalsPath = withQuery(`${workspacePath(workspace.id)}/approvals`, { changes: false });
  const { value: approvals = [] } = useResource(approvalsPath);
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
      <${View} key=${location.hash} workspace=${workspace} place=${here.place} />
    `;
  }

  return html`
    <${Sidebar} workspace=${workspace} all=${all} sessions=${sessions} approvals=${approvals} />
    ${view()}
  `;
}

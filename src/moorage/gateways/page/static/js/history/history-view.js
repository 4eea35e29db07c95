import { workspacePath } from "../client/api.js";
import { usePagedList } from "../client/resource.js";
import { go, routes } from "../client/route.js";
import { Empty, More, Unready } from "../ui/controls.js";
import { html } from "../ui/html.js";
import { Frame } from "../views/frame.js";
import { TurnList } from "./turn-list.js";

const TURNS_AT_A_TIME = 50;

/** The turns of every session: in the folder, or on `branch`, or those that changed one path. */
export function HistoryView({ workspace: { id }, place: { path }, branch }) {
  const query = { path: path || null, branch, in_folder: !branch };
  const list = usePagedList(`${workspacePath(id)}/turns`, query, TURNS_AT_A_TIME);
  const of = path || (branch && `the branch ${branch}`);

  function narrow(event) {
    event.preventDefault();
    const wanted = event.currentTarget.elements.path.value.trim().replace(/^\.\/|\/+$/g, "");
    go(routes.history(id, { ...(branch && { branch }), ...(wanted && { path: wanted }) }));
  }

  return html`
    <${Frame} title=${of ? `History of ${of}` : "History"}>
      <div class="view history">
        <form role="search" onSubmit=${narrow}>
          <input
            type="search"
            name="path"
            aria-label="A file or folder"
            placeholder="The history of one file or folder"
            defaultValue=${path}
          />
        </form>
        ${!list.value && html`<${Unready} error=${list.error} />`}
        ${list.value?.length === 0 &&
        html`<${Empty} icon="clock" title=${path ? "No turn has changed it" : "No turn yet"} />`}
        ${list.value?.length > 0 &&
        html`
          <${TurnList}
            workspace=${id}
            path=${path || undefined}
            turns=${list.value}
            onSeek=${(turn) => go(routes.session(id, turn.session))}
          />
        `}
        <${More} onMore=${list.onMore}>Older turns<//>
      </div>
    <//>
  `;
}

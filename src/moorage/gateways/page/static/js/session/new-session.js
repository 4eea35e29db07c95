import { useMemo, useRef, useState } from "preact/hooks";
import { post, sessionPath, workspacePath } from "../client/api.js";
import { useCell } from "../client/cell.js";
import { useResource } from "../client/resource.js";
import { go, route, routes } from "../client/route.js";
import { storedCell, tabStore } from "../client/storage.js";
import { Button, Empty } from "../ui/controls.js";
import { Field, FormDialog } from "../ui/dialog.js";
import { inertLine } from "../ui/format.js";
import { html } from "../ui/html.js";
import { Frame } from "../views/frame.js";
import { Choices } from "./choices.js";
import { Composer } from "./composer.js";
import { deliver, Outbox } from "./outbox.js";

/** No session is stored until there is something to put in it. */
export function NewSession({ workspace }) {
  const base = workspacePath(workspace.id);
  const stored = storedCell(tabStore, `choices ${workspace.id}`, {});
  const choices = useCell(stored);
  const defaults = useResource(`${base}/defaults`, { live: false }).value;
  const outbox = useMemo(() => new Outbox(workspace.id), []);
  const made = useRef();

  async function submit(message) {
    // If the turn is refused, or its reply is lost, the next try uses the same session.
    const key = `${message.key} ${new URLSearchParams(choices)}`;
    const { id } = (made.current ??= await post(`${base}/sessions`, choices, { key }));
    await deliver(sessionPath(workspace.id, id), message);
    if (route.value.view !== "new") return;
    // What has been typed since goes along. The choices were for this session alone.
    new Outbox(workspace.id, id).draft.set(outbox.draft.value);
    outbox.draft.set({ text: "" });
    stored.set({});
    go(routes.session(workspace.id, id));
  }

  function choose(change) {
    made.current = undefined;
    stored.set({ ...stored.value, ...change });
  }

  return html`
    <${Frame} title="New session">
      <div class="welcome">
        <${Empty} icon="message" title="What should be done in ${inertLine(workspace.name)}?">
          <p>Each command runs in a sandbox. You see what it changed, and you can undo it.</p>
        <//>
        <div class="dock">
          <${Composer} outbox=${outbox} onSubmit=${submit}>
            <${Choices}
              mode=${choices.mode ?? defaults?.mode}
              model=${choices.model}
              onChange=${choose}
            />
            <${BranchChoice} branch=${choices.branch} onChange=${choose} />
          <//>
        </div>
      </div>
    <//>
  `;
}

function BranchChoice({ branch, onChange }) {
  const [isOpen, setOpen] = useState(false);
  return html`
    <${Button} tone="quiet model" icon="branch" title="Choose a branch" onClick=${() => setOpen(true)}>
      ${branch ? inertLine(branch) : "No branch"}
    <//>
    ${isOpen &&
    html`
      <${FormDialog}
        title="Work on a branch"
        action="Use this branch"
        onSubmit=${({ branch }) => onChange({ branch: branch.trim() || null })}
        onClose=${() => setOpen(false)}
      >
        <${Field}
          label="Branch"
          name="branch"
          defaultValue=${branch}
          hint="The folder stays as it is until you merge. With no name, work is in the folder."
          autofocus
        />
      <//>
    `}
  `;
}

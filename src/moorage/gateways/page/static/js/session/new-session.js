import { useRef, useState } from "preact/hooks";
import { post, sessionPath, workspacePath } from "../client/api.js";
import { go, routes } from "../client/route.js";
import { Empty } from "../ui/controls.js";
import { inertLine } from "../ui/format.js";
import { html } from "../ui/html.js";
import { Frame } from "../views/frame.js";
import { Choices } from "./choices.js";
import { Composer, startTurn } from "./composer.js";

/** No session is stored until there is something to put in it. */
export function NewSession({ workspace }) {
  const [choices, setChoices] = useState({});
  const made = useRef();

  async function submit(kind, text, key) {
    // If the turn is refused, the next try uses the same session.
    made.current ??= await post(`${workspacePath(workspace.id)}/sessions`, choices);
    await startTurn(sessionPath(workspace.id, made.current.id), kind, text, key);
    go(routes.session(workspace.id, made.current.id));
  }

  function choose(change) {
    made.current = undefined;
    setChoices({ ...choices, ...change });
  }

  return html`
    <${Frame} title="New session">
      <div class="welcome">
        <${Empty} icon="message" title="What should be done in ${inertLine(workspace.name)}?">
          <p>Each command runs in a sandbox. You see what it changed, and you can undo it.</p>
        <//>
        <div class="dock">
          <${Composer} draftName=${workspace.id} onSubmit=${submit}>
            <${Choices} ...${choices} onChange=${choose} />
          <//>
        </div>
      </div>
    <//>
  `;
}

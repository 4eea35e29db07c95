import { post, workspacePath } from "../client/api.js";
import { usePagedList } from "../client/resource.js";
import { useRights } from "../client/rights.js";
import { describeRule } from "../session/approval-dialogs.js";
import { useAction } from "../ui/action.js";
import { Button, Empty, More, Unready } from "../ui/controls.js";
import { html } from "../ui/html.js";
import { Frame } from "./frame.js";

const RULES_AT_A_TIME = 100;

export function RulesView({ workspace }) {
  const path = `${workspacePath(workspace.id)}/rules`;
  const { value: rules, error, onMore } = usePagedList(path, {}, RULES_AT_A_TIME);
  return html`
    <${Frame} title="Rules">
      <div class="view">
        ${!rules && html`<${Unready} error=${error} />`}
        ${rules?.length === 0 &&
        html`
          <${Empty} icon="shield" title="No rule holds here">
            <p>“Always allow” saves a rule, so that you are not asked about the same again.</p>
          <//>
        `}
        ${rules?.length > 0 &&
        html`
          <p class="muted">These are allowed without asking.</p>
          <ul class="card works">
            ${rules.map((rule) => html`<${Rule} key=${JSON.stringify(rule)} rule=${rule} path=${path} />`)}
          </ul>
        `}
        <${More} onMore=${onMore}>More rules<//>
      </div>
    <//>
  `;
}

function Rule({ rule, path }) {
  const [remove, isRemoving] = useAction(() => post(`${path}/remove`, rule));
  return html`
    <li class="work">
      <dl class="facts work-facts">${describeRule(rule)}</dl>
      ${useRights().operator &&
      html`<${Button} tone="deny" isBusy=${isRemoving} onClick=${remove}>Remove<//>`}
    </li>
  `;
}

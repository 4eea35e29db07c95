// All the work in a workspace: its branches, and the sessions that are at work in the folder.

import { useState } from "preact/hooks";
import { post, withQuery, workspacePath } from "../client/api.js";
import { useResource } from "../client/resource.js";
import { useRights } from "../client/rights.js";
import { routes } from "../client/route.js";
import { LineCounts } from "../review/changes.js";
import { openReview } from "../review/state.js";
import { Presences } from "../session/presences.js";
import { useAction } from "../ui/action.js";
import { Badge, Button, Empty, More, Prose, Unready } from "../ui/controls.js";
import { compact, counted, dollars, inertLine, when } from "../ui/format.js";
import { html } from "../ui/html.js";
import { notify } from "../ui/notices.js";
import { Frame } from "./frame.js";

const BRANCHES_AT_A_TIME = 50;
const HOW_TO_START =
  "Choose a branch for a new session, or run `moorage run --branch NAME`. " +
  "The folder stays as it is until you merge.";
const STATES = {
  running: ["Running", "accent"],
  waiting: ["Waiting for you", "warning"],
  interrupted: ["Interrupted", "warning"],
  failed: ["Failed", "danger"],
  ready: ["Ready to review", "good"],
  empty: ["Nothing to merge", ""],
  dropped: ["Dropped", ""],
};

export function BranchesView({ workspace: { id: workspace } }) {
  const [limit, setLimit] = useState(BRANCHES_AT_A_TIME);
  const [dropped, setDropped] = useState(false);
  const path = withQuery(`${workspacePath(workspace)}/activity`, { limit, dropped });
  const { value: activity, error } = useResource(path, { keep: true });
  const [ticked, setTicked] = useState([]);
  const compared = ticked.filter((name) => activity?.branches.some((each) => each.branch === name));
  const tick = (name) =>
    setTicked(
      compared.includes(name) ? compared.filter((each) => each !== name) : [...compared, name].slice(-2),
    );

  function compare() {
    const [against, id] = compared;
    openReview.set({ subject: { kind: "branch", id, against }, title: `From ${against} to ${id}` });
  }

  const section = ([title, works]) =>
    works.length > 0 &&
    html`
      <section key=${title} aria-label=${title}>
        <h2>${title}</h2>
        <ul class="card works">
          ${works.map(
            (work) => html`
              <${Work}
                key=${work.branch ?? work.session}
                workspace=${workspace}
                work=${work}
                isTicked=${compared.includes(work.branch)}
                onTick=${activity.branches.length > 1 && (() => tick(work.branch))}
              />
            `,
          )}
        </ul>
      </section>
    `;
  const tools =
    activity?.branches.length > 1 &&
    html`
      <${Button} icon="diff" disabled=${compared.length < 2} onClick=${compare}>
        ${compared.length < 2 ? "Tick two to compare" : "Compare"}
      <//>
    `;
  const content = () => html`
    <${Presences} workspace=${workspace} />
    ${!activity.total &&
    !activity.sessions.length &&
    html`<${Empty} icon="branch" title="No branch yet"><p><${Prose} text=${HOW_TO_START} /></p><//>`}
    ${[["At work in the folder", activity.sessions], ...grouped(activity.branches)].map(section)}
    <${More} onMore=${activity.total > limit && (() => setLimit(limit + BRANCHES_AT_A_TIME))}>
      Older branches
    <//>
    <label class="check">
      <input type="checkbox" onChange=${({ currentTarget }) => setDropped(currentTarget.checked)} />
      Show dropped branches
    </label>
  `;
  return html`
    <${Frame} title="Branches" tools=${tools}>
      <div class="view">${activity ? content() : html`<${Unready} error=${error} />`}</div>
    <//>
  `;
}

/** Branches named NAME-1, NAME-2 and so on, with one task, are attempts. They go side by side. */
function grouped(branches) {
  const taskOf = ({ branch, title }) => /-\d+$/.test(branch) && `${stemOf(branch)} ${title}`;
  const attempts = [...Map.groupBy(branches.filter(taskOf), taskOf).values()]
    .filter((group) => group.length > 1)
    .map((group) => group.toSorted(byName));
  const others = branches.filter((branch) => !attempts.flat().includes(branch));
  const titled = attempts.map((group) => [`Attempts at ${stemOf(group[0].branch)}`, group]);
  return [["Branches", others], ...titled];
}

const stemOf = (name) => name.replace(/-\d+$/, "");
const byName = (left, right) => left.branch.localeCompare(right.branch, "en", { numeric: true });

function Work({ workspace, work, isTicked, onTick }) {
  const { branch, session, title, state, size, usage, check, program, updated_at } = work;
  const [word, tone] = STATES[state] ?? [state];
  const name = inertLine(branch ?? (title || program || "New session"));
  const mayChange = useRights().run && branch;
  const request = (verb) => post(`${workspacePath(workspace)}/branches/${verb}`, { name: branch });
  const [recover] = useAction(() => request("recover"));
  const [drop] = useAction(async () => {
    await request("drop");
    notify(`Dropped ${name}.`, { offer: { label: "Recover", run: () => request("recover") } });
  });
  const subject = branch ? { kind: "branch", id: branch } : { kind: "session", id: session };
  const review = () => openReview.set({ subject, title: branch ? `Branch ${name}` : name });
  const tokens = usage.input_tokens + usage.output_tokens;
  const actions = html`
    ${branch && html`<a class="button quiet" href=${routes.history(workspace, { branch })}>History</a>`}
    ${mayChange && html`<${Button} tone="quiet" disabled=${state === "running"} onClick=${drop}>Drop<//>`}
    <${Button} tone=${state === "ready" && "primary"} disabled=${state === "empty"} onClick=${review}>
      Review
    <//>
  `;
  return html`
    <li class="work" aria-label=${name}>
      ${branch &&
      onTick &&
      html`
        <label class="check">
          <input
            type="checkbox"
            aria-label="Compare ${name}"
            checked=${isTicked}
            disabled=${state === "dropped"}
            onChange=${onTick}
          />
        </label>
      `}
      <div class="work-facts">
        <h3>
          <a href=${routes.session(workspace, session)}>${name}</a>
          <${Badge} tone=${tone}>${word}<//>
          ${program && html`<${Badge}>Wrapped: ${inertLine(program)}<//>`}
          ${check &&
          html`
            <span class="badge ${check.exit_code ? "danger" : "good"}" title=${check.command}>
              ${check.exit_code ? `Last command failed (${check.exit_code})` : "Last command passed"}
            </span>
          `}
        </h3>
        ${branch && html`<p class="name muted">${inertLine(title)}</p>`}
        <p class="figures muted">
          ${size && html`<span>${counted(size.files, "file")}</span><${LineCounts} ...${size} />`}
          ${tokens > 0 && html`<span>${compact(tokens)} tokens</span>`}
          ${usage.cost !== null && html`<span>${dollars(usage.cost)}</span>`}
          <span>${when(updated_at)}</span>
        </p>
      </div>
      <div class="actions">
        ${state !== "dropped" ? actions : mayChange && html`<${Button} onClick=${recover}>Recover<//>`}
      </div>
    </li>
  `;
}

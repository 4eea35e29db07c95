import { post, sessionPath } from "../client/api.js";
import { useResource } from "../client/resource.js";
import { useRights } from "../client/rights.js";
import { useAction } from "../ui/action.js";
import { Button } from "../ui/controls.js";
import { inert, inertLine } from "../ui/format.js";
import { html } from "../ui/html.js";
import { Spinner } from "../ui/icon.js";

const TAIL_CHARACTERS = 4000;
const LAST_LINES = 12;

/** The background jobs that still run. The end of one is a card in the conversation. */
export function Jobs({ path }) {
  const { value: jobs = [] } = useResource(`${path}/jobs?tail=${TAIL_CHARACTERS}`);
  return jobs
    .filter((job) => job.running)
    .map(
      (job) => html`
        <${Job} key=${job.number} job=${job} path=${path} />
      `,
    );
}

function Job({ job, path }) {
  const [stop, isStopping] = useAction(() => post(`${path}/jobs/${job.number}/stop`));
  const tail = job.log.trimEnd().split("\n").slice(-LAST_LINES).join("\n");
  return html`
    <section class="card job" aria-label="Job ${job.number}">
      <div class="card-head">
        <${Spinner} />
        <code class="command">${inertLine(job.command.slice(0, 80))}</code>
        ${useRights().run &&
        html`<${Button} tone="small" isBusy=${isStopping} onClick=${stop}>Stop<//>`}
      </div>
      ${
        tail &&
        html`
          <pre class="output" tabindex="0">${inert(tail)}</pre>
        `
      }
    </section>
  `;
}

/** A note on the command that started a job, if the job has no end and this server lacks it. */
export function LostJob({ item: { startedJob, command, isJobReplaced }, place }) {
  const path = `${sessionPath(place.workspace, place.session)}/jobs?tail=1`;
  const jobs = useResource(!isJobReplaced && path).value;
  const isKnown = (job) => job.number === startedJob && job.command === command;
  if (!isJobReplaced && (!jobs || jobs.some(isKnown))) return null;
  return html`
    <p class="card-note lost">
      ${`Job ${startedJob} is not running in this server, and no end of it was recorded. `}
      ${"If Moorage crashed, the job was lost, and its changes were not applied."}
    </p>
  `;
}

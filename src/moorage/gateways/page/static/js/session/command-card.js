import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { download } from "../client/api.js";
import { ChangeList } from "../review/change-list.js";
import { summaryOf } from "../review/changes.js";
import { useAction } from "../ui/action.js";
import { Badge, Button, Prose } from "../ui/controls.js";
import { byteSize, duration, inert, listed } from "../ui/format.js";
import { html } from "../ui/html.js";
import { Icon, Spinner } from "../ui/icon.js";
import { Write } from "./requests.js";

const STOPS = {
  timed_out: "Timed out",
  cancelled: "Cancelled",
  killed: "Killed",
  interrupted: "Interrupted",
};
const OUTCOMES = {
  applied: ["Applied", "good"],
  pending: ["Waiting for approval", "warning"],
  discarded: ["Discarded", ""],
  conflict: ["Conflict", "danger"],
  undone: ["Undone", ""],
};

export function CommandCard({ item, path, onReview }) {
  const { result, effects } = item;
  return html`
    <article class="card" aria-label="Command">
      <div class="card-head">
        <${Icon} name="terminal" />
        <code
          class="command"
          tabindex=${item.command.length > 200 || item.command.includes("\n") ? 0 : undefined}
        >
          ${inert(item.command)}
        </code>
        ${
          item.background &&
          html`
            <${Badge}>Background<//>
          `
        }
        ${
          item.job &&
          html`
            <${Badge}>End of job ${item.job}<//>
          `
        }
        <${Status} result=${result} startedAt=${item.at} />
      </div>
      ${
        item.output.length > 0 &&
        html`
          <${Output} parts=${item.output} />
        `
      }
      ${["stdout", "stderr"].map(
        (stream) =>
          result?.[`${stream}_spill`] &&
          html`
            <${Spill} path=${path} stream=${stream} spill=${result[`${stream}_spill`]} />
          `,
      )}
      ${result?.notes.map(
        (note) => html`
          <p class="card-note"><${Prose} text=${note} /></p>
        `,
      )}
      ${
        effects &&
        html`
          <${Effects} item=${item} path=${path} onReview=${onReview} />
        `
      }
      ${item.verdicts.map(
        (verdict) => html`
          <${Verdict} ...${verdict} />
        `,
      )}
      ${item.writes.map(
        (write) => html`
          <${Write} ...${write} />
        `,
      )}
    </article>
  `;
}

function Status({ result, startedAt }) {
  if (!result)
    return html`
      <span class="status">
        <${Spinner} />
        Running
        <${Elapsed} since=${startedAt} />
      </span>
    `;
  const trouble = STOPS[result.status] ?? (result.exit_code !== 0 && `Exit ${result.exit_code}`);
  return html`
    <span class="status">
      ${
        trouble
          ? html`
              <${Badge} tone="danger">${trouble}<//>
            `
          : html`
              <span class="succeeded" role="img" aria-label="Succeeded">
                <${Icon} name="check" />
              </span>
            `
      }
      ${result.seconds > 0 && duration(result.seconds)}
    </span>
  `;
}

function Elapsed({ since }) {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  const seconds = Math.floor((now - Date.parse(since)) / 1000);
  return (
    seconds > 0 &&
    html`
      <span>${duration(seconds)}</span>
    `
  );
}

/** It shows its last lines, as a terminal does, unless the user has scrolled up. */
function Output({ parts }) {
  const element = useRef();
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    // In the next frame, so that many cards appearing at once cost one layout.
    const frame = requestAnimationFrame(
      () => isAtEnd.current && element.current?.scrollTo(0, element.current.scrollHeight),
    );
    return () => cancelAnimationFrame(frame);
  }, [parts]);
  function onScroll({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) {
    isAtEnd.current = scrollHeight - scrollTop - clientHeight < 40;
  }
  const spans = parts.map(
    ({ stream, text }) => html`
      <span class=${stream}>${inert(text)}</span>
    `,
  );
  return html`
    <pre ref=${element} class="output" tabindex="0" onScroll=${onScroll}>${spans}</pre>
  `;
}

function Spill({ path, stream, spill }) {
  const blobPath = path.replace(/\/sessions\/[^/]+$/, `/blobs/${encodeURIComponent(spill.digest)}`);
  const [save, isBusy] = useAction(() => download(blobPath, `${stream}.txt`));
  return html`
    <p class="card-note">
      <${Button} tone="quiet small" icon="download" isBusy=${isBusy} onClick=${save}>
        Raw ${stream}, ${spill.kept < spill.size && "the first "}${byteSize(spill.kept)}
      <//>
    </p>
  `;
}

function Effects({ item: { effects, verdicts, isUndone }, path, onReview }) {
  const { changes, conflicts, notes = [], outcome, seq } = effects;
  // A note gives the reason for each path that it starts with. The others were edited.
  const edited = conflicts.filter((name) => !notes.some((note) => note.startsWith(`${name} `)));
  const [word, tone] = OUTCOMES[isUndone && outcome === "applied" ? "undone" : outcome] ?? [
    outcome,
  ];
  const concerns = verdicts.find(({ request }) => request.kind === "files")?.request.concerns;
  const open = (start) =>
    onReview({
      title: "Changes",
      changes,
      concerns,
      start,
      diffPath: `${path}/events/${seq}/diff`,
    });
  // While they are pending, the approval panel lists them.
  const isListed = outcome !== "pending" && changes.length > 0;
  return html`
    <div class="effects">
      <div class="effects-head">
        <${Badge} tone=${tone}>${word}<//>
        <span class="muted">${summaryOf(changes)}</span>
        ${
          isListed &&
          html`
            <${Button} tone="quiet small" onClick=${() => open()}>View diff<//>
          `
        }
      </div>
      ${
        edited.length > 0 &&
        html`
          <p class="card-note">
            Nothing was applied, because ${listed(edited)} changed in the meantime. Run the command
            again.
          </p>
        `
      }
      ${notes.map((note) => html`<p class="card-note">${note}</p>`)}
      ${
        isListed &&
        html`
          <${ChangeList} changes=${changes} concerns=${concerns} onOpen=${open} />
        `
      }
    </div>
  `;
}

function Verdict({ request, decision }) {
  if (!decision && request.kind === "files") return null;
  const word = !decision ? "Waiting for approval" : decision.approved ? "Approved" : "Denied";
  const about =
    request.kind === "files" ? [] : request.concerns.map(({ description }) => description);
  return html`
    <p class="card-note verdict">
      <strong>${word}</strong>
      ${inert([...about, decision?.reason].filter(Boolean).join(" · "))}
    </p>
  `;
}

import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { download, workspacePath } from "../client/api.js";
import { useRights } from "../client/rights.js";
import { ChangeList, LISTED_CHANGES } from "../review/change-list.js";
import { mostNotable, summaryOf } from "../review/changes.js";
import { openReview } from "../review/state.js";
import { useAction } from "../ui/action.js";
import { Badge, Button, Prose } from "../ui/controls.js";
import { byteSize, duration, inert, listed } from "../ui/format.js";
import { html } from "../ui/html.js";
import { Icon, Spinner } from "../ui/icon.js";
import { StoredPicture } from "../ui/picture.js";
import { LostJob } from "./jobs.js";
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

export function CommandCard({ item, place }) {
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
          <${Output} parts=${item.output} tails=${item.tails} />
        `
      }
      ${["stdout", "stderr"].map(
        (stream) =>
          result?.[`${stream}_spill`] &&
          html`
            <${Spill} place=${place} stream=${stream} spill=${result[`${stream}_spill`]} />
          `,
      )}
      ${result?.notes.map(
        (note) => html`
          <p class="card-note"><${Prose} text=${note} /></p>
        `,
      )}
      ${item.startedJob && html`<${LostJob} item=${item} place=${place} />`}
      <${Images} images=${result?.images} place=${place} />
      ${[effects, item.rest].map(
        (each) => each && html`<${Effects} effects=${each} item=${item} place=${place} />`,
      )}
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

export const Images = ({ images = [], place: { workspace } }) =>
  images.length > 0 &&
  html`
    <div class="images">
      ${images.map(
        ({ digest }, index) => html`
          <${StoredPicture} workspace=${workspace} digest=${digest} alt="Attachment ${index + 1}" />
        `,
      )}
    </div>
  `;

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
function Output({ parts, tails = {} }) {
  const element = useRef();
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    // In the next frame, so that many cards appearing at once cost one layout.
    const frame = requestAnimationFrame(
      () => isAtEnd.current && element.current?.scrollTo(0, element.current.scrollHeight),
    );
    return () => cancelAnimationFrame(frame);
  }, [parts, tails.stdout, tails.stderr]);
  function onScroll({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) {
    isAtEnd.current = scrollHeight - scrollTop - clientHeight < 40;
  }
  const spans = [...parts, ...Object.values(tails)].map(
    ({ stream, text, left_out, isCut }) => html`
      ${isCut && html`<span class="left-out">[Earlier output is left out]</span>`}
      ${left_out > 0 && html`<span class="left-out">[${byteSize(left_out)} left out]</span>`}
      <span class=${stream}>${inert(text)}</span>
    `,
  );
  return html`
    <pre ref=${element} class="output" tabindex="0" onScroll=${onScroll}>${spans}</pre>
  `;
}

function Spill({ place, stream, spill }) {
  const blobPath = `${workspacePath(place.workspace)}/blobs/${encodeURIComponent(spill.digest)}`;
  const [save, isBusy] = useAction(() => download(blobPath, `${stream}.txt`));
  return html`
    <p class="card-note">
      <${Button} tone="quiet small" icon="download" isBusy=${isBusy} onClick=${save}>
        Raw ${stream}, ${spill.kept < spill.size && "the first "}${byteSize(spill.kept)}
      <//>
    </p>
  `;
}

function Effects({ effects, item: { isUndone }, place: { session } }) {
  const { execution, changes, conflicts, notes = [], outcome, kept, seq } = effects;
  const files = useMemo(() => mostNotable(changes, LISTED_CHANGES), [changes]);
  // A note gives the reason for each path that it starts with. The others were edited.
  const edited = conflicts.filter((name) => !notes.some((note) => note.startsWith(`${name} `)));
  const shownOutcome = isUndone && outcome === "applied" ? "undone" : outcome;
  const [word, tone] = OUTCOMES[shownOutcome] ?? [outcome];
  const subject = { kind: "event", id: String(seq), session };
  const open = (start) => openReview.set({ subject, title: "Changes", start });
  const apply = () =>
    openReview.set({ subject: { kind: "kept", id: execution }, title: "Kept changes" });
  // While they are pending, the approval panel lists them.
  const isListed = outcome !== "pending" && changes.length > 0;
  const mayApply = useRights().approve && kept && isListed;
  return html`
    <div class="effects">
      <div class="effects-head">
        <${Badge} tone=${tone}>${word}<//>
        <span class="muted spacer">${summaryOf(changes)}</span>
        ${isListed && html`<${Button} tone="quiet small" onClick=${() => open()}>View diff<//>`}
        ${mayApply && html`<${Button} tone="small" onClick=${apply}>Apply…<//>`}
      </div>
      ${edited.length > 0 &&
      html`
        <p class="card-note">
          ${`Nothing was applied, because ${listed(edited)} changed in the meantime. `}
          ${kept ? "The changes are kept." : "Run the command again."}
        </p>
      `}
      ${notes.map((note) => html`<p class="card-note">${note}</p>`)}
      ${isListed &&
      html`<${ChangeList} files=${files} total=${changes.length} onOpen=${open} />`}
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

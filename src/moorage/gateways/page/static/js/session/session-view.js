import { useEffect, useMemo, useState } from "preact/hooks";
import { post, send, sessionPath, workspacePath } from "../client/api.js";
import { useCell } from "../client/cell.js";
import { usePagedList, useResource } from "../client/resource.js";
import { useRights } from "../client/rights.js";
import { routes } from "../client/route.js";
import { summaryOf } from "../review/changes.js";
import { openReview } from "../review/state.js";
import { useAction } from "../ui/action.js";
import { Button, IconButton, Unready } from "../ui/controls.js";
import { inertLine } from "../ui/format.js";
import { html } from "../ui/html.js";
import { announce } from "../ui/notices.js";
import { Frame } from "../views/frame.js";
import { ApprovalPanel } from "./approval.js";
import { Choices, ModeInForce, SessionDialog, UsageFigure } from "./choices.js";
import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { Feed } from "./feed.js";
import { deliver, Outbox } from "./outbox.js";
import { Presences } from "./presences.js";
import { Timeline } from "./timeline.js";

const TURNS_AT_A_TIME = 30;
const OPEN_STATES = ["running", "waiting", "interrupted"];
const isWide = () => matchMedia("(min-width: 1240px)").matches;

/** What the default turned out to be. An imported turn says only what it was elsewhere. */
const lastOwnModel = (turns, info) =>
  turns.find((turn) => turn.model && turn.first_seq > info.imported_through)?.model;

/** `approvals` are the session's pending ones, without their changes. */
export function SessionView({ workspace, id, approvals }) {
  const [base, path] = [workspacePath(workspace), sessionPath(workspace, id)];
  const place = useMemo(() => ({ workspace, session: id }), []);
  const outbox = useMemo(() => new Outbox(workspace, id), []);
  const feed = useFeed(path);
  const { items, hasEarlier, error } = useCell(feed.state);
  const [info, configure] = useSessionInfo(path);
  const { value: turns = [], onMore } = usePagedList(`${base}/turns`, { session: id }, TURNS_AT_A_TIME);
  const [hasTimeline, setTimeline] = useState(isWide);
  const [isEditing, setEditing] = useState(false);
  const [sought, setSought] = useState(null);
  const rights = useRights();

  const open = turns.filter(({ state }) => OPEN_STATES.includes(state));
  const running = open.find(({ state }) => state === "running");
  const isSteering = open.some(({ kind, state }) => kind === "agent" && state !== "interrupted");
  // One turn at a time, and what is at work before what only waits.
  const [cancel] = useAction(() => post(`${base}/turns/${(running ?? open[0]).id}/cancel`));
  const [resume] = useAction(() => post(`${path}/resume`));
  const [seek] = useAction(async (turn) => {
    if (!isWide()) setTimeline(false);
    await feed.readEarlier(turn.first_seq);
    setSought({ turn: turn.id });
  });

  async function submit(message) {
    await deliver(path, message);
    setSought({});
  }

  if (error) {
    return html`
      <${Frame} title="Session">
        <${Unready} error=${error}>
          <a href=${routes.newSession(workspace)}>Start a new session</a>
        <//>
      <//>
    `;
  }
  const tools = html`
    ${info && html`<${UsageFigure} usage=${info.usage} /><${ChangesButton} info=${info} />`}
    ${info &&
    rights.run &&
    html`<${IconButton} icon="edit" label="Rename or archive" onClick=${() => setEditing(true)} />`}
    <${IconButton}
      icon="clock"
      label="Timeline"
      aria-expanded=${hasTimeline}
      onClick=${() => setTimeline(!hasTimeline)}
    />
  `;
  return html`
    <${Frame} title=${info ? info.title || "New session" : "Session"} tools=${tools}>
      <div class="session">
        <div class="talk">
          ${items
            ? html`
                <${Conversation}
                  items=${items}
                  place=${place}
                  sought=${sought}
                  isWorking=${Boolean(running)}
                  onEarlier=${hasEarlier && (() => feed.readEarlier())}
                />
              `
            : html`<${Unready} />`}
          <div class="dock">
            ${open.some(({ state }) => state === "interrupted") &&
            html`
              <div class="callout warning">
                <p>This turn was interrupted. No command runs twice if it goes on.</p>
                ${rights.run && html`<${Button} onClick=${resume}>Resume<//>`}
              </div>
            `}
            ${approvals.length > 0 &&
            html`
              <${ApprovalPanel}
                key=${approvals[0].id}
                workspace=${workspace}
                approval=${approvals[0]}
                others=${approvals.length - 1}
              />
            `}
            <${Presences} ...${place} />
            ${info && html`<${ModeInForce} mode=${info.mode} turns=${open} />`}
            <${Composer}
              outbox=${outbox}
              isSteering=${isSteering}
              onSubmit=${submit}
              onCancel=${open.length > 0 && cancel}
            >
              ${info &&
              html`
                <${Choices}
                  mode=${info.mode}
                  model=${info.model ?? lastOwnModel(turns, info)}
                  onChange=${configure}
                />
              `}
            <//>
          </div>
        </div>
        ${hasTimeline &&
        html`<${Timeline} ...${place} turns=${turns} onMore=${onMore} onSeek=${seek} />`}
      </div>
      ${isEditing &&
      html`<${SessionDialog} path=${path} info=${info} onClose=${() => setEditing(false)} />`}
    <//>
  `;
}

/** The server's answer to a change counts at once, so that no control shows the old value again. */
function useSessionInfo(path) {
  const polled = useResource(path).value;
  const [answered, setAnswered] = useState();
  const info = !polled || answered?.last_seq > polled.last_seq ? answered : polled;
  return [info, async (change) => setAnswered(await send("PATCH", path, change))];
}

function ChangesButton({ info: { id, branch } }) {
  const show = (subject, title) => () => openReview.set({ subject, title });
  if (!branch) {
    const net = show({ kind: "session", id }, "This session’s changes");
    return html`<${IconButton} icon="diff" label="All changes" onClick=${net} />`;
  }
  const review = show({ kind: "branch", id: branch }, `Branch ${branch}`);
  return html`
    <${Button} tone="quiet branch" icon="branch" title="Review the branch" onClick=${review}>
      ${inertLine(branch)}
    <//>
  `;
}

function useFeed(path) {
  const feed = useMemo(() => new Feed(path, speak), [path]);
  useEffect(() => {
    feed.follow();
    return () => feed.close();
  }, [feed]);
  return feed;
}

/** A screen reader is told of whole things, never of each piece that streams in. */
function speak({ type, data }) {
  const words = {
    "text.completed": () => data.text,
    "command.started": () => `Running ${data.command.slice(0, 200)}`,
    "effects.reported": () => `Changes ${data.outcome}: ${summaryOf(data.changes)}`,
    "turn.completed": () => "The turn is complete.",
    "turn.failed": () => data.message,
  }[type]?.();
  if (words) announce(words);
}

import { useEffect, useMemo, useState } from "preact/hooks";
import { post, send, sessionPath, withQuery, workspacePath } from "../client/api.js";
import { useCell } from "../client/cell.js";
import { useResource } from "../client/resource.js";
import { routes } from "../client/route.js";
import { summaryOf } from "../review/changes.js";
import { Review } from "../review/review.js";
import { useAction } from "../ui/action.js";
import { Button, IconButton, Unready } from "../ui/controls.js";
import { html } from "../ui/html.js";
import { announce } from "../ui/notices.js";
import { Frame } from "../views/frame.js";
import { ApprovalPanel } from "./approval.js";
import { Choices, SessionDialog, UsageFigure } from "./choices.js";
import { Composer, startTurn } from "./composer.js";
import { Conversation } from "./conversation.js";
import { Feed } from "./feed.js";
import { Timeline } from "./timeline.js";

const TURNS_AT_A_TIME = 30;
const OPEN_STATES = ["running", "waiting", "interrupted"];
const isWide = () => matchMedia("(min-width: 1240px)").matches;

/** What the default turned out to be. An imported turn says only what it was elsewhere. */
const lastOwnModel = (turns, info) =>
  turns.find((turn) => turn.model && turn.first_seq > info.imported_through)?.model;

/** `approvals` are the session's pending ones, without their changes. */
export function SessionView({ workspace, id, approvals }) {
  const path = sessionPath(workspace, id);
  const feed = useFeed(path);
  const { items, hasEarlier, error } = useCell(feed.state);
  const { value: info } = useResource(path);
  const [turnLimit, setTurnLimit] = useState(TURNS_AT_A_TIME);
  const turnsPath = withQuery(`${workspacePath(workspace)}/turns`, {
    session: id,
    limit: turnLimit,
  });
  const { value: turns = [] } = useResource(turnsPath, { keep: true });
  const [hasTimeline, setTimeline] = useState(isWide);
  const [isEditing, setEditing] = useState(false);
  const [review, setReview] = useState(null);
  const [sought, setSought] = useState(null);

  const open = turns.filter(({ state }) => OPEN_STATES.includes(state));
  const isSteering = open.some(({ kind, state }) => kind === "agent" && state !== "interrupted");
  const [cancel] = useAction(() => post(`${path}/cancel`));
  const [resume] = useAction(() => post(`${path}/resume`));
  const [seek] = useAction(async (turn) => {
    if (!isWide()) setTimeline(false);
    await feed.readEarlier(turn.first_seq);
    setSought({ turn: turn.id });
  });

  async function submit(kind, text, key) {
    if (kind === "agent" && isSteering) await post(`${path}/messages`, { text });
    else await startTurn(path, kind, text, key);
    setSought({});
  }

  const tools = html`
    ${
      info &&
      html`
        <${UsageFigure} usage=${info.usage} />
      `
    }
    ${
      info &&
      html`
        <${IconButton} icon="edit" label="Rename or archive" onClick=${() => setEditing(true)} />
      `
    }
    <${IconButton}
      icon="clock"
      label="Timeline"
      aria-expanded=${hasTimeline}
      onClick=${() => setTimeline(!hasTimeline)}
    />
  `;
  if (!items) {
    return html`
      <${Frame} title="Session">
        <${Unready} error=${error}>
          <a href=${routes.newSession(workspace)}>Start a new session</a>
        <//>
      <//>
    `;
  }
  return html`
    <${Frame} title=${info ? info.title || "New session" : "Session"} tools=${tools}>
      <div class="session">
        <div class="talk">
          <${Conversation}
            items=${items}
            path=${path}
            sought=${sought}
            isWorking=${open.some(({ state }) => state === "running")}
            onEarlier=${hasEarlier && (() => feed.readEarlier())}
            onReview=${setReview}
          />
          <div class="dock">
            ${
              open.some(({ state }) => state === "interrupted") &&
              html`
                <div class="callout warning">
                  <p>This turn was interrupted. No command runs twice if it goes on.</p>
                  <${Button} onClick=${resume}>Resume<//>
                </div>
              `
            }
            ${
              approvals.length > 0 &&
              html`
                <${ApprovalPanel}
                  key=${approvals[0].id}
                  workspace=${workspace}
                  id=${approvals[0].id}
                  others=${approvals.length - 1}
                />
              `
            }
            <${Composer}
              draftName=${id}
              isSteering=${isSteering}
              onSubmit=${submit}
              onCancel=${open.length > 0 && cancel}
            >
              ${
                info &&
                html`
                  <${Choices}
                    mode=${info.mode}
                    model=${info.model ?? lastOwnModel(turns, info)}
                    onChange=${(change) => send("PATCH", path, change)}
                  />
                `
              }
            <//>
          </div>
        </div>
        ${
          hasTimeline &&
          html`
            <${Timeline}
              workspace=${workspace}
              session=${id}
              turns=${turns}
              onMore=${turns.length >= turnLimit && (() => setTurnLimit(turnLimit + TURNS_AT_A_TIME))}
              onSeek=${seek}
              onReview=${setReview}
            />
          `
        }
      </div>
      ${
        review &&
        html`
          <${Review} ...${review} onClose=${() => setReview(null)} />
        `
      }
      ${
        isEditing &&
        html`
          <${SessionDialog} path=${path} info=${info} onClose=${() => setEditing(false)} />
        `
      }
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

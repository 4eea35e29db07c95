// The question that a turn is waiting on, and the ways to answer it.

import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { post, workspacePath } from "../client/api.js";
import { useCell } from "../client/cell.js";
import { useResource } from "../client/resource.js";
import { useRights } from "../client/rights.js";
import { accept, AcceptButton } from "../review/accept.js";
import { ChangeList, LISTED_CHANGES } from "../review/change-list.js";
import { describeCounts } from "../review/changes.js";
import { sendComments } from "../review/comments.js";
import { ConflictDialog } from "../review/conflict.js";
import { isPlainKey } from "../review/keys.js";
import { Review } from "../review/review.js";
import { reviewOf } from "../review/state.js";
import { useAction } from "../ui/action.js";
import { Button, Prose } from "../ui/controls.js";
import { inert, number } from "../ui/format.js";
import { html } from "../ui/html.js";
import { Icon } from "../ui/icon.js";
import { announce } from "../ui/notices.js";
import { AlwaysDialog, DenyDialog } from "./approval-dialogs.js";
import { focusComposer } from "./composer.js";
import { RequestDetails } from "./requests.js";

const SETTLE_MS = 600;

/** When the last panel went away. While one is shown, that is yet to come. */
let lastGone = -Infinity;

/** `others` counts the approvals that wait behind this one. */
export function ApprovalPanel({ workspace, approval, others }) {
  const path = `${workspacePath(workspace)}/approvals/${encodeURIComponent(approval.id)}`;
  const hasFiles = approval.kind === "files";
  const review = reviewOf(workspace, { kind: "approval", id: approval.id });
  const first = hasFiles && review.url("", { limit: LISTED_CHANGES });
  const { value: listing, error } = useResource(first, { live: false });
  const { value: rules = [] } = useResource(`${path}/rules`, { live: false });
  const [opened, setOpened] = useState(null);
  const [question, setQuestion] = useState(null);
  const [isDecided, setDecided] = useState(false);
  const { isWhole } = useCell(review.selection);
  const rights = useRights();
  const isReady = useSettled() && (!hasFiles || Boolean(listing));
  const panel = useRef();
  const [conflict, setConflict] = useState(null);
  const hasConflict = approval.concerns.some(({ rule }) => rule === "conflict");

  async function decide(decision, keep) {
    // The turn goes on as soon as it is decided, so the comments must be there by then.
    if (listing?.session && rights.run) await sendComments(review, listing.session);
    const isReviewed = decision.approved && (!isWhole || hasConflict);
    await (isReviewed ? accept(review, listing.version, keep) : post(`${path}/decision`, decision));
    setDecided(true);
  }

  const [approve, isApproving] = useAction(() =>
    decide({ approved: true }).catch((error) => {
      if (error.code !== "conflict") throw error;
      setConflict(error);
    }),
  );
  useEscapeTo(panel);
  useEffect(() => announce("Approval is needed. Press Escape to go to it."), []);
  if (isDecided) return null;

  const maySave = rules.length > 0 && isWhole && !hasConflict && (hasFiles || rights.operator);
  const open = (start) => setOpened(opened ?? { start });

  // The letters work only inside the panel and the review, so stray typing decides nothing.
  function onKeyDown(event) {
    if (!isPlainKey(event) || event.repeat || !/^[ynar]$/i.test(event.key)) return;
    event.preventDefault();
    panel.current.querySelector(`:scope > .actions [aria-keyshortcuts=${event.key} i]`)?.click();
  }

  const answers = () =>
    rights.approve
      ? html`
          <${Button} tone="deny" shortcut="N" onClick=${() => setQuestion("deny")}>Deny<//>
          ${maySave &&
          html`<${Button} shortcut="A" onClick=${() => setQuestion("always")}>Always allow<//>`}
          <${AcceptButton}
            review=${review}
            verb="Approve"
            disabled=${!isReady}
            isBusy=${isApproving}
            onClick=${approve}
          />
        `
      : html`<span class="muted">This token may not decide.</span>`;
  const reasons = approval.concerns.map(({ rule, description }) =>
    rule === "conflict" ? "Conflicts with another change" : inert(description),
  );
  const foot = () => html`
    <p class="reasons"><${Icon} name="shield" />${reasons.join(". ")}.</p>
    <div class="actions">${answers()}</div>
  `;
  const dismiss = () => setQuestion(null);
  return html`
    <section
      ref=${panel}
      class="approval"
      aria-label="Approval needed"
      tabindex="-1"
      onKeyDown=${onKeyDown}
    >
      <div class="approval-head">
        <${Icon} name=${approval.kind === "host" ? "globe" : "shield"} />
        <h2>${reasons.map((reason) => html`<span>${reason}</span>`)}</h2>
        ${others > 0 && html`<span class="badge warning">${number(others)} more waiting</span>`}
        <span class="hint" aria-hidden="true"><kbd>Esc</kbd>to answer by key</span>
      </div>
      <div class="approval-body" tabindex="0">
        <code class="command" tabindex="0">${inert(approval.command)}</code>
        ${!hasFiles && html`<${RequestDetails} approval=${approval} />`}
        ${listing &&
        html`
          <${ChangeList}
            files=${listing.files}
            total=${listing.total + listing.folded}
            onOpen=${open}
          />
        `}
        ${error && html`<p role="alert"><${Prose} text=${error.message} /></p>`}
      </div>
      <div class="actions">
        ${hasFiles &&
        html`
          <${Button} tone="review-button" shortcut="R" onClick=${() => open()}>
            Review<span class="detail">${listing && ` ${describeCounts(listing.counts)}`}</span>
          <//>
        `}
        <span class="spacer" />
        ${answers()}
      </div>
      ${opened &&
      html`
        <${Review}
          review=${review}
          title="Review"
          start=${opened.start}
          parts=${rights.approve ? "hunks" : undefined}
          foot=${foot}
          onClose=${() => setOpened(null)}
        />
      `}
      ${conflict &&
      html`
        <${ConflictDialog}
          error=${conflict}
          onKeep=${(keep) => decide({ approved: true }, keep)}
          onClose=${() => setConflict(null)}
        />
      `}
      ${question === "deny" && html`<${DenyDialog} decide=${decide} onClose=${dismiss} />`}
      ${question === "always" &&
      html`<${AlwaysDialog} rules=${rules} decide=${decide} onClose=${dismiss} />`}
    </section>
  `;
}

/** A request that takes the place of another must not get a press that was meant for that. */
function useSettled() {
  const [isSettled, setSettled] = useState(performance.now() - lastGone > SETTLE_MS);
  useLayoutEffect(() => {
    const timer = setTimeout(() => setSettled(true), SETTLE_MS);
    lastGone = Infinity;
    return () => {
      clearTimeout(timer);
      lastGone = performance.now();
    };
  }, []);
  return isSettled;
}

/** Escape brings the focus here. Once the panel has gone, the focus goes back to the composer. */
function useEscapeTo(panel) {
  useLayoutEffect(() => {
    function onKeyDown(event) {
      if (event.key === "Escape" && !document.querySelector("dialog[open]")) panel.current?.focus();
    }
    document.addEventListener("keydown", onKeyDown);
    return () => {
      document.removeEventListener("keydown", onKeyDown);
      setTimeout(() => document.activeElement === document.body && focusComposer());
    };
  }, []);
}

// The question that a turn is waiting on, and the ways to answer it.

import { useEffect, useRef, useState } from "preact/hooks";
import { post, workspacePath } from "../client/api.js";
import { useResource } from "../client/resource.js";
import { ChangeList } from "../review/change-list.js";
import { summaryOf } from "../review/changes.js";
import { Review } from "../review/review.js";
import { useAction } from "../ui/action.js";
import { Button } from "../ui/controls.js";
import { inert, number } from "../ui/format.js";
import { html } from "../ui/html.js";
import { Icon } from "../ui/icon.js";
import { announce } from "../ui/notices.js";
import { AlwaysDialog, DenyDialog } from "./approval-dialogs.js";
import { focusComposer } from "./composer.js";
import { RequestDetails } from "./requests.js";

/** `others` counts the approvals that wait behind this one. */
export function ApprovalPanel({ workspace, id, others }) {
  const path = `${workspacePath(workspace)}/approvals/${encodeURIComponent(id)}`;
  const { value: approval } = useResource(path, { live: false });
  const { value: rules = [] } = useResource(`${path}/rules`, { live: false });
  const [review, setReview] = useState(null);
  const [question, setQuestion] = useState(null);
  const panel = useRef();
  const decide = (decision) => post(`${path}/decision`, decision);
  const [approve, isApproving] = useAction(() => decide({ approved: true }));
  useEscapeTo(panel);
  useEffect(() => announce("Approval is needed. Press Escape to go to it."), []);
  if (!approval) return null;

  const { changes, concerns } = approval;
  const hasFiles = approval.kind === "files";
  const actions = {
    y: approve,
    n: () => setQuestion("deny"),
    a: () => rules.length && setQuestion("always"),
    r: () => hasFiles && setReview(review ?? {}),
  };

  // The letters work only inside the panel and the review, so stray typing decides nothing.
  function onKeyDown(event) {
    const isPlain = !(event.ctrlKey || event.metaKey || event.altKey || event.repeat);
    const action = actions[event.key.toLowerCase()];
    if (!action || !isPlain || event.target.matches("input:not([type=checkbox])")) return;
    event.preventDefault();
    action();
  }

  const answers = () => html`
    <${Button} tone="deny" shortcut="N" onClick=${actions.n}>Deny<//>
    ${
      rules.length > 0 &&
      html`
        <${Button} shortcut="A" onClick=${actions.a}>Always allow<//>
      `
    }
    <${Button} tone="primary" shortcut="Y" isBusy=${isApproving} onClick=${approve}>Approve<//>
  `;
  const reasons = concerns.map(({ description }) => inert(description));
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
        <h2>
          ${reasons.map(
            (reason) => html`
              <span>${reason}</span>
            `,
          )}
        </h2>
        ${
          others > 0 &&
          html`
            <span class="badge warning">${number(others)} more waiting</span>
          `
        }
        <span class="hint" aria-hidden="true">
          <kbd>Esc</kbd>
          to answer by key
        </span>
      </div>
      <div class="approval-body" tabindex="0">
        <code class="command" tabindex="0">${inert(approval.command)}</code>
        ${
          hasFiles
            ? html`
                <${ChangeList}
                  changes=${changes}
                  concerns=${concerns}
                  onOpen=${(start) => setReview({ start })}
                />
              `
            : html`
                <${RequestDetails} approval=${approval} />
              `
        }
      </div>
      <div class="actions">
        ${
          hasFiles &&
          html`
            <${Button} tone="review-button" shortcut="R" onClick=${actions.r}>
              Review ${summaryOf(changes)}
            <//>
          `
        }
        <span class="spacer" />
        ${answers()}
      </div>
      ${
        review &&
        html`
          <${Review}
            title="Review"
            changes=${changes}
            concerns=${concerns}
            diffPath="${path}/diff"
            start=${review.start}
            onClose=${() => setReview(null)}
          >
            <p class="reasons">
              <${Icon} name="shield" />
              ${reasons.join(". ")}.
            </p>
            <div class="actions">${answers()}</div>
          <//>
        `
      }
      ${
        question === "deny" &&
        html`
          <${DenyDialog} decide=${decide} onClose=${() => setQuestion(null)} />
        `
      }
      ${
        question === "always" &&
        html`
          <${AlwaysDialog} rules=${rules} decide=${decide} onClose=${() => setQuestion(null)} />
        `
      }
    </section>
  `;
}

/** Escape brings the focus here. Once the panel has gone, the focus goes back to the composer. */
function useEscapeTo(panel) {
  useEffect(() => {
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

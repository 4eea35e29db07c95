// The browser's own notifications, for when an approval waits or a turn ends out of sight.

import { useEffect, useRef } from "preact/hooks";
import { withQuery, workspacePath } from "../client/api.js";
import { useCell } from "../client/cell.js";
import { useResource } from "../client/resource.js";
import { go, route, routes } from "../client/route.js";
import { browserStore, storedCell } from "../client/storage.js";
import { useAction } from "../ui/action.js";
import { IconButton } from "../ui/controls.js";
import { inertLine } from "../ui/format.js";
import { html } from "../ui/html.js";

const WATCHED_TURNS = 100;
const ENDINGS = { completed: "A turn is complete", failed: "A turn failed" };

/** A checkpoint is the end of a wrapped program's turn only if it is named after a prompt. */
const isAskedFor = ({ kind, title }) =>
  kind === "agent" || kind === "exec" || (kind === "checkpoint" && /^\S+: /.test(title));

const wish = () => storedCell(browserStore, "notifications", false);
const useIsOn = () => useCell(wish()) && window.Notification?.permission === "granted";

export function NotificationSwitch() {
  const isOn = useIsOn();
  const [toggle] = useAction(async () => {
    if (!isOn && (await Notification.requestPermission()) !== "granted")
      throw new Error("The browser does not allow notifications. See its settings for this site.");
    wish().set(!isOn);
  });
  if (!window.Notification) return null;
  return html`
    <${IconButton} icon="bell" label="Notifications" aria-pressed=${isOn} onClick=${toggle} />
  `;
}

/** `approvals` are the workspace's pending ones, or undefined until they are known. */
export function useNotifications(workspace, approvals) {
  const isOn = useIsOn();
  const path = withQuery(`${workspacePath(workspace)}/turns`, { limit: WATCHED_TURNS });
  const ended = useResource(isOn && path).value?.filter(
    (turn) => turn.state in ENDINGS && isAskedFor(turn),
  );

  function show({ id, session }, title, body) {
    if (!isOn || (document.hasFocus() && route.value.session === session)) return;
    try {
      // With its tag, a second tab replaces the notification and does not repeat it.
      const shown = new Notification(title, { body: inertLine(body.slice(0, 200)), tag: id });
      shown.onclick = () => {
        window.focus();
        go(routes.session(workspace, session));
      };
    } catch {
      wish().set(false); // A phone's browser may allow them only to an installed app.
    }
  }

  useArrivals(approvals, (approval) => show(approval, "Approval is needed", approval.command));
  useArrivals(ended, (turn) => show(turn, ENDINGS[turn.state], turn.title));
}

/** Tell of each item that was not in the list when that was first there, once. */
function useArrivals(items, onArrival) {
  const seen = useRef();
  useEffect(() => {
    const earlier = seen.current;
    seen.current = items && new Set(items.map(({ id }) => id));
    if (earlier) items?.filter(({ id }) => !earlier.has(id)).forEach(onArrival);
  });
}

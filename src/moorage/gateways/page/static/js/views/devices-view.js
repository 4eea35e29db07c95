import { useEffect, useState } from "preact/hooks";
import { get, post, send } from "../client/api.js";
import { useResource } from "../client/resource.js";
import { useAction } from "../ui/action.js";
import { Badge, Button, Empty, Unready } from "../ui/controls.js";
import { FormDialog } from "../ui/dialog.js";
import { inertLine, when } from "../ui/format.js";
import { html } from "../ui/html.js";
import { Icon } from "../ui/icon.js";
import { Frame } from "./frame.js";
import { Pairing } from "./pairing.js";

const STATES = {
  pendingApproval: ["Asks to pair", "warning"],
  trusted: ["Trusted", "good"],
  rejected: ["Rejected", ""],
  revoked: ["Revoked", "danger"],
  expired: ["Expired", ""],
};
const GRANTS = {
  approve: "Approve and deny",
  undo: "Undo and redo",
  loosen: "Choose a looser mode",
};

export function DevicesView({ workspace }) {
  const { value: devices, error } = useResource("/v1/devices");
  const [pairing, setPairing] = useState(null);
  const [pair, isPairing] = useAction(async () => setPairing(await post("/v1/devices/pairings")));
  const isUsed = pairing && devices?.some(({ invitation }) => invitation === pairing.invitation);
  const isOffered = pairing && !isUsed;
  // A code stays used even if its Device is forgotten.
  useEffect(() => void (isUsed && setPairing(null)), [isUsed]);
  const tools = html`
    <${Button} tone="primary" icon="plus" isBusy=${isPairing} onClick=${pair}>Pair a device<//>
  `;
  return html`
    <${Frame} title="Devices" tools=${tools}>
      <div class="view">
        <${Reach} selected=${workspace.id} />
        ${
          isOffered &&
          html`
            <${Pairing} key=${pairing.invitation} pairing=${pairing} />
          `
        }
        ${
          !devices &&
          html`
            <${Unready} error=${error} />
          `
        }
        ${
          devices?.length === 0 &&
          !isOffered &&
          html`
            <${Empty} icon="device" title="No device is paired">
              <p>Pair a phone or another RipDock app to talk to the agent from there.</p>
            <//>
          `
        }
        ${devices?.map(
          (device) => html`
            <${Device} key=${device.id} device=${device} />
          `,
        )}
      </div>
    <//>
  `;
}

/** Devices work in the workspace that the server began in, whichever one the page shows. */
function Reach({ selected }) {
  const served = useResource("/v1/devices/workspace").value;
  if (!served) return null;
  const isOther = served.id !== selected;
  return html`
    <p class=${isOther ? "callout warning reach" : "muted reach"}>
      ${"A Device works in "}<code>${inertLine(served.folder ?? served.name)}</code>
      ${isOther
        ? ", which this server was started in, and not in the workspace that you have selected."
        : "."}
    </p>
  `;
}

function Device({ device }) {
  const path = `/v1/devices/${encodeURIComponent(device.id)}`;
  const [isRevoking, setRevoking] = useState(false);
  const [decide] = useAction((verb) => post(`${path}/${verb}`));
  const [forget] = useAction(() => send("DELETE", path));
  const [word, tone] = STATES[device.state] ?? [device.state];
  const name = inertLine(device.name);
  const actions = {
    pendingApproval: html`
      <${Button} tone="deny" onClick=${() => decide("reject")}>Reject<//>
      <${Button} tone="primary" onClick=${() => decide("approve")}>Approve<//>
    `,
    trusted: html`
      <${Button} tone="deny" onClick=${() => setRevoking(true)}>Revoke<//>
    `,
  };
  return html`
    <article class="card device" aria-label=${name}>
      <span class="emblem"><${Icon} name="device" /></span>
      <div class="device-facts">
        <h2>
          ${name}
          <${Badge} tone=${tone}>${word}<//>
        </h2>
        <p class="muted key">
          <span>Key</span>
          <code>${inertLine(device.fingerprint)}</code>
        </p>
        ${
          device.state === "pendingApproval"
            ? html`
                <p>Approve it only if the device shows the same key.</p>
              `
            : html`
                <p class="muted">
                  ${device.seen_at ? `Last seen ${when(device.seen_at)}` : "Never seen"}
                </p>
              `
        }
        ${
          device.state === "trusted" &&
          html`
            <${Grants} id=${device.id} path=${path} held=${device.grants} />
          `
        }
      </div>
      <div class="actions">
        ${
          actions[device.state] ??
          html`
            <${Button} title="It may then ask to pair again" onClick=${forget}>Forget<//>
          `
        }
      </div>
      ${
        isRevoking &&
        html`
          <${FormDialog}
            title="Revoke this device?"
            action="Revoke"
            tone="danger"
            onSubmit=${() => post(`${path}/revoke`)}
            onClose=${() => setRevoking(false)}
          >
            <p>
              “${name}” is disconnected at once, and cannot ask to pair again until you forget it.
            </p>
          <//>
        `
      }
    </article>
  `;
}

function Grants({ id, path, held }) {
  // Each change waits for the last, and starts from what the server has by then.
  const [set] = useAction(
    async (grant, isWanted) => {
      const { grants } = (await get("/v1/devices")).find((device) => device.id === id);
      const others = grants.filter((each) => each !== grant);
      await send("PATCH", path, { grants: isWanted ? [...others, grant] : others });
    },
    { queues: true },
  );
  function onClick(event) {
    event.preventDefault(); // The box shows what the server holds, not what was asked for.
    set(event.currentTarget.value, !held.includes(event.currentTarget.value));
  }
  return html`
    <div class="grants" role="group" aria-label="It may">
      ${Object.entries(GRANTS).map(
        ([grant, words]) => html`
          <label>
            <input
              type="checkbox"
              value=${grant}
              checked=${held.includes(grant)}
              onClick=${onClick}
            />
            ${words}
          </label>
        `,
      )}
    </div>
  `;
}

import { useEffect, useState } from "preact/hooks";
import { CopyButton, Prose } from "../ui/controls.js";
import { when } from "../ui/format.js";
import { html } from "../ui/html.js";

const UNREACHABLE =
  "Only this machine can reach that address. For a phone, serve with `--ripdock-host`.";
const QUIET_ZONE = 4;
const LOOPBACK = /^\w+:\/\/(localhost|127\.[\d.]+|\[::1\])(:|\/|$)/;

/** A pairing code, as a QR code for a phone and as a command for another computer. */
export function Pairing({ pairing: { qr, code, url, fingerprint, expires_at } }) {
  const [isExpired, setExpired] = useState(false);
  useEffect(() => {
    const timer = setTimeout(() => setExpired(true), Date.parse(expires_at) - Date.now());
    return () => clearTimeout(timer);
  }, []);
  if (isExpired)
    return html`
      <p class="callout warning" role="status">
        The code has expired. Choose “Pair a device” for a new one.
      </p>
    `;

  const command = `moorage ripdock pair ${url} --code ${code}${fingerprint ? ` --fingerprint ${fingerprint}` : ""}`;
  return html`
    <section class="card pairing" aria-label="Pairing code">
      <${QrCode} rows=${qr} />
      <div>
        <h2>Scan this with a RipDock app</h2>
        <p class="pairing-code">${code}</p>
        <p class="muted">
          The code is for one device, until ${when(expires_at)}. The device then appears here for
          you to approve.
        </p>
        <div class="code-block">
          <pre>${command}</pre>
          <${CopyButton} text=${command} label="Copy the command" />
        </div>
        ${
          LOOPBACK.test(url) &&
          html`
            <p class="callout warning">
              <${Prose} text=${UNREACHABLE} />
            </p>
          `
        }
      </div>
    </section>
  `;
}

function QrCode({ rows }) {
  const size = rows.length + 2 * QUIET_ZONE;
  const runs = rows.flatMap((row, y) =>
    [...row.matchAll(/1+/g)].map(({ index, 0: run }) => `M${index} ${y}h${run.length}v1H${index}z`),
  );
  return html`
    <svg
      class="qr"
      viewBox="${-QUIET_ZONE} ${-QUIET_ZONE} ${size} ${size}"
      role="img"
      aria-label="QR code"
    >
      <path d=${runs.join("")} />
    </svg>
  `;
}

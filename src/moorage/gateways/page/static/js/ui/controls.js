import { useRef, useState } from "preact/hooks";
import { inert } from "./format.js";
import { classes, html } from "./html.js";
import { Icon, Spinner } from "./icon.js";

/** `shortcut` is only shown: whoever owns the button listens for it. */
export const Button = ({ icon, tone, shortcut, isBusy, children, ...rest }) => html`
  <button type="button" class=${classes("button", tone)} aria-keyshortcuts=${shortcut} ...${rest}>
    ${
      isBusy
        ? html`
            <${Spinner} />
          `
        : icon &&
          html`
            <${Icon} name=${icon} />
          `
    }
    <span>${children}</span>
    ${
      shortcut &&
      html`
        <kbd aria-hidden="true">${shortcut}</kbd>
      `
    }
  </button>
`;

export const IconButton = ({ icon, label, tone, ...rest }) => html`
  <button
    type="button"
    class=${classes("button square", tone ?? "quiet")}
    aria-label=${label}
    title=${label}
    ...${rest}
  >
    <${Icon} name=${icon} />
  </button>
`;

export function CopyButton({ text, label }) {
  const [isCopied, setCopied] = useState(false);
  async function copy() {
    await navigator.clipboard.writeText(text);
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  }
  if (!navigator.clipboard) return null; // Browsers offer it on loopback and over TLS only.
  return html`
    <${IconButton} icon=${isCopied ? "check" : "copy"} label=${label} onClick=${copy} />
  `;
}

export function chooseFiles(onFiles, accept = "") {
  const input = Object.assign(document.createElement("input"), { type: "file", multiple: true });
  input.accept = accept;
  input.addEventListener("change", () => onFiles([...input.files]));
  input.click();
}

/** The button under a list that has more. When that goes, the focus stays near the list's end. */
export function More({ onMore, children }) {
  const place = useRef();
  function onClick() {
    place.current.focus({ preventScroll: true });
    onMore();
  }
  return html`
    <div ref=${place} class="more-items" tabindex="-1">
      ${onMore && html`<${Button} tone="quiet" onClick=${onClick}>${children}<//>`}
    </div>
  `;
}

export const Badge = ({ tone, children }) => html`
  <span class=${classes("badge", tone)}>${children}</span>
`;

/** One of Moorage's own messages, which put commands in backticks. */
export const Prose = ({ text }) =>
  inert(text)
    .split(/`([^`]+)`/)
    .map((part, index) =>
      index % 2
        ? html`
            <code>${part}</code>
          `
        : part,
    );

export const Empty = ({ icon, title, children }) => html`
  <div class="empty">
    <span class="emblem"><${Icon} name=${icon} /></span>
    <h2>${title}</h2>
    ${children}
  </div>
`;

/** What to show in place of a resource that is not there yet, or will not be. */
export const Unready = ({ error, children }) =>
  error
    ? html`
        <${Empty} icon="alert" title="This could not be loaded">
          <p role="alert"><${Prose} text=${error.message} /></p>
          ${children}
        <//>
      `
    : html`
        <p class="loading" role="status">
          <${Spinner} />
          Loading…
        </p>
      `;

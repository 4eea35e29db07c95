import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { useAction } from "./action.js";
import { Button, IconButton, Prose } from "./controls.js";
import { html } from "./html.js";
import { dialogs, Notices } from "./notices.js";

/** A modal dialog, open for as long as it is rendered. Focus then goes back to where it was. */
export function Dialog({ title, kind = "", heading, isHeld, onClose, children, ...rest }) {
  const dialog = useRef();
  const titleId = useId();
  useLayoutEffect(() => {
    const opener = document.activeElement;
    dialog.current.showModal();
    dialogs.set([...dialogs.value, titleId]);
    return () => {
      dialogs.set(dialogs.value.filter((each) => each !== titleId));
      setTimeout(() => document.activeElement === document.body && opener?.focus());
    };
  }, []);
  return html`
    <dialog
      ref=${dialog}
      class=${kind}
      aria-labelledby=${titleId}
      onCancel=${(event) => isHeld && event.preventDefault()}
      onClose=${onClose}
      ...${rest}
    >
      <div class="dialog-head">
        <h2 id=${titleId}>${title}</h2>
        ${heading}
        <${IconButton} icon="close" label="Close" disabled=${isHeld} onClick=${onClose} />
      </div>
      ${children}
      <${Notices} dialog=${titleId} />
    </dialog>
  `;
}

/**
 * `onSubmit` is given the fields by name, and a signal that aborts if the dialog is closed. If it
 * fails, the dialog stays open and says why. Only one that `canAbort` can be closed while it works.
 */
export function FormDialog({
  title,
  action,
  tone = "primary",
  kind,
  extra,
  canAbort = false,
  onSubmit,
  onClose,
  children,
}) {
  const [failure, setFailure] = useState();
  const [aborter] = useState(() => new AbortController());
  useLayoutEffect(() => () => aborter.abort(), []);
  async function work(form) {
    setFailure();
    await onSubmit(Object.fromEntries(new FormData(form)), aborter.signal);
    onClose();
  }
  const [submit, isBusy] = useAction(work, { onFailure: setFailure });
  const isHeld = isBusy && !canAbort;
  function submitted(event) {
    event.preventDefault();
    submit(event.currentTarget);
  }
  return html`
    <${Dialog}
      title=${title}
      kind=${kind}
      onClose=${onClose}
      isHeld=${isHeld}
      onKeyDown=${(event) => event.stopPropagation()}
    >
      <form class="dialog-body" onSubmit=${submitted} onInput=${() => setFailure()}>
        ${children}
        ${
          failure &&
          html`
            <p class="callout danger" role="alert"><${Prose} text=${failure.message} /></p>
          `
        }
        <div class="actions">
          ${extra}
          <${Button} disabled=${isHeld} onClick=${onClose}>Cancel<//>
          <${Button} type="submit" tone=${tone} isBusy=${isBusy} autofocus>${action}<//>
        </div>
      </form>
    <//>
  `;
}

export function Field({ label, hint, ...rest }) {
  const id = useId();
  return html`
    <div class="field">
      <label for=${id}>${label}</label>
      <input
        id=${id}
        autocomplete="off"
        spellcheck=${false}
        aria-describedby=${hint && `${id}-hint`}
        ...${rest}
      />
      ${
        hint &&
        html`
          <small id="${id}-hint"><${Prose} text=${hint} /></small>
        `
      }
    </div>
  `;
}

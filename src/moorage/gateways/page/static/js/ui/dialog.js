import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { useAction } from "./action.js";
import { Button, IconButton, Prose } from "./controls.js";
import { html } from "./html.js";

/** A modal dialog, open for as long as it is rendered. Focus then goes back to where it was. */
export function Dialog({ title, kind = "", heading, onClose, children, ...rest }) {
  const dialog = useRef();
  const titleId = useId();
  useLayoutEffect(() => {
    const opener = document.activeElement;
    dialog.current.showModal();
    return () => setTimeout(() => document.activeElement === document.body && opener?.focus());
  }, []);
  return html`
    <dialog ref=${dialog} class=${kind} aria-labelledby=${titleId} onClose=${onClose} ...${rest}>
      <div class="dialog-head">
        <h2 id=${titleId}>${title}</h2>
        ${heading}
        <${IconButton} icon="close" label="Close" onClick=${onClose} />
      </div>
      ${children}
    </dialog>
  `;
}

/** `onSubmit` is given the fields by name. If it fails, the dialog stays open and says why. */
export function FormDialog({
  title,
  action,
  tone = "primary",
  extra,
  onSubmit,
  onClose,
  children,
}) {
  const [failure, setFailure] = useState();
  const [submit, isBusy] = useAction(async (form) => {
    await onSubmit(Object.fromEntries(new FormData(form)));
    onClose();
  }, setFailure);
  function submitted(event) {
    event.preventDefault();
    submit(event.currentTarget);
  }
  return html`
    <${Dialog} title=${title} onClose=${onClose} onKeyDown=${(event) => event.stopPropagation()}>
      <form class="dialog-body" onSubmit=${submitted}>
        ${children}
        ${
          failure &&
          html`
            <p class="callout danger" role="alert"><${Prose} text=${failure.message} /></p>
          `
        }
        <div class="actions">
          ${extra}
          <${Button} onClick=${onClose}>Cancel<//>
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

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useCell } from "../client/cell.js";
import { useRights } from "../client/rights.js";
import { useAction } from "../ui/action.js";
import { Button, chooseFiles, IconButton } from "../ui/controls.js";
import { inertLine } from "../ui/format.js";
import { classes, html } from "../ui/html.js";
import { Icon, Spinner } from "../ui/icon.js";
import { asAttachment, Attachments, MOST_IMAGES } from "./attachments.js";
import { sending } from "./outbox.js";

const hasKeyboard = () => matchMedia("(hover: hover)").matches;

export function focusComposer() {
  const input = hasKeyboard() && document.querySelector(".composer textarea");
  if (!input) return;
  input.focus();
  input.setSelectionRange(input.value.length, input.value.length);
}

/** `onSubmit` is given a message of the `outbox`, and resolves once the server has accepted it. */
export function Composer(props) {
  if (useRights().run) return html`<${Editor} ...${props} />`;
  return html`<p class="muted no-composer">This token may not send messages or run commands.</p>`;
}

function Editor({ outbox, isSteering, onSubmit, onCancel, children }) {
  const draft = useCell(outbox.draft).text;
  const [images, setImages] = useState([]);
  const isShell = draft.startsWith("!");
  const text = isShell ? draft.slice(1) : draft;
  const input = useRef();
  const write = (next) => outbox.draft.set({ text: next });

  const [transmit] = useAction(
    async (message) => {
      try {
        await onSubmit(message);
        outbox.remove(message);
      } catch (error) {
        const returned = outbox.giveBack(message);
        if (returned?.length) setImages(returned);
        throw error;
      } finally {
        sending.set(sending.value.filter((key) => key !== message.key));
      }
    },
    { queues: true },
  );

  function send(message) {
    sending.set([...sending.value, message.key]);
    transmit(message);
  }

  function submit() {
    if (!outbox.draft.value.text.replace(/^!/, "").trim()) return;
    send(outbox.take(isShell ? [] : images));
    input.current.value = ""; // A key that comes before the next render starts afresh.
    if (!isShell) setImages([]);
  }

  const [attach] = useAction(
    async (files) => {
      if (images.length + files.length > MOST_IMAGES)
        throw new Error(`A message can have at most ${MOST_IMAGES} images.`);
      const added = await Promise.all(files.map(asAttachment));
      setImages((held) => [...held, ...added]);
    },
    { queues: true },
  );

  function receive(event) {
    const { files, types } = event.clipboardData ?? event.dataTransfer;
    // Office programs put a picture of the copied text on the clipboard too.
    if (!files.length || (event.clipboardData && types.includes("text/rtf"))) return;
    event.preventDefault();
    attach([...files]);
  }

  function onKeyDown(event) {
    if (event.key === "Backspace" && draft === "!") write("");
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing && hasKeyboard()) {
      event.preventDefault();
      submit();
    }
  }

  function toggleShell() {
    write(isShell ? text : `!${text}`);
    input.current.focus();
  }

  useLayoutEffect(focusComposer, []);
  useLayoutEffect(() => {
    input.current.style.height = "auto";
    input.current.style.height = `${input.current.scrollHeight}px`;
  }, [text]);

  const prompt = isSteering
    ? "Add to the turn in progress…"
    : "Describe a task, or type ! for a command";
  return html`
    <div
      class=${classes("composer", isShell && "shell")}
      onDragOver=${(event) => event.dataTransfer.types.includes("Files") && event.preventDefault()}
      onDrop=${receive}
    >
      <${Unsent} outbox=${outbox} onRetry=${send} />
      <${Attachments} images=${images} onChange=${setImages} />
      <textarea
        ref=${input}
        rows="1"
        aria-label=${isShell ? "Command" : "Message"}
        placeholder=${isShell ? "A shell command, run as a transaction" : prompt}
        spellcheck=${!isShell}
        autocapitalize=${isShell ? "off" : "sentences"}
        value=${text}
        onInput=${(event) => write((isShell ? "!" : "") + event.currentTarget.value)}
        onKeyDown=${onKeyDown}
        onPaste=${receive}
      />
      <div class="composer-tools">
        <${IconButton}
          icon="terminal"
          label="Run a command yourself"
          aria-pressed=${isShell}
          onClick=${toggleShell}
        />
        <${IconButton}
          icon="image"
          label="Attach an image"
          disabled=${isShell}
          onClick=${() => chooseFiles(attach, "image/*")}
        />
        ${children}
        <span class="spacer" />
        ${onCancel && html`<${Button} tone="cancel" onClick=${onCancel}>Cancel<//>`}
        <${IconButton}
          icon="send"
          tone="primary"
          label=${isShell ? "Run" : "Send"}
          disabled=${!text.trim()}
          onClick=${submit}
        />
      </div>
    </div>
  `;
}

function Unsent({ outbox, onRetry }) {
  const onTheirWay = useCell(sending);
  return useCell(outbox.messages).map((message) => {
    const isSending = onTheirWay.includes(message.key);
    return html`
      <div key=${message.key} class=${classes("unsent", isSending && "sending")}>
        ${isSending ? html`<${Spinner} />` : html`<${Icon} name="alert" />`}
        <span class="name">
          ${isSending ? "Sending: " : "May not have been sent: "}${inertLine(message.text)}
        </span>
        ${!isSending &&
        html`
          <${Button} tone="small" onClick=${() => onRetry(message)}>Send again<//>
          <${Button} tone="quiet small" onClick=${() => outbox.remove(message)}>Discard<//>
        `}
      </div>
    `;
  });
}

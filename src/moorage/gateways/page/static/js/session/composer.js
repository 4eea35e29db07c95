import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { post } from "../client/api.js";
import { tabStore } from "../client/storage.js";
import { useAction } from "../ui/action.js";
import { Button, IconButton } from "../ui/controls.js";
import { classes, html } from "../ui/html.js";

const hasKeyboard = () => matchMedia("(hover: hover)").matches;

/** If a reply is lost and the user sends again, the same `key` keeps it to one turn. */
export const startTurn = (sessionPath, kind, input, key) =>
  post(`${sessionPath}/turns`, { kind, input }, { "Idempotency-Key": key });

export function focusComposer() {
  if (hasKeyboard()) document.querySelector(".composer textarea")?.focus();
}

/** A draft that starts with "!" is a shell command. It is kept until it has been accepted. */
export function Composer({ draftName, isSteering, onSubmit, onCancel, children }) {
  const stored = `draft-${draftName}`;
  const [draft, setDraft] = useState(() => tabStore.get(stored) ?? "");
  const key = useMemo(() => crypto.getRandomValues(new Uint32Array(4)).join("-"), [draft]);
  const isShell = draft.startsWith("!");
  const text = isShell ? draft.slice(1) : draft;
  const input = useRef();

  function write(next) {
    setDraft(next);
    tabStore.set(stored, next);
  }

  const [submit] = useAction(async () => {
    if (!text.trim()) return;
    await onSubmit(isShell ? "exec" : "agent", text, key);
    if (tabStore.get(stored) === draft) write(""); // Unless the user has typed on.
  });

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
    <div class=${classes("composer", isShell && "shell")}>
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
      />
      <div class="composer-tools">
        <${IconButton}
          icon="terminal"
          label="Run a command yourself"
          aria-pressed=${isShell}
          onClick=${toggleShell}
        />
        ${children}
        <span class="spacer" />
        ${
          onCancel &&
          html`
            <${Button} onClick=${onCancel}>Cancel<//>
          `
        }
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

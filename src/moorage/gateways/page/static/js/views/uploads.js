// Uploading files: one queue for the whole page, which goes on when the view changes.

import { change, get, post, sessionPath, withQuery, workspacePath } from "../client/api.js";
import { Cell, useCell } from "../client/cell.js";
import { Button } from "../ui/controls.js";
import { FormDialog } from "../ui/dialog.js";
import { counted, inertLine, listed, number } from "../ui/format.js";
import { html } from "../ui/html.js";
import { notify } from "../ui/notices.js";

const SESSION_TITLE = "Uploads";
const MOST_FILES = 2000;
const SEARCHED_SESSIONS = 50;

const progress = new Cell(null);
const question = new Cell(null);
let batch = null;

/** `files` are `{ name, file }`. A name is relative to the folder `place`, and may have slashes. */
export function upload(workspace, place, files) {
  const items = files.map((each) => ({ ...each, workspace, place, replace: false }));
  if (batch) {
    batch.queue.push(...items);
    return progress.set(progress.value && { ...progress.value });
  }
  if (!items.length) return notify("There is no file in that to upload.");
  batch = new Batch(items);
  batch.run().finally(() => (batch = null));
}

/** The files of a drop, with all that is in its folders. Call it before the event is over. */
export async function droppedFiles({ items }) {
  const dropped = [...items].filter(({ kind }) => kind === "file");
  const found = [];

  async function walk(entry) {
    if (found.length >= MOST_FILES)
      throw new Error(`That is over ${number(MOST_FILES)} files. Copy them in another way.`);
    if (entry.isFile) {
      const file = await new Promise((...callbacks) => entry.file(...callbacks)).catch(() => null);
      return found.push({ name: entry.fullPath.slice(1), file });
    }
    const reader = entry.createReader();
    const read = () => new Promise((...callbacks) => reader.readEntries(...callbacks));
    for (let entries; (entries = await read()).length; ) for (const each of entries) await walk(each);
  }

  for (const [entry, file] of dropped.map((item) => [item.webkitGetAsEntry(), item.getAsFile()])) {
    if (entry) await walk(entry);
    else found.push({ name: file.name, file });
  }
  return found;
}

/** The uploads from when the queue starts until it is empty. One message tells of them all. */
class Batch {
  #aborter = new AbortController();
  #sessions = new Map();
  #turns = [];
  #outcomes = { same: [], kept: [], failed: [] };

  constructor(queue) {
    this.queue = queue;
  }

  async run() {
    const { signal } = this.#aborter;
    while (this.queue.length && !signal.aborted) {
      const taken = [];
      while (this.queue.length && !signal.aborted) await this.#put(this.queue.shift(), taken);
      progress.set(null);
      if (!taken.length) continue;
      const agrees = () => new Promise((answer) => question.set({ taken, answer }));
      if (!signal.aborted && (await agrees()))
        this.queue.push(...taken.map((item) => ({ ...item, replace: true })));
      else this.#outcomes.kept.push(...taken.map(({ name }) => name));
      question.set(null);
    }
    this.#report();
  }

  async #put(item, taken) {
    const { workspace, place, name, file, replace } = item;
    const cancel = () => this.#aborter.abort();
    const onProgress = (sent) => progress.set({ name, sent, size: file?.size, cancel });
    onProgress(0);
    try {
      await checkReadable(file);
      const path = `${sessionPath(workspace, await this.#session(workspace))}/file`;
      const url = withQuery(path, { ...inside(place, name), replace });
      const reply = await change("PUT", url, file, { signal: this.#aborter.signal, onProgress });
      const turn = reply.headers.get("Moorage-Turn");
      if (turn) this.#turns.push({ workspace, turn });
      else this.#outcomes.same.push(name);
    } catch (error) {
      if (error.code === "conflict" && !replace) taken.push(item);
      else if (this.#aborter.signal.aborted) this.queue.unshift(item);
      else this.#outcomes.failed.push({ name, error });
    }
  }

  /** An upload is a turn, which is what lets it be undone, so it needs a session. */
  async #session(workspace) {
    if (!this.#sessions.has(workspace)) {
      const path = `${workspacePath(workspace)}/sessions`;
      const known = await get(withQuery(path, { limit: SEARCHED_SESSIONS }));
      const isFit = ({ title, archived, branch }) => title === SESSION_TITLE && !archived && !branch;
      const { id } = known.find(isFit) ?? (await post(path, { title: SESSION_TITLE }));
      this.#sessions.set(workspace, id);
    }
    return this.#sessions.get(workspace);
  }

  #report() {
    const { same, kept, failed } = this.#outcomes;
    const turns = this.#turns;
    const uploaded = counted(turns.length, "file");
    const reasons = Map.groupBy(failed, ({ error }) => error.message);
    const names = (items) => listed(items.map(({ name }) => name));
    const lines = [
      turns.length ? `Uploaded ${uploaded}.` : !this.queue.length && "Nothing changed.",
      same.length && `The folder already has the same content in ${listed(same)}.`,
      kept.length && `Not replaced: ${listed(kept)}.`,
      this.queue.length && `Cancelled: ${names(this.queue)}.`,
      ...[...reasons].map(([reason, items]) => `Could not upload ${names(items)}: ${reason}`),
    ];
    async function undo() {
      for (; turns.length; turns.pop()) {
        const { workspace, turn } = turns.at(-1);
        await post(`${workspacePath(workspace)}/undo`, { turn });
      }
      notify(`Took back the upload of ${uploaded}.`);
    }
    notify(lines.filter(Boolean).join(" "), {
      tone: failed.length ? "warning" : "",
      offer: turns.length > 0 && { label: "Undo", run: undo },
    });
  }
}

/** Otherwise, the browser would report it as a failure of the network. */
async function checkReadable(file) {
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    throw new Error("The browser cannot read it.");
  }
}

function inside({ path, path_base64 }, name) {
  if (!path_base64) return { path: path ? `${path}/${name}` : name };
  const bytes = String.fromCharCode(...new TextEncoder().encode(name));
  return { path_base64: btoa(`${atob(path_base64)}/${bytes}`) };
}

/** How far the queue has come, and the question if a name is taken. */
export function Uploads() {
  const [now, asked] = [useCell(progress), useCell(question)];
  if (asked) {
    return html`
      <${FormDialog}
        title="Replace ${counted(asked.taken.length, "file")}?"
        action="Replace"
        onSubmit=${() => asked.answer(true)}
        onClose=${() => asked.answer(false)}
      >
        <p>This folder already has ${listed(asked.taken.map(({ name }) => name))}.</p>
      <//>
    `;
  }
  const waiting = batch?.queue.length;
  return (
    now &&
    html`
      <section class="uploading" aria-label="Uploading">
        <span class="name">${inertLine(now.name)}</span>
        ${waiting > 0 && html`<small>${number(waiting)} more waiting</small>`}
        <progress aria-label="Sent" value=${now.sent} max=${now.size || 1} />
        <${Button} tone="small" onClick=${now.cancel}>Cancel<//>
      </section>
    `
  );
}

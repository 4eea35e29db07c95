// What the user has written in a session, from the first key until the server has accepted it.

import { newKey, post } from "../client/api.js";
import { Cell } from "../client/cell.js";
import { storedCell, tabStore } from "../client/storage.js";
import { base64Of } from "./attachments.js";

/** By a message's key: its images, and whether it is on its way. A reload loses both. */
const imagesByKey = new Map();
export const sending = new Cell([]);

/**
 * `draft` is the `{ text }` in the box, and `messages` are those that have left it, as
 * `{ text, key }`. One that fails keeps its key, so that sending it again cannot run it twice.
 */
export class Outbox {
  constructor(workspace, session = "new") {
    this.draft = storedCell(tabStore, `draft ${workspace} ${session}`, { text: "" });
    this.messages = storedCell(tabStore, `outbox ${workspace} ${session}`, []);
  }

  /** Move the draft out of the box at once, so that what is typed next is a new one. */
  take(images) {
    const { text, key = newKey() } = this.draft.value;
    const message = { text, key };
    imagesByKey.set(key, images);
    this.draft.set({ text: "" });
    this.messages.set([...this.messages.value, message]);
    return message;
  }

  remove({ key }) {
    imagesByKey.delete(key);
    this.messages.set(this.messages.value.filter((each) => each.key !== key));
  }

  /** Put a message back, if the box is empty, and return its images. */
  giveBack(message) {
    if (this.draft.value.text) return;
    const images = imagesByKey.get(message.key) ?? [];
    this.remove(message);
    this.draft.set(message);
    return images;
  }
}

/** A text that starts with "!" is a shell command. */
export async function deliver(sessionPath, { text, key }) {
  if (text.startsWith("!"))
    return post(`${sessionPath}/turns`, { kind: "exec", input: text.slice(1) }, { key });
  const images = await Promise.all((imagesByKey.get(key) ?? []).map(base64Of));
  return post(`${sessionPath}/messages`, { text, images }, { key });
}

// One session's log: its newest events at first, then the live ones, and older ones on request.

import { get, refresh, withQuery } from "../client/api.js";
import { Cell } from "../client/cell.js";
import { readStream } from "../client/stream.js";
import { isBoundary, Transcript } from "./transcript.js";

const FIRST_PAGE = 200;
const LARGEST_PAGE = 3200;
const ENOUGH_ITEMS = 8;
const RETRY_MS = 1000;
const SHOWN_ELSEWHERE = /^(session|turn|approval|effects|usage|command)\./;

export class Feed {
  /** `items` is undefined until the first events are there. */
  state = new Cell({});
  #path;
  #onLive;
  #events = [];
  #transcript;
  #isClosed = false;
  #aborter;
  #reading = Promise.resolve();

  /** `onLive` is given each event that happens while the session is open. */
  constructor(sessionPath, onLive) {
    this.#path = sessionPath;
    this.#onLive = onLive;
  }

  /** Follow the session until `close`, going on from the last `seq` whenever the link drops. */
  async follow() {
    // A browser allows a server six connections, so a tab that is out of sight gives up its own.
    const reconnect = () => this.#aborter.abort();
    document.addEventListener("visibilitychange", reconnect);
    while (!this.#isClosed) {
      const { signal } = (this.#aborter = new AbortController());
      try {
        if (!this.#transcript) await this.#open();
        if (!document.hidden) {
          await readStream(this.#path, this.#events.at(-1).seq, signal, (batch) =>
            this.#add(batch),
          );
        }
      } catch (error) {
        // The server has fewer events than we do, as after a restore from a backup.
        if (error.code === "wrong_state") this.#transcript = undefined;
        if (!this.#transcript && !signal.aborted) this.state.set({ error });
      }
      await pause(RETRY_MS, signal);
    }
    document.removeEventListener("visibilitychange", reconnect);
  }

  close() {
    this.#isClosed = true;
    this.#aborter.abort();
  }

  /** Read some more of the past; with `seq`, at least back to that event. */
  readEarlier(seq) {
    const read = () => this.#readBack(seq);
    return (this.#reading = this.#reading.then(read, read));
  }

  async #open() {
    const { last_seq } = await get(this.#path);
    this.#events = await this.#pageUpTo(last_seq, FIRST_PAGE);
    await this.#readUntil(() => this.#fold().items.length >= ENOUGH_ITEMS);
  }

  async #readBack(seq) {
    const wanted = this.#transcript.items.length + ENOUGH_ITEMS;
    await this.#readUntil(() =>
      seq ? this.#events[0].seq <= seq : this.#fold().items.length >= wanted,
    );
  }

  async #readUntil(isEnough) {
    for (let size = FIRST_PAGE; this.#events[0].seq > 1 && !isEnough(); size *= 2) {
      const earlier = await this.#pageUpTo(this.#events[0].seq - 1, Math.min(size, LARGEST_PAGE));
      this.#events = earlier.concat(this.#events);
    }
    this.#transcript = this.#fold();
    this.#publish();
  }

  /** A small remainder comes along, as it might hold nothing to show by itself. */
  #pageUpTo(seq, size) {
    const after = seq > size * 1.25 ? seq - size : 0;
    return get(withQuery(`${this.#path}/events`, { after, limit: seq - after }));
  }

  #fold() {
    const start = this.#events.findIndex(isBoundary);
    return new Transcript(start < 0 ? [] : this.#events.slice(start));
  }

  #add(batch) {
    for (const event of batch) {
      this.#events.push(event);
      this.#transcript.add(event);
      this.#onLive(event);
    }
    this.#publish();
    if (batch.some(({ type }) => SHOWN_ELSEWHERE.test(type))) refresh();
  }

  #publish() {
    this.state.set({ items: [...this.#transcript.items], hasEarlier: this.#events[0].seq > 1 });
  }
}

function pause(milliseconds, signal) {
  return new Promise((resolve) => {
    setTimeout(resolve, signal.aborted ? 0 : milliseconds);
    signal.addEventListener("abort", resolve);
  });
}

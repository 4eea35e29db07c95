// The least that an editor does with a session: revisions, Apply and reconnection. Sections 11 to 14.

import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import * as m from "./messages.ts";
import { Rejection, Session } from "./session.ts";

const SOURCE = "document";
const RETRY_MS = 100;
const LONGEST_RETRY_MS = 5000;

const snapshotOf = (text: string): m.Snapshot => ({
  revision: randomUUID(),
  sources: [{ sourceId: SOURCE, text, sourceSyntax: "plainText" }],
});

function fits(text: string, range: m.ApplyRequest["edits"][number]["range"]): boolean {
  const isBoundary = (at: number) => at <= text.length && (text.codePointAt(at - 1) ?? 0) <= 0xffff;
  return isBoundary(range.location) && isBoundary(m.end(range));
}

/** Gives `undefined` unless every edit finds what it expects. */
function edited(text: string, edits: m.ApplyRequest["edits"]): string | undefined {
  let result = text;
  for (const { range, expectedText, replacement } of edits) {
    const [start, stop] = [range.location, m.end(range)];
    if (!fits(text, range) || text.slice(start, stop) !== expectedText) return undefined;
    result = result.slice(0, start) + replacement + result.slice(stop);
  }
  return result;
}

/**
 * Emits `presented` when its suggestions change, `applied`, `explained` with the text so far,
 * `ended` with an action's ID and how it ended, and `lost` with each failure.
 */
export class Editor extends EventEmitter {
  shown?: m.Presentation;
  refusal?: m.Outcome; // Set this to fail the next Apply, as a read-only document would.
  miswritten?: string; // Set this to have the next Apply leave another text, as a formatter would.
  #snapshot: m.Snapshot;
  #caret?: number;
  #check?: { commandId?: string }; // Asked for, and not yet finished.
  #session?: Session;
  readonly #actions = new Set<string>(); // Asked for, and not yet ended.
  readonly #transactions = new Set<string>();
  readonly #receipts = new Map<string, m.Command>(); // By action, until that ends.

  constructor(text: string) {
    super();
    this.#snapshot = snapshotOf(text);
  }

  get text(): string {
    return this.#snapshot.sources[0].text;
  }

  /** Stays connected, until the server turns it away for good. */
  async run(descriptor: string, client: m.Greeting["client"]): Promise<never> {
    const hostCapabilities = { interceptableSuggestionActionKeys: [] };
    const greeting = { client, hostCapabilities, capabilities: [], runId: randomUUID() };
    for (let delay = RETRY_MS; ; delay = Math.min(2 * delay, LONGEST_RETRY_MS)) {
      try {
        const session = await Session.open(descriptor, greeting);
        delay = RETRY_MS;
        await this.#follow(session);
      } catch (error) {
        const recovery = error instanceof Rejection ? error.recovery : "retry";
        if (recovery === "none") throw error;
        if (recovery === "newRun") greeting.runId = randomUUID();
        this.emit("lost", error);
      }
      await sleep(delay);
    }
  }

  edit(text: string): void {
    this.#revise(text);
    this.#session?.send({ type: "replaceDocument", snapshot: this.#snapshot });
  }

  attend(caretOffset: number): void {
    this.#caret = caretOffset;
    const attention = { sourceId: SOURCE, visibleRanges: [], caretOffset };
    this.#session?.send({ type: "updateAttention", revision: this.#snapshot.revision, attention });
  }

  check(): void {
    const { revision } = this.#snapshot;
    this.#check = { commandId: this.#session?.send({ type: "requestCheck", revision }) };
  }

  /** Gives the action's ID. Report only when the user has asked for it. */
  act(kind: "apply" | "dismiss" | "explain" | "report", id: string): string {
    const actionId = randomUUID();
    const suggestion = { id, documentRevision: this.#snapshot.revision };
    this.#actions.add(actionId);
    this.#session?.send({ type: "performAction", actionId, kind, suggestion });
    return actionId;
  }

  #end(actionId: string, ending: string): void {
    if (this.#actions.delete(actionId)) this.emit("ended", actionId, ending);
  }

  #revise(text: string): void {
    this.#snapshot = snapshotOf(text);
    this.#caret = this.#check = undefined;
    this.#show(undefined);
  }

  #show(presentation?: m.Presentation): void {
    this.shown = presentation;
    this.emit("presented");
  }

  async #follow(session: Session): Promise<void> {
    this.#session = session;
    try {
      if (!session.runResumed) {
        this.#receipts.clear();
        this.#transactions.clear();
      }
      for (const receipt of this.#receipts.values()) session.send(receipt);
      this.#open();
      for (let event; (event = await session.receive()); ) this.#take(event);
    } finally {
      session.close();
      this.#session = undefined;
      for (const actionId of this.#actions) this.#end(actionId, "disconnected");
      this.#show(undefined);
    }
  }

  #open(): void {
    this.#session?.send({ type: "openDocument", snapshot: this.#snapshot });
    if (this.#caret !== undefined) this.attend(this.#caret);
    if (this.#check) this.check();
  }

  #take({ event, causeCommandId }: m.Event): void {
    switch (event.type) {
      case "resyncRequired":
        if (event.reason === "invalidDocument") break; // The same text would be refused again.
        if (event.reason !== "documentNotOpen") this.#snapshot = snapshotOf(this.text);
        this.#open();
        break;
      case "presentationContentReplaced": {
        const { documentRevision, status } = event.content;
        if (documentRevision !== this.#snapshot.revision) break;
        const isOver = status !== "pending" && status !== "checking";
        if (isOver && causeCommandId === this.#check?.commandId) this.#check = undefined;
        const suggestions = event.content.suggestions.filter(
          ({ sourceId, activationRange, highlightRanges }) =>
            sourceId === SOURCE && [activationRange, ...highlightRanges].every((r) => fits(this.text, r)),
        );
        this.#show({ ...event.content, suggestions });
        break;
      }
      case "applyRequested": {
        const { actionId, transactionId, request } = event;
        if (this.#transactions.has(transactionId)) break;
        this.#transactions.add(transactionId);
        const outcome = this.#mutate(request);
        const receipt = { type: "completeApply", transactionId, outcome } as const;
        this.#receipts.set(actionId, receipt);
        this.#session?.send(receipt);
        break;
      }
      case "explanationReplaced": {
        const { actionId, update } = event;
        if (!this.#actions.has(actionId) || update.status === "started") break;
        if ("text" in update) this.emit("explained", update.text);
        if (update.status === "streaming") break;
        this.#end(actionId, "reason" in update ? update.reason : update.status);
        break;
      }
      case "actionCompleted":
      case "actionRejected":
        this.#receipts.delete(event.actionId);
        this.#end(event.actionId, "reason" in event ? event.reason : "completed");
    }
  }

  #mutate({ expectedRevision, sourceId, edits }: m.ApplyRequest): m.Outcome {
    const snapshot = this.#snapshot;
    if (expectedRevision !== snapshot.revision) {
      return { status: "rejected", reason: "staleRevision", snapshot };
    }
    const text = sourceId === SOURCE ? edited(this.text, edits) : undefined;
    if (text === undefined) return { status: "rejected", reason: "textMismatch", snapshot };
    const { refusal, miswritten = text } = this;
    this.refusal = this.miswritten = undefined;
    if (refusal) return { ...refusal, snapshot };
    this.#revise(miswritten);
    if (this.text !== text) return { status: "indeterminate", snapshot: this.#snapshot };
    this.emit("applied");
    return { status: "applied", snapshot: this.#snapshot };
  }
}

// Turning a run of events into the items of a conversation. Nothing here touches the DOM.

const LIVE_OUTPUT_CHARACTERS = 100_000;

/** The events at which reading can begin without showing half of something. */
export const isBoundary = ({ type }) =>
  ["session.started", "turn.started", "command.started", "text.completed"].includes(type);

/** An item is replaced, never changed, so a view can tell by identity what to draw again. */
export class Transcript {
  items = [];
  #positions = new Map();
  #replies = new Map(); // By turn, the key of the reply that is streaming.
  #jobs = new Map(); // By a job's number, the command that started it.
  #queued = []; // The keys of messages that the model has not seen.
  #executions = new Map(); // By the ID of an approval or a write, the command that it came from.

  constructor(events = []) {
    for (const event of events) this.add(event);
  }

  /** Types that it does not know are skipped, as the protocol asks. */
  add(event) {
    const { data, turn } = event;
    switch (event.type) {
      case "turn.started":
        if (data.kind === "agent") {
          this.#deliver(Infinity); // What a cancelled turn left unread goes first.
          this.#append(event, "message", { text: data.input, images: data.images });
        }
        if (data.kind === "upload") this.#notice(event, "upload", `Uploaded ${data.input}`);
        break;
      case "note.added":
        this.#notice(event, "undo", data.text);
        break;
      case "message.queued":
        this.#queued.push(this.#append(event, "message", { ...data, isQueued: true }));
        break;
      case "message.delivered":
        this.#deliver(data.count);
        break;
      case "text.delta": {
        const field = data.channel === "reasoning" ? "reasoning" : "text";
        this.#update(this.#reply(event), (reply) => ({ [field]: reply[field] + data.text }));
        break;
      }
      case "text.completed":
        this.#reply(event);
        this.#endReply(turn, {
          state: "complete",
          text: data.text,
          isEmpty: !data.text.trim() && !data.calls.length,
        });
        break;
      case "command.started":
        this.#update(this.#jobs.get(data.job), () => ({ startedJob: null }));
        this.#append(
          event,
          "command",
          { ...data, output: [], verdicts: [], writes: [] },
          data.execution,
        );
        break;
      case "output.delta":
        this.#update(data.execution, ({ output }) => ({ output: withOutput(output, data) }));
        break;
      case "output.tail":
        this.#update(data.execution, ({ tails }) => ({ tails: { ...tails, [data.stream]: data } }));
        break;
      case "command.finished":
        this.#update(data.execution, ({ output, tails }) => ({
          result: data,
          output: wholeOutput(output, data),
          tails: data.stdout || data.stderr ? undefined : tails,
        }));
        this.#noteJob(data);
        break;
      case "effects.reported":
        this.#update(data.execution, ({ effects }) => ({
          effects: { ...data, seq: event.seq },
          // If only a part is approved, the report on the rest comes first.
          rest: effects?.outcome === "discarded" && effects,
        }));
        break;
      case "approval.requested":
        this.#executions.set(data.id, data.execution);
        this.#update(data.execution, ({ verdicts }) => ({
          verdicts: [...verdicts, { request: data }],
        }));
        break;
      case "approval.decided":
        this.#update(this.#executions.get(data.id), ({ verdicts }) => ({
          verdicts: verdicts.map((each) =>
            each.request.id === data.id ? { ...each, decision: data } : each,
          ),
        }));
        break;
      case "connector.sent":
        this.#executions.set(data.id, data.execution);
        this.#update(data.execution, ({ writes }) => ({ writes: [...writes, data] }));
        break;
      case "connector.answered":
        this.#update(this.#executions.get(data.id), ({ writes }) => ({
          writes: writes.map((each) => (each.id === data.id ? { ...each, answer: data } : each)),
        }));
        break;
      case "effects.undone":
      case "effects.redone":
        this.#reverse(event, event.type === "effects.undone");
        break;
      case "turn.interrupted":
        this.#endReply(turn, { state: "abandoned" });
        this.#notice(event, "pause", "Moorage stopped during this turn.");
        break;
      case "turn.cancelled":
        this.#endReply(turn, { state: "cut" });
        this.#notice(event, "stop", "Cancelled.");
        break;
      case "turn.failed":
        this.#endReply(turn, { state: "cut" });
        this.#notice(event, "alert", data.message, "danger");
        break;
      case "error.reported":
        this.#endReply(turn, { state: "abandoned" });
        this.#notice(event, "alert", data.message, "warning");
        break;
      case "compaction.applied":
        this.#endReply(turn, { state: "abandoned" });
        this.#notice(event, "clock", "Older messages were summarised for the model.");
        break;
    }
  }

  /** Each process counts its jobs from 1, so a number that comes again is another job. */
  #noteJob({ execution, notes }) {
    const number = Number(/^Started job (\d+)/.exec(notes[0] ?? "")?.[1]);
    if (!number) return;
    this.#update(this.#jobs.get(number), () => ({ isJobReplaced: true }));
    this.#jobs.set(number, execution);
    // A job that is over at once may have stored its end already.
    if (!notes[0].includes("already ended")) this.#update(execution, () => ({ startedJob: number }));
  }

  #deliver(count) {
    for (const key of this.#queued.splice(0, count)) this.#update(key, () => ({ isQueued: false }));
  }

  #reverse(event, isUndone) {
    const { turn, changes, left, outside = [], notes = [], partial = false } = event.data;
    for (const item of this.items) {
      if (item.turn !== turn) continue;
      this.#update(item.key, () => ({ isUndone: isUndone && !partial }));
    }
    this.#append(event, "reversal", { isUndo: isUndone, changes, left, notes, seq: event.seq });
    if (outside.length) {
      const text = `Undo cannot take back what connectors sent: ${outside.join("; ")}.`;
      this.#append(
        event,
        "notice",
        { icon: "alert", text, tone: "warning" },
        `outside-${event.seq}`,
      );
    }
  }

  #reply(event) {
    if (!this.#replies.has(event.turn)) {
      const fields = { text: "", reasoning: "", state: "streaming" };
      this.#replies.set(event.turn, this.#append(event, "reply", fields));
    }
    return this.#replies.get(event.turn);
  }

  #endReply(turn, fields) {
    this.#update(this.#replies.get(turn), () => fields);
    this.#replies.delete(turn);
  }

  #notice(event, icon, text, tone = "") {
    this.#append(event, "notice", { icon, text, tone });
  }

  #append({ seq, turn, at }, kind, fields, key = `event-${seq}`) {
    this.#positions.set(key, this.items.length);
    this.items.push({ ...fields, key, kind, turn, at });
    return key;
  }

  /** An item from before the first event that was read is not there to update. */
  #update(key, fieldsOf) {
    const position = this.#positions.get(key);
    if (position === undefined) return;
    const item = this.items[position];
    this.items[position] = { ...item, ...fieldsOf(item) };
  }
}

/** Output is a list of `{ stream, text }`, in the order in which it was written. */
function withOutput(output, { stream, text }) {
  const last = output.at(-1);
  if (last?.stream !== stream) return [...output, { stream, text }];
  const whole = last.text + text;
  const isCut = last.isCut || whole.length > LIVE_OUTPUT_CHARACTERS;
  return [...output.slice(0, -1), { stream, text: whole.slice(-LIVE_OUTPUT_CHARACTERS), isCut }];
}

/** The live output is kept if it is all there, as only it has the order of the two streams. */
function wholeOutput(live, result) {
  const streams = ["stdout", "stderr"];
  const textOf = (stream) =>
    live.flatMap((part) => (part.stream === stream ? part.text : [])).join("");
  const isLost = !result.stdout && !result.stderr; // As after a crash.
  if (isLost || streams.every((stream) => textOf(stream) === result[stream])) return live;
  return streams.map((stream) => ({ stream, text: result[stream] })).filter(({ text }) => text);
}

// Lets a conformance runner judge the client. It is not part of the client.
//
//     node adapter.ts --descriptor FILE --scenario ID
//     node adapter.ts --drive

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import { Editor } from "./editor.ts";
import { parse, ProtocolError, unframe } from "./frames.ts";
import * as m from "./messages.ts";
import { Session } from "./session.ts";
import * as s from "./shapes.ts";

// Scenarios

interface Step {
  direction: "client" | "server";
  message?: any;
  messageRef?: string;
  rawFrameHex?: string;
  invalid?: string;
}

const isRefused = (step: Step) => "invalid" in step || "rawFrameHex" in step;

async function play(descriptor: string, name: string): Promise<void> {
  const script = JSON.parse(readFileSync(`vectors/state/${name}.json`, "utf8"));
  const messageOf = (step: Step) => step.message ?? script.messages?.[step.messageRef!];
  for (const connection of script.connections) {
    const [hello, answer, ...steps]: Step[] = connection.steps;
    const opening = Session.open(descriptor, messageOf(hello));
    const { type, reason, recovery, runResumed } = messageOf(answer) ?? {};
    if (isRefused(answer)) await assert.rejects(opening, ProtocolError);
    else if (type === "rejected") await assert.rejects(opening, { message: reason, recovery });
    else {
      const session = await opening;
      assert.equal(session.runResumed, runResumed);
      Object.assign(session.next, connection.sequenceStarts);
      for (const step of steps) await take(session, step, messageOf(step));
      session.close();
    }
  }
}

async function take(session: Session, step: Step, message: any): Promise<void> {
  if (step.direction === "client") {
    if (message) session.send(message.command, message.id);
  } else if (isRefused(step)) await assert.rejects(session.receive(), ProtocolError);
  else assert.deepEqual((await session.receive())?.event, message?.event);
}

// The richer contract

const capability = s.object({
  id: s.matching(/^(?=.{1,128}$)([a-z0-9]([a-z0-9-]*[a-z0-9])?\.){3,}v[1-9]\d*$/),
  specification: s.matching(/./s),
  digest: s.matching(/^[0-9a-f]{64}$/),
});
const capabilities = s.where(s.list(capability), (all) => s.distinct(all.map(({ id }) => id)));

/** By the file or the definition that a vector names. */
const SHAPES: Record<string, s.Shape<unknown>> = {
  "capability-registry": s.object({ schemaVersion: s.oneOf(1), protocol: m.version, capabilities }),
  "endpoint-descriptor": m.descriptor,
  envelope: s.either(m.commandEnvelope, m.eventEnvelope),
  handshake: s.either(m.hello, m.welcome, m.rejected),
  actionKey: m.actionKey,
  "actionRejected/reason": m.refusal,
  "appearance/highlight/style": m.highlightStyle,
  "applyOutcome/oneOf/1/reason": m.mismatch,
  "applyOutcome/oneOf/2/reason": m.inability,
  attribution: m.attribution,
  "attribution/textDirection": m.textDirection,
  "diffRun/kind": m.diffKind,
  explanationAttribution: m.explanationAttribution,
  "explanationUpdate/oneOf/3/reason": m.obstacle,
  fault: m.fault,
  hostApplyRequest: m.applyRequest,
  identifier: m.id,
  "interaction/quickApply/activationStyle": m.activationStyle,
  presentationContent: m.presentation,
  "presentationContent/coverage": m.coverage,
  "presentationContent/status": m.status,
  "presentationContent/unavailableReason": m.unavailableReason,
  "presentedSuggestion/kind": m.suggestionKind,
  "resyncRequired/reason": m.resyncReason,
  safeInteger: s.count,
  sequence: m.sequence,
  "sourceSnapshot/sourceSyntax": m.syntax,
  uint16: m.uint16,
  utf16Range: m.range,
};

async function isValid(bytes: Buffer, isFrame: boolean, schema?: string): Promise<boolean> {
  const name = schema?.replace(/^.*\$defs\/|^schema\/|\.schema\.json$|\/properties/g, "");
  try {
    const values = isFrame ? await Array.fromAsync(unframe([bytes])) : [parse(bytes)];
    return !name || values.every(SHAPES[name]);
  } catch (error) {
    if (error instanceof ProtocolError) return false;
    throw error;
  }
}

async function drive(): Promise<void> {
  let editor = new Editor("");
  let mutations = 0;
  let explanation: string | null = null;
  const endings = new Map<string, string | null>();
  const shown = () => editor.shown?.suggestions.map(({ id }) => id) ?? [];
  const onceShown = async (id: string) => {
    while (!shown().includes(id)) await once(editor, "presented");
    return id;
  };
  const operations: Record<string, (request: any) => Promise<object | void> | object | void> = {
    value: async (r) => ({ valid: await isValid(Buffer.from(r.hex, "hex"), false, r.schema) }),
    frame: async (r) => ({ valid: await isValid(Buffer.from(r.hex, "hex"), true, r.schema) }),
    open({ descriptor, text }) {
      editor = new Editor(text).on("applied", () => mutations++).on("lost", console.error);
      editor.on("explained", (text) => (explanation = text));
      editor.on("ended", (id, ending) => endings.has(id) && endings.set(id, ending));
      const identity = { id: "org.moorage.example", version: "1", host: "memory" };
      editor.run(descriptor, identity).catch(console.error);
      return { act: true, refuse: true, miswrite: true };
    },
    edit: ({ text }) => editor.edit(text),
    attend: ({ caret }) => editor.attend(caret),
    check: () => editor.check(),
    apply: async ({ suggestion }) => void editor.act("apply", await onceShown(suggestion)),
    act: async (r) => void endings.set(editor.act(r.kind, await onceShown(r.suggestion)), null),
    refuse: ({ outcome }) => void (editor.refusal = outcome),
    miswrite: ({ text }) => void (editor.miswritten = text),
    state() {
      const { text } = editor;
      return { text, mutations, shown: shown(), explanation, endings: [...endings.values()] };
    },
  };
  for await (const line of createInterface({ input: process.stdin })) {
    const request = JSON.parse(line);
    console.log(JSON.stringify((await operations[request.op](request)) ?? {}));
  }
  process.exit();
}

const { values: options } = parseArgs({
  options: {
    descriptor: { type: "string" },
    scenario: { type: "string" },
    drive: { type: "boolean" },
  },
});
if (options.descriptor && options.scenario) {
  await play(options.descriptor, options.scenario);
  console.log(JSON.stringify({ status: "ok", scenario: options.scenario }));
} else if (options.drive) await drive();
else throw new Error("Give --descriptor and --scenario, or --drive.");

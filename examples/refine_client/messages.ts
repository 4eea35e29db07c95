// Every message of Protocol 1.0: the schemas, and the rules that the spec adds to them.

import { MAX_FRAME_BYTES } from "./frames.ts";
import { absent, between, count, distinct, either, flag, list, matching } from "./shapes.ts";
import { object, type Of, oneOf, set, text, where } from "./shapes.ts";

export const VERSION = { major: 1, minor: 0 } as const;
export const LAST_SEQUENCE = 2 ** 32 - 1;
const MAX_SOURCE_BYTES = 1_048_576;

export const id = matching(/^[!-~]{1,128}$/);
export const uint16 = between(0, 65_535);
export const sequence = between(1, LAST_SEQUENCE);
export const version = object({ major: oneOf(1), minor: oneOf(0) });
const token = matching(/^[0-9A-F]{64}$/);
const label = where(text, (value) => value !== "");

// Documents

export const end = (span: { location: number; length: number }) => span.location + span.length;
export const range = where(object({ location: count, length: count }), (span) =>
  Number.isSafeInteger(end(span)),
);
const extent = where(range, (span) => span.length > 0);
const pairwise = <T>(items: T[], holds: (earlier: T, later: T) => boolean) =>
  items.slice(1).every((later, index) => holds(items[index], later));

export const syntax = oneOf(
  "plainText", "markdownDocument", "markdownDocumentHardLineBreaks", "latexDocument",
);
const source = object({
  sourceId: id,
  text: where(text, (value) => Buffer.byteLength(value) <= MAX_SOURCE_BYTES),
  sourceSyntax: syntax,
});
const snapshot = object({
  revision: id,
  sources: where(list(source, 1, 2), (all) => distinct(all.map((each) => each.sourceId))),
});
const visibleRanges = where(list(extent), (all) => pairwise(all, (a, b) => end(a) <= b.location));
const attention = object({ sourceId: id, visibleRanges }, { caretOffset: count });
const selection = object({ sourceId: id, range: extent });
const intent = where(
  object({}, { forcedLanguageTag: id, sourceIds: set(id, 1, 2), selection }),
  (scope) => !(scope.sourceIds && scope.selection),
);

// Apply

const edit = where(
  object({ range, expectedText: text, replacement: text }),
  (each) => each.expectedText !== each.replacement,
);
const edits = where(list(edit, 1), (all) =>
  pairwise(all, ({ range: a }, { range: b }) => b.location < a.location && end(b) <= a.location),
);
export const applyRequest = object({ expectedRevision: id, sourceId: id, edits });
export const mismatch = oneOf("staleRevision", "textMismatch");
export const inability = oneOf("readOnly", "nonAtomic");
const outcome = either(
  object({ status: oneOf("applied"), snapshot }, { reason: absent }),
  object({ status: oneOf("rejected"), reason: mismatch, snapshot }),
  object({ status: oneOf("unsupported"), reason: inability }, { snapshot }),
  object({ status: oneOf("unavailable", "indeterminate") }, { snapshot, reason: absent }),
);

// Presentation

export const actionKey = oneOf(
  "tab", "escape", "return", "space", "delete", "leftArrow", "rightArrow", "upArrow", "downArrow",
  "leftShift", "rightShift", "leftOption", "rightOption", "leftControl", "rightControl",
);
export const highlightStyle = oneOf("underline", "dashedUnderline", "highlight");
export const activationStyle = oneOf("highlightChanges", "showTipAndHighlight");
export const textDirection = oneOf("ltr", "rtl");
export const diffKind = oneOf("unchanged", "delete", "insert");
export const suggestionKind = oneOf("grammar", "fluency", "mixed");
export const status = oneOf("pending", "checking", "complete", "unavailable", "closed");
export const coverage = oneOf("full", "partial");
export const unavailableReason = oneOf(
  "disconnected", "checkFailed", "engineUnavailable", "invalidDocument", "unsupportedSource",
  "resourceLimit", "writingCheckEntitlementRequired",
);
export const obstacle = oneOf(
  "disconnected", "engineUnavailable", "validationUnavailable", "readOnly", "nonAtomic",
  "mutationUnavailable", "mutationIndeterminate", "applyNotProven", "reportingUnavailable",
);
const action = oneOf("apply", "dismiss", "explain", "report");
const color = matching(/^#[0-9A-F]{6}$/);
const language = { languageDisplayName: label, textDirection };
export const attribution = object({ ...language, checkModelDisplayName: label });
export const explanationAttribution = object({ ...language, modelDisplayName: label });

const suggestion = object({
  id,
  sourceId: id,
  kind: suggestionKind,
  attribution,
  activationRange: range,
  highlightRanges: list(range),
  diff: list(object({ kind: diffKind, text })),
  availableActions: set(action),
});
const appearance = object({
  highlight: object({ style: highlightStyle, grammarColor: color, fluencyColor: color }),
  diff: object({ additionColor: color, deletionColor: color, showHiddenWhitespace: flag }),
});
const interaction = object({
  automaticChecksEnabled: flag,
  quickApply: object({ enabled: flag, applyKey: actionKey, dismissKey: actionKey, activationStyle }),
});
const progress = where(
  object({ completedUnitCount: count, totalUnitCount: count }),
  (units) => units.completedUnitCount <= units.totalUnitCount,
);
export const presentation = where(
  object(
    { documentRevision: id, status, suggestions: list(suggestion), appearance, interaction },
    { coverage, unavailableReason, progress },
  ),
  (shown) =>
    "coverage" in shown === (shown.status === "complete") &&
    "unavailableReason" in shown === (shown.status === "unavailable") &&
    (!shown.progress || shown.status === "checking") &&
    (!shown.suggestions.length || shown.status === "checking" || shown.status === "complete"),
);
const explanation = either(
  object({ status: oneOf("started"), attribution: explanationAttribution }),
  object({ status: oneOf("streaming", "completed"), text }),
  object({ status: oneOf("stale") }),
  object({ status: oneOf("unavailable"), reason: obstacle }),
);

// Commands and events

const reference = object({ id, documentRevision: id });
const command = either(
  object({ type: oneOf("openDocument", "replaceDocument"), snapshot }),
  object({ type: oneOf("updateAttention"), revision: id, attention }),
  object({ type: oneOf("requestCheck"), revision: id }, { intent }),
  object({ type: oneOf("performAction"), actionId: id, kind: action, suggestion: reference }),
  object({ type: oneOf("completeApply"), transactionId: id, outcome }),
  object({ type: oneOf("closeDocument") }),
);
export const commandEnvelope = object({ type: oneOf("command"), sequence, id, command });

export const refusal = either(obstacle, oneOf("stale", "unsupportedAction"));
export const resyncReason = oneOf(
  "documentNotOpen", "conflictingRevision", "reusedRevision", "invalidDocument",
);
const faults = (fatal: boolean[], ...codes: string[]) =>
  object({ type: oneOf("fault"), code: oneOf(...codes), fatal: oneOf(...fatal) });
export const fault = either(
  faults([true], "invalidSequence"),
  faults([true, false], "malformedMessage", "resourceLimit", "internalError"),
  faults([false], "invalidDocument", "unsupportedSource", "engineUnavailable"),
);
const event = either(
  object({ type: oneOf("documentAccepted"), revision: id }),
  object({ type: oneOf("resyncRequired"), reason: resyncReason }),
  object({ type: oneOf("presentationContentReplaced"), checkId: id, content: presentation }),
  object({ type: oneOf("applyRequested"), actionId: id, transactionId: id, request: applyRequest }),
  object({ type: oneOf("explanationReplaced"), actionId: id, update: explanation }),
  object({ type: oneOf("actionCompleted"), actionId: id }),
  object({ type: oneOf("actionRejected"), actionId: id, reason: refusal }),
  fault,
);
export const eventEnvelope = object(
  { type: oneOf("event"), sequence, epoch: id, event },
  { causeCommandId: id },
);

// Discovery and the handshake

export const descriptor = object({
  version: oneOf(1),
  socketPath: matching(/^\//),
  launchToken: token,
  serverEpoch: id,
  protocolMajor: oneOf(1),
  protocolMinor: oneOf(0),
  pid: between(1, 2 ** 31 - 1),
});
export const hello = object(
  {
    type: oneOf("hello"),
    protocol: version,
    client: object({ id, version: id, host: id }),
    hostCapabilities: object({ interceptableSuggestionActionKeys: set(actionKey) }),
    runId: id,
    launchToken: token,
    capabilities: set(id, 0, 64),
  },
  { frontend: object({ id }) },
);
export const welcome = object({
  type: oneOf("welcome"),
  protocol: version,
  serverEpoch: id,
  runResumed: flag,
  limits: object({
    maxFrameBytes: oneOf(MAX_FRAME_BYTES),
    maxSources: oneOf(2),
    maxSourceBytes: oneOf(MAX_SOURCE_BYTES),
  }),
  capabilities: list(id, 0, 0), // None is published, so none can be activated.
});
const RECOVERIES = new Map([
  ["incompatibleProtocol", ["none"]],
  ["invalidClient", ["none"]],
  ["runUnavailable", ["newRun", "retry"]],
  ["serverBusy", ["retry"]],
  ["engineUnavailable", ["retry"]],
]);
export const rejected = where(
  object(
    { type: oneOf("rejected"), reason: text, recovery: text, protocol: version },
    { receivedProtocol: object({ major: uint16, minor: uint16 }) },
  ),
  (each) =>
    (RECOVERIES.get(each.reason) ?? []).includes(each.recovery) &&
    "receivedProtocol" in each === (each.reason === "incompatibleProtocol"),
);

export type ApplyRequest = Of<typeof applyRequest>;
export type Command = Of<typeof command>;
export type Event = Of<typeof eventEnvelope>;
export type Greeting = Omit<Of<typeof hello>, "type" | "protocol" | "launchToken">;
export type Outcome = Of<typeof outcome>;
export type Presentation = Of<typeof presentation>;
export type Snapshot = Of<typeof snapshot>;

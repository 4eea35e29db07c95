// Framing and the portable JSON profile: sections 4 and 5 of the spec.

export class ProtocolError extends Error {}

export const MAX_FRAME_BYTES = 8_388_608;

const UTF8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
const TOKENS = /("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[-\d][\w.+-]*|null|[{}]/g;

export function parse(bytes: Uint8Array): unknown {
  let text: string, value: unknown;
  try {
    text = UTF8.decode(bytes);
    value = JSON.parse(text);
  } catch {
    throw new ProtocolError("A message is not JSON in UTF-8.");
  }
  // JSON.parse forgets repeated keys and how a number was spelled, so look at the text too.
  const keys: Set<string>[] = [];
  for (const [token, quoted, colon] of text.matchAll(TOKENS)) {
    if (token === "{") keys.push(new Set());
    else if (token === "}") keys.pop();
    else if (quoted) {
      const string: string = JSON.parse(quoted);
      if (!string.isWellFormed()) throw new ProtocolError("A string has half a surrogate pair.");
      if (!colon) continue;
      const seen = keys.at(-1)!;
      if (seen.has(string)) throw new ProtocolError("An object repeats a key.");
      seen.add(string);
    } else if (!/^\d+$/.test(token) || !Number.isSafeInteger(Number(token))) {
      throw new ProtocolError("A value is null, or a number that is not portable.");
    }
  }
  return value;
}

export function frame(message: object): Buffer {
  const payload = Buffer.from(JSON.stringify(message));
  if (payload.length > MAX_FRAME_BYTES) throw new ProtocolError("A message is too large.");
  parse(payload);
  const header = Buffer.alloc(4);
  header.writeUInt32BE(payload.length);
  return Buffer.concat([header, payload]);
}

/** Yields each frame's object, however the bytes were cut into chunks. */
export async function* unframe(chunks: AsyncIterable<Buffer> | Buffer[]): AsyncGenerator<object> {
  let held: Buffer[] = [];
  let size = 0;
  let length: number | undefined; // Of the payload, once its header has been read.
  for await (const chunk of chunks) {
    held.push(chunk);
    size += chunk.length;
    while (size >= (length ?? 4)) {
      const bytes = held.length === 1 ? held[0] : Buffer.concat(held);
      const part = bytes.subarray(0, length ?? 4);
      held = [bytes.subarray(part.length)];
      size -= part.length;
      if (length === undefined) {
        length = part.readUInt32BE();
        if (!length || length > MAX_FRAME_BYTES) throw new ProtocolError("A frame's size is wrong.");
        continue;
      }
      length = undefined;
      const value = parse(part);
      if (!isObject(value)) throw new ProtocolError("A frame does not hold an object.");
      yield value;
    }
  }
  if (size || length) throw new ProtocolError("The stream ends inside a frame.");
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && !Array.isArray(value);
}

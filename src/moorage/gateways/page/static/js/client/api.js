import { Cell } from "./cell.js";
import { browserStore } from "./storage.js";

/** "online" or "offline", as the last request went; or "signed-out", until the next sign-in. */
export const connection = new Cell("online");

/** Rises whenever the server's state may have changed, so that what is on screen is read again. */
export const revision = new Cell(0);
export const refresh = () => revision.set(revision.value + 1);

/** Rises with each request that has changed something. */
export const successes = new Cell(0);

const RETRY_DELAYS_MS = [200, 800];
const NO_REPLY =
  "No reply came from Moorage, so this may or may not have been done. It is safe to try again.";

/** `files` are the two sides of a conflict. */
export class ApiError extends Error {
  constructor({ code, message, files = [] }) {
    super(message);
    Object.assign(this, { code, files });
  }
}

export const workspacePath = (workspace) => `/v1/workspaces/${encodeURIComponent(workspace)}`;
export const sessionPath = (workspace, session) =>
  `${workspacePath(workspace)}/sessions/${encodeURIComponent(session)}`;

export function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  return `${path}?${new URLSearchParams(given)}`;
}

/** The successful `Response`. Anything else is an `ApiError`, but for an abort. */
export async function request(path, options = {}) {
  const key = browserStore.get("key");
  const headers = { "Moorage-Key": key ?? "", ...options.headers };
  let response;
  try {
    const transport = options.onProgress ? fetchWithProgress : fetch;
    response = await transport(path, { ...options, headers });
  } catch (error) {
    throw options.signal?.aborted ? error : unreachable();
  }
  // A reply that is not the API's own comes from a proxy with nothing behind it.
  const failure = response.ok ? null : (await response.json().catch(() => null))?.error;
  if (!response.ok && !failure) throw unreachable();
  if (connection.value === "offline") connection.set("online");
  // A request that set out before the latest sign-in says nothing about it.
  if (response.status === 401 && key === browserStore.get("key")) connection.set("signed-out");
  if (failure) throw new ApiError(failure);
  return response;
}

export const get = async (path, options) => (await request(path, options)).json();

export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

let unanswered = {};

/**
 * The `Response` to a request that changes something. `body` is a file, or a value for JSON.
 * If no reply comes, it is sent again with the same key, so the server acts on it only once.
 * That holds too if the user's next request is the same one.
 */
export async function change(method, path, body = {}, { key, ...options } = {}) {
  const content = body instanceof Blob ? body : JSON.stringify(body);
  const target = `${method} ${path}`;
  const isRepeat = unanswered.target === target && unanswered.content === content;
  key ??= isRepeat ? unanswered.key : newKey();
  unanswered = {};
  const attempt = { method, body: content, headers: { "Idempotency-Key": key }, ...options };
  try {
    for (const delay of [...RETRY_DELAYS_MS, null]) {
      try {
        const response = await whole(await request(path, attempt));
        successes.set(successes.value + 1);
        return response;
      } catch (error) {
        if (error.code !== "offline") throw error;
        if (delay === null) {
          unanswered = { target, content, key };
          throw new ApiError({ code: "unanswered", message: NO_REPLY });
        }
        await new Promise((resolve) => setTimeout(resolve, delay));
      }
    }
  } finally {
    refresh();
  }
}

export const send = async (...parameters) => (await change(...parameters)).json();
export const post = (path, body, options) => send("POST", path, body, options);

/** A reply that breaks off counts as lost. */
async function whole(response) {
  try {
    return new Response(await response.arrayBuffer(), response);
  } catch {
    throw unreachable();
  }
}

/** `fetch` cannot tell how much of a body has been sent. */
function fetchWithProgress(path, { method, headers, body, signal, onProgress }) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const exchange = new XMLHttpRequest();
    exchange.open(method, path);
    for (const header of Object.entries(headers)) exchange.setRequestHeader(...header);
    exchange.upload.onprogress = ({ loaded }) => onProgress(loaded);
    exchange.onerror = reject;
    exchange.onabort = () => reject(signal?.reason);
    exchange.onload = () => {
      const lines = exchange.getAllResponseHeaders().trim().split("\r\n");
      const headers = lines.map((line) => line.split(/: (.*)/, 2));
      resolve(new Response(exchange.response, { status: exchange.status, headers }));
    };
    signal?.addEventListener("abort", () => exchange.abort());
    exchange.send(body);
  });
}

/** Save a reply as a file, and return its headers. A plain link could not carry the key. */
export async function download(path, name) {
  const response = await request(path);
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return response.headers;
}

function unreachable() {
  if (connection.value === "online") connection.set("offline");
  const message = "Moorage cannot be reached. Check that `moorage serve` is running.";
  return new ApiError({ code: "offline", message });
}

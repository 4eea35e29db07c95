import { Cell } from "./cell.js";
import { browserStore } from "./storage.js";

/** "online" or "offline", as the last request went; or "signed-out", until the next sign-in. */
export const connection = new Cell("online");

/** Rises whenever the server's state may have changed, so that what is on screen is read again. */
export const revision = new Cell(0);
export const refresh = () => revision.set(revision.value + 1);

export class ApiError extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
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
    response = await fetch(path, { ...options, headers });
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

/** A request that changes something. `body` is a file, or a value to send as JSON. */
export async function send(method, path, body = {}, headers = {}) {
  try {
    const content = body instanceof Blob ? body : JSON.stringify(body);
    return await get(path, { method, body: content, headers });
  } finally {
    refresh();
  }
}

export const post = (path, body, headers) => send("POST", path, body, headers);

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

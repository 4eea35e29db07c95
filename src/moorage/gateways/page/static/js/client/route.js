// Where the user is. It is kept in the fragment, so that links, reloads and Back all work.

import { Cell } from "./cell.js";

const address = (fields) => `#${new URLSearchParams(fields)}`;

export const routes = {
  workspace: (w) => address({ w }),
  newSession: (w) => address({ w, view: "new" }),
  session: (w, s) => address({ w, s }),
  branches: (w) => address({ w, view: "branches" }),
  /** Of one `path`, or of one `branch`, if those are given. */
  history: (w, narrowing = {}) => address({ w, view: "history", ...narrowing }),
  rules: (w) => address({ w, view: "rules" }),
  devices: (w) => address({ w, view: "devices" }),
  /** `place` is a file's or a change's `path`, with its `path_base64` if it has one. */
  files: (w, { path = "", path_base64, type = "directory" } = {}) =>
    address({
      w,
      view: type === "directory" ? "files" : "file",
      path,
      ...(path_base64 && { path_base64 }),
    }),
};

function parse() {
  const { w, s, view, branch, path, path_base64 } = Object.fromEntries(
    new URLSearchParams(location.hash.slice(1)),
  );
  return { workspace: w, session: s, view, branch, place: { path: path ?? "", path_base64 } };
}

export const route = new Cell(parse());

function follow() {
  if (JSON.stringify(parse()) !== JSON.stringify(route.value)) route.set(parse());
}
addEventListener("hashchange", follow);

/** The view changes at once, so that no key goes to the old one. */
export function go(hash) {
  location.assign(hash);
  follow();
}
export const redirect = (hash) => location.replace(hash);

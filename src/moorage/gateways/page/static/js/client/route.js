// Where the user is. It is kept in the fragment, so that links, reloads and Back all work.

import { Cell } from "./cell.js";

const address = (fields) => `#${new URLSearchParams(fields)}`;

export const routes = {
  workspace: (w) => address({ w }),
  newSession: (w) => address({ w, view: "new" }),
  session: (w, s) => address({ w, s }),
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
  const { w, s, view, path, path_base64 } = Object.fromEntries(
    new URLSearchParams(location.hash.slice(1)),
  );
  return { workspace: w, session: s, view, place: { path: path ?? "", path_base64 } };
}

export const route = new Cell(parse());
addEventListener("hashchange", () => route.set(parse()));

export const go = (hash) => location.assign(hash);
export const redirect = (hash) => location.replace(hash);

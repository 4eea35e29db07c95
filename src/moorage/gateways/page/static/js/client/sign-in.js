import { ApiError, connection, get, refresh, send } from "./api.js";
import { Cell } from "./cell.js";
import { routes } from "./route.js";
import { browserStore } from "./storage.js";

/** Why the last attempt to sign in failed. */
export const signInFailure = new Cell("");

/** `given` is the token, or the whole link that holds it. */
export async function signIn(given) {
  const token = new URLSearchParams(given.split("#")[1]).get("token") ?? given.trim();
  try {
    if (/[^ -~]/.test(token)) throw new ApiError({ code: "unauthorized" });
    const headers = { Authorization: `Bearer ${token}` };
    browserStore.set("key", (await get("/v1/sign-in", { method: "POST", headers })).key);
    signInFailure.set("");
    connection.set("online");
    refresh();
  } catch (error) {
    const isWrong = error.code === "unauthorized";
    signInFailure.set(isWrong ? "That is not this server’s token." : error.message);
  }
}

/** Take the token out of the address bar, and then use it. */
export async function signInFromLink() {
  const link = location.hash;
  const fields = new URLSearchParams(link.slice(1));
  if (!fields.has("token")) return;
  const workspace = fields.get("workspace");
  history.replaceState(null, "", `/${workspace ? routes.workspace(workspace) : ""}`);
  await signIn(link);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export async function signOut() {
  await send("DELETE", "/v1/sign-in");
  browserStore.set("key", null);
  connection.set("signed-out");
}

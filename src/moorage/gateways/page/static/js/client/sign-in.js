import { ApiError, connection, get, refresh } from "./api.js";
import { Cell } from "./cell.js";
import { routes } from "./route.js";
import { browserStore, forgetEverything } from "./storage.js";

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

/** The cookie is of no use without the key, so this holds even if the server is not there. */
export async function signOut() {
  const headers = { "Moorage-Key": browserStore.get("key") ?? "" };
  leave();
  await fetch("/v1/sign-in", { method: "DELETE", headers }).catch(() => {});
}

function leave() {
  forgetEverything();
  connection.set("signed-out");
}

// Signing out in another tab counts for this one too.
addEventListener("storage", ({ key }) => {
  if (key === null && connection.value !== "signed-out") leave();
});

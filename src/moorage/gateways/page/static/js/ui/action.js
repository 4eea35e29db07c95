import { useRef, useState } from "preact/hooks";
import { notify } from "./notices.js";

/** `[run, isBusy]` for something that the user asks for. It runs once at a time. */
export function useAction(work, onFailure = (error) => notify(error.message, "danger")) {
  const [isBusy, setBusy] = useState(false);
  const isRunning = useRef(false);

  async function run(...parameters) {
    if (isRunning.current) return;
    setBusy((isRunning.current = true));
    try {
      await work(...parameters);
    } catch (error) {
      onFailure(error);
    } finally {
      setBusy((isRunning.current = false));
    }
  }

  return [run, isBusy];
}

import { useEffect, useRef, useState } from "preact/hooks";
import { reportFailure, withdrawFailure } from "./notices.js";

/**
 * `[run, isBusy]` for something that the user asks for. It runs once at a time: a call that comes
 * meanwhile is dropped, or with `queues` waits. Without `onFailure`, a failure is shown until
 * something succeeds, or until the control has gone.
 */
export function useAction(work, { onFailure, queues = false } = {}) {
  const [isBusy, setBusy] = useState(false);
  const { current: own } = useRef({ calls: 0, last: null });
  useEffect(() => () => withdrawFailure(own), []);

  async function perform(parameters) {
    withdrawFailure(own);
    try {
      await work(...parameters);
    } catch (error) {
      if (error.name === "AbortError") return;
      if (onFailure) onFailure(error, ...parameters);
      else reportFailure(error, own);
    } finally {
      setBusy(--own.calls > 0);
    }
  }

  function run(...parameters) {
    if (own.calls && !queues) return;
    setBusy(true);
    // The first call starts at once, since a browser grants some things only within the click.
    const isFirst = own.calls++ === 0;
    return (own.last = isFirst ? perform(parameters) : own.last.then(() => perform(parameters)));
  }

  return [run, isBusy];
}

/**
 * The second click of a double click presses no button. By then the first may have been answered,
 * and another button may be in its place. One that is harmless to repeat has `data-repeats`.
 */
export function ignoreDoubleClicks() {
  function swallow(event) {
    if (event.detail < 2 || !event.target.closest("button:not([data-repeats])")) return;
    event.preventDefault();
    event.stopPropagation();
  }
  document.addEventListener("click", swallow, { capture: true });
}

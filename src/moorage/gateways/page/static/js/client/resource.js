import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { refresh, request, revision } from "./api.js";

const POLL_MS = 2500;
const LONGEST_POLLED = 1_000_000; // A huge reply, such as a vast folder's, is read only once.

/**
 * `{ value, error }` for a GET, with neither while it loads.
 * If `live`, it is read again at each revision. While offline, the last value stays.
 * With `keep`, so does the value of an earlier `path`, until the new one is there.
 */
export function useResource(path, { live = true, keep = false } = {}) {
  const [state, setState] = useState({});
  useLayoutEffect(() => {
    const aborter = new AbortController();
    let lastText, isReading, isStale;

    async function read() {
      isStale = true;
      if (isReading) return;
      isReading = true;
      while (isStale && !aborter.signal.aborted) {
        isStale = false;
        await readOnce();
      }
      isReading = false;
    }

    async function readOnce() {
      try {
        const text = await (await request(path, { signal: aborter.signal })).text();
        if (text !== lastText) setState({ path, value: JSON.parse(text) });
        lastText = text;
      } catch (error) {
        if (aborter.signal.aborted || (lastText && error.code === "offline")) return;
        lastText = undefined;
        setState({ path, error });
      }
    }

    read();
    const isDue = () => (lastText ? live && lastText.length <= LONGEST_POLLED : live || !isReading);
    const unwatch = revision.watch(() => isDue() && read());
    return () => {
      aborter.abort();
      unwatch();
    };
  }, [path]);
  return state.path === path || keep ? state : {};
}

/** Sessions other than the open one have no stream, so what is on screen is polled. */
export function usePolling() {
  useEffect(() => {
    const timer = setInterval(refresh, POLL_MS);
    document.addEventListener("visibilitychange", refresh);
    return () => {
      clearInterval(timer);
      document.removeEventListener("visibilitychange", refresh);
    };
  }, []);
}

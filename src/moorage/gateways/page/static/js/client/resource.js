import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { refresh, request, revision } from "./api.js";

const POLL_MS = 2500;

/**
 * `{ value, error }` for a GET, with neither while it loads. A null `path` reads nothing.
 * If `live`, it is read again at each revision. While offline, the last value stays.
 * A new query on the same route keeps the old value until the new one is there if `keep` is set.
 */
export function useResource(path, { live = true, keep = false } = {}) {
  const [state, setState] = useState({});
  useLayoutEffect(() => {
    if (!path) return;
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
    const unwatch = revision.watch(() => (live || !(lastText || isReading)) && read());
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

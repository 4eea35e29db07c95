import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { refresh, request, revision, withQuery } from "./api.js";

const POLL_MS = 2500;
const PASSING = ["offline", "lease", "unavailable", "internal"];

/**
 * `{ value, error }` for a GET, with neither while it loads, or if there is no `path`.
 * If `live`, it is read again at each revision. While offline, the last value stays.
 * With `keep`, so does the value of an earlier `path`, until the new one is there.
 */
export function useResource(path, { live = true, keep = false } = {}) {
  const [state, setState] = useState({});
  useLayoutEffect(() => {
    if (!path) return;
    const aborter = new AbortController();
    let lastText, isReading, isStale, mayHeal;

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
        [lastText, mayHeal] = [text, false];
      } catch (error) {
        if (aborter.signal.aborted || (lastText && error.code === "offline")) return;
        [lastText, mayHeal] = [undefined, PASSING.includes(error.code ?? "offline")];
        setState({ path, error });
      }
    }

    read();
    const isDue = () => live || (mayHeal && !isReading);
    const unwatch = revision.watch(() => isDue() && read());
    return () => {
      aborter.abort();
      unwatch();
    };
  }, [path]);
  return state.path === path || keep ? state : {};
}

/** The first items of a list. `onMore` is there if there may be others. */
export function usePagedList(path, query, step) {
  const [limit, setLimit] = useState(step);
  const resource = useResource(withQuery(path, { ...query, limit }), { keep: true });
  const hasMore = resource.value?.length >= limit;
  return { ...resource, onMore: hasMore && (() => setLimit(limit + step)) };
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

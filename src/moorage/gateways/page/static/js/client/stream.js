// A session's Server-Sent Events. `EventSource` could not send the key, nor notice a dead link.

import { request, withQuery } from "./api.js";

// The server sends a comment every 15 seconds. After sleep, a connection can be dead yet open.
const SILENCE_MS = 40_000;

/** Pass each batch of events past `after` to `onEvents`, until the stream ends or fails. */
export async function readStream(sessionPath, after, signal, onEvents) {
  const silence = new AbortController();
  const watch = () => setTimeout(() => silence.abort(), SILENCE_MS);
  let watchdog = watch();
  try {
    const response = await request(withQuery(`${sessionPath}/events`, { after, attend: true }), {
      headers: { Accept: "text/event-stream" },
      signal: AbortSignal.any([signal, silence.signal]),
    });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (let chunk; !(chunk = await reader.read()).done;) {
      clearTimeout(watchdog);
      watchdog = watch();
      const lines = chunk.value.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop();
      const data = lines.filter((line) => line.startsWith("data: "));
      if (data.length) onEvents(data.map((line) => JSON.parse(line.slice("data: ".length))));
    }
  } finally {
    clearTimeout(watchdog);
    silence.abort();
  }
}

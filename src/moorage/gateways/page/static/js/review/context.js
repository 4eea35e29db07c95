// The unchanged lines between two hunks, which are read when the user asks for them.

import { useRef, useState } from "preact/hooks";
import { get } from "../client/api.js";
import { useAction } from "../ui/action.js";
import { Button } from "../ui/controls.js";
import { counted } from "../ui/format.js";
import { html } from "../ui/html.js";
import { Lines } from "./lines.js";

const STEP = 20;
const MOST_AT_ONCE = 2000;

/**
 * The new file's lines from `first` to `last`. In the old file, their numbers are `shift` higher.
 * They open from each end that has a hunk. `url` gives the address of a range of lines.
 */
export function Context({ first, last, shift, hasHunkAbove, hasHunkBelow, url, shown, view }) {
  const [[top, bottom], setRows] = useState([[], []]);
  const place = useRef();
  const [start, end] = [first + top.length, last - bottom.length];
  const hidden = end - start + 1;

  async function read(from, limit) {
    const lines = limit > 0 ? await get(url({ offset: from - 1, limit })) : [];
    return lines.map((text, index) => {
      const after = from + index;
      return { kind: "same", text: shown(text), before: after + shift, after };
    });
  }

  const [expand] = useAction(async (step) => {
    const down = hasHunkAbove ? Math.min(step, hidden) : 0;
    const up = hasHunkBelow ? Math.min(step, hidden - down) : 0;
    const [above, below] = await Promise.all([read(start, down), read(end - up + 1, up)]);
    // The buttons are about to go, and the focus must not go with them.
    if (hidden - down - up <= STEP && place.current?.contains(document.activeElement))
      place.current.focus({ preventScroll: true });
    setRows([
      [...top, ...above],
      [...below, ...bottom],
    ]);
  });

  if (last < first) return null;
  return html`
    <div ref=${place} class="context" tabindex="-1">
      ${top.length > 0 && html`<${Lines} rows=${top} view=${view} />`}
      ${hidden > 0 &&
      html`
        <div class="expander">
          ${hidden > STEP &&
          html`
            <${Button} tone="quiet small" data-repeats onClick=${() => expand(STEP)}>
              More context
            <//>
          `}
          ${hidden <= MOST_AT_ONCE &&
          html`
            <${Button} tone="quiet small" onClick=${() => expand(hidden)}>
              Show ${counted(hidden, "unchanged line")}
            <//>
          `}
        </div>
      `}
      ${bottom.length > 0 && html`<${Lines} rows=${bottom} view=${view} />`}
    </div>
  `;
}

// The pane of diffs, which shows a few files at a time.

import { useLayoutEffect, useRef } from "preact/hooks";
import { Button } from "../ui/controls.js";
import { number } from "../ui/format.js";
import { html } from "../ui/html.js";
import { FileDiff } from "./file-diff.js";

const PAGE = 12;

/** `files` are the first of `total`. `onStep` moves the selection by so many files. */
export function Diffs({ files, total, current, onStep, children, ...each }) {
  const position = Math.max(files.indexOf(current), 0);
  const first = position - (position % PAGE);
  const last = Math.min(first + PAGE, files.length);
  const pane = useRef();
  useSelectionInView(pane, current?.path);

  function pager(label, target, isThere) {
    function turn() {
      pane.current.focus({ preventScroll: true });
      onStep(target - position);
    }
    return html`<${Button} data-repeats disabled=${!isThere} onClick=${turn}>${label}<//>`;
  }

  return html`
    <div ref=${pane} class="review-diffs" role="region" aria-label="Diffs" tabindex="0">
      <div>
        ${children}
        ${files.slice(first, last).map(
          (file) => html`
            <${FileDiff}
              key="${each.version} ${file.path}"
              file=${file}
              isSelected=${file === current}
              ...${each}
            />
          `,
        )}
        ${total > PAGE &&
        html`
          <div class="pager">
            ${pager("Previous", first - PAGE, first > 0)}
            <span class="muted">${number(first + 1)}–${number(last)} of ${number(total)}</span>
            ${pager("Next", last, last < total)}
          </div>
        `}
      </div>
    </div>
  `;
}

/** The diffs above it grow as they load, so it is held in view until the user takes over. */
function useSelectionInView(pane, path) {
  useLayoutEffect(() => {
    const element = pane.current;
    const observer = new ResizeObserver(() => {
      const selected = element.querySelector(".selected");
      // What comes before the first file is a note that must be seen too.
      if (selected === element.querySelector(".file-diff")) element.scrollTop = 0;
      else selected?.scrollIntoView();
    });
    observer.observe(element.firstElementChild);
    const released = new AbortController();
    const options = { signal: released.signal, passive: true, capture: true };
    for (const type of ["wheel", "pointerdown", "keydown"])
      element.closest("dialog").addEventListener(type, () => observer.disconnect(), options);
    return () => {
      observer.disconnect();
      released.abort();
    };
  }, [path]);
}

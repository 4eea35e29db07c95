// Reading a set of changes: the tree beside the diffs, which are loaded a page at a time.

import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { Button } from "../ui/controls.js";
import { Dialog } from "../ui/dialog.js";
import { number } from "../ui/format.js";
import { html } from "../ui/html.js";
import { entriesOf, mostNotable, summaryOf } from "./changes.js";
import { FileDiff } from "./file-diff.js";
import { nodesOf, Tree } from "./tree.js";

const PAGE = 12;

/** `start` is the index of the change to show first. `children` go at the foot. */
export function Review({
  title,
  changes,
  concerns,
  diffPath,
  start,
  onClose,
  onKeyDown,
  children,
}) {
  const entries = useMemo(() => entriesOf(changes, concerns), [changes, concerns]);
  const [filter, setFilter] = useState("");
  const [isOnlyFlagged, setOnlyFlagged] = useState(false);
  const nodes = useMemo(() => {
    const matches = ({ label }) => label.toLowerCase().includes(filter.toLowerCase());
    return nodesOf(
      entries.filter((entry) => matches(entry) && (!isOnlyFlagged || entry.concerns.length)),
    );
  }, [entries, filter, isOnlyFlagged]);
  const [path, setPath] = useState(() => {
    const entry = entries[start] ?? mostNotable(entries, 1)[0];
    return nodes.find((node) => node.entry === entry)?.path;
  });
  const selected = nodes.find((node) => node.path === path) ?? nodes[0];
  const select = (node) => setPath(node.path);
  const flagged = entries.filter((entry) => entry.concerns.length).length;

  return html`
    <${Dialog}
      kind="review"
      title=${title}
      heading=${html`
        <span class="muted">${summaryOf(changes)}</span>
      `}
      onClose=${onClose}
      onKeyDown=${onKeyDown}
    >
      <div class="review-body">
        <div class="review-files">
          <div class="review-filter">
            <input
              type="search"
              aria-label="Filter by path"
              placeholder="Filter by path"
              onInput=${(event) => setFilter(event.currentTarget.value)}
            />
            ${
              flagged > 0 &&
              flagged < entries.length &&
              html`
                <label>
                  <input
                    type="checkbox"
                    onChange=${(event) => setOnlyFlagged(event.currentTarget.checked)}
                  />
                  Only the ${number(flagged)} flagged
                </label>
              `
            }
          </div>
          <${Tree} nodes=${nodes} selected=${selected} onSelect=${select} />
        </div>
        <${Diffs} nodes=${nodes} selected=${selected} diffPath=${diffPath} onSelect=${select} />
      </div>
      ${
        children &&
        html`
          <div class="review-foot">${children}</div>
        `
      }
    <//>
  `;
}

/** A folder whose files are listed says nothing more, unless its own mode changed. */
const hasDiff = ({ entry, children }) =>
  entry && (!entry.isDirectory || !children.size || entry.change.kind === "modified");

function Diffs({ nodes, selected, diffPath, onSelect }) {
  const files = useMemo(() => nodes.filter(hasDiff), [nodes]);
  const current = nodes.slice(nodes.indexOf(selected)).find(hasDiff);
  const position = Math.max(files.indexOf(current), 0);
  const first = position - (position % PAGE);
  const last = Math.min(first + PAGE, files.length);
  const pane = useRef();
  useSelectionInView(pane, current);

  return html`
    <div ref=${pane} class="review-diffs" role="region" aria-label="Diffs" tabindex="0">
      <div>
        ${
          !files.length &&
          html`
            <p class="loading">No changed path matches the filter.</p>
          `
        }
        ${files.slice(first, last).map(
          (node) => html`
            <${FileDiff}
              key=${node.entry.index}
              entry=${node.entry}
              diffPath=${diffPath}
              isSelected=${node === current}
            />
          `,
        )}
        ${
          files.length > PAGE &&
          html`
            <div class="pager">
              <${Button} disabled=${first === 0} onClick=${() => onSelect(files[first - PAGE])}>
                Previous
              <//>
              <span class="muted">
                ${number(first + 1)}–${number(last)} of ${number(files.length)}
              </span>
              <${Button} disabled=${last === files.length} onClick=${() => onSelect(files[last])}>
                Next
              <//>
            </div>
          `
        }
      </div>
    </div>
  `;
}

/** The diffs above it grow as they load, so it is held in view until the user takes over. */
function useSelectionInView(pane, current) {
  useLayoutEffect(() => {
    const element = pane.current;
    const observer = new ResizeObserver(() => element.querySelector(".selected")?.scrollIntoView());
    observer.observe(element.firstElementChild);
    const released = new AbortController();
    for (const type of ["wheel", "pointerdown", "keydown"]) {
      element.addEventListener(type, () => observer.disconnect(), {
        signal: released.signal,
        passive: true,
      });
    }
    return () => {
      observer.disconnect();
      released.abort();
    };
  }, [current]);
}

// The changed files as a tree. Only the rows in view exist, so its size costs little.

import { useEffect, useId, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { inertLine, number } from "../ui/format.js";
import { classes, html } from "../ui/html.js";
import { Icon } from "../ui/icon.js";
import { KindMark } from "./changes.js";

const ROW_HEIGHT = matchMedia("(pointer: coarse)").matches ? 44 : 28;
const INDENT = 14;
const SPARE_ROWS = 8;
const TICKS = { accepted: "check", mixed: "minus", rejected: "close" };

/** Every node, depth first. One that is itself a change has its `file`. */
export function nodesOf(files) {
  const root = { children: new Map(), depth: -1 };
  for (const file of files) {
    let node = root;
    file.path.split("/").forEach((name, depth) => {
      if (!node.children.has(name)) {
        const path = depth ? `${node.path}/${name}` : name;
        const child = { name, depth, path, parent: node, count: 0, children: new Map() };
        node.children.set(name, { ...child, position: node.children.size + 1 });
      }
      node = node.children.get(name);
      node.count += file.directory ? 0 : 1;
      node.isFlagged ||= Boolean(file.flags);
    });
    node.file = file;
  }
  const nodes = [];
  for (const stack = [root]; stack.length;) {
    const node = stack.pop();
    nodes.push(node);
    for (const child of [...node.children.values()].reverse()) stack.push(child);
  }
  return nodes.slice(1);
}

function unfolded(nodes, folded) {
  let hiddenBelow = Infinity;
  return nodes.filter(({ depth, path }) => {
    if (depth > hiddenBelow) return false;
    hiddenBelow = folded.has(path) ? depth : Infinity;
    return true;
  });
}

/** `onMore` is there until `nodes` has every file. It is told whether to go to the very end. */
export function Tree({ nodes, selected, selection, onSelect, onToggle, onMore }) {
  const [folded, setFolded] = useState(new Set());
  const [top, setTop] = useState(0);
  const rows = useMemo(() => unfolded(nodes, folded), [nodes, folded]);
  const active = Math.max(rows.indexOf(selected), 0);
  const element = useRef();
  const activeId = useId();
  useLayoutEffect(() => element.current.focus(), []);

  useLayoutEffect(() => {
    const { scrollTop, clientHeight } = element.current;
    const edge = active * ROW_HEIGHT;
    element.current.scrollTop = Math.min(
      Math.max(scrollTop, edge + ROW_HEIGHT - clientHeight),
      edge,
    );
  }, [selected?.path]);

  const isNearTheEnd = top + 2 * innerHeight > rows.length * ROW_HEIGHT;
  useEffect(() => void (isNearTheEnd && onMore?.(false)), [isNearTheEnd, nodes]);

  function toggle({ path }) {
    const next = new Set(folded);
    if (!next.delete(path)) next.add(path);
    setFolded(next);
  }

  function onKeyDown(event) {
    const node = rows[active];
    if (!node) return;
    const isOpen = node.children.size > 0 && !folded.has(node.path);
    const move = (index) => rows[index] && onSelect(rows[index]);
    const action = {
      ArrowDown: () => move(active + 1),
      ArrowUp: () => move(active - 1),
      ArrowLeft: () => (isOpen ? toggle(node) : move(rows.indexOf(node.parent))),
      ArrowRight: () => (isOpen ? move(active + 1) : node.children.size && toggle(node)),
      Home: () => move(0),
      End: () => (onMore ? onMore(true) : move(rows.length - 1)),
      " ": () => onToggle?.(node.path),
    }[event.key];
    if (action) event.preventDefault();
    action?.();
  }

  function drawRow(index) {
    const node = rows[index];
    const { children, file } = node;
    const state = selection?.stateOf(node.path);
    const isFolder = children.size > 0;
    return html`
      <div
        key=${node.path}
        id=${index === active ? activeId : undefined}
        role="treeitem"
        class=${classes("tree-row", file?.kind, state)}
        style=${{ top: `${index * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px`, paddingLeft: `${8 + node.depth * INDENT}px` }}
        aria-level=${node.depth + 1}
        aria-posinset=${node.position}
        aria-setsize=${node.parent.children.size}
        aria-expanded=${isFolder ? !folded.has(node.path) : undefined}
        aria-selected=${index === active}
        aria-checked=${state && (state === "mixed" ? state : state === "accepted")}
        onClick=${() => (onSelect(node), isFolder && toggle(node))}
      >
        ${
          isFolder
            ? html`
                <${Icon} name="chevron" />
              `
            : html`
                <${KindMark} kind=${file.kind} />
              `
        }
        <span class="name">${inertLine(node.name)}${(isFolder || file.directory) && "/"}</span>
        ${
          isFolder &&
          !onMore &&
          html`
            <span class="muted">${number(node.count)}</span>
          `
        }
        ${
          node.isFlagged &&
          html`
            <span class="flag" role="img" aria-label="needs approval">
              <${Icon} name="shield" />
            </span>
          `
        }
        ${
          state &&
          html`
            <span class="tick" aria-hidden="true" onClick=${(event) => tick(event, node)}>
              <${Icon} name=${TICKS[state]} />
            </span>
          `
        }
      </div>
    `;
  }

  function tick(event, node) {
    event.stopPropagation();
    onToggle(node.path);
  }

  const first = Math.max(Math.floor(top / ROW_HEIGHT) - SPARE_ROWS, 0);
  const inView = Array.from(
    { length: Math.ceil(innerHeight / ROW_HEIGHT) + 2 * SPARE_ROWS },
    (_, n) => first + n,
  );
  const drawn = [...new Set([...inView, active])].filter((index) => index < rows.length);
  return html`
    <div
      ref=${element}
      class="tree"
      role=${rows.length ? "tree" : "group"}
      aria-label="Changed files"
      aria-activedescendant=${rows.length ? activeId : undefined}
      tabindex="0"
      onScroll=${(event) => setTop(event.currentTarget.scrollTop)}
      onKeyDown=${onKeyDown}
    >
      <div style=${{ height: `${rows.length * ROW_HEIGHT}px` }}>
        ${drawn.sort((a, b) => a - b).map(drawRow)}
      </div>
    </div>
  `;
}

// The changed files as a tree. Only the rows in view exist, so its size costs little.

import { useId, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { inertLine, number } from "../ui/format.js";
import { classes, html } from "../ui/html.js";
import { Icon } from "../ui/icon.js";
import { KindMark } from "./changes.js";

const ROW_HEIGHT = 28;
const INDENT = 14;
const SPARE_ROWS = 8;

/** Every node, depth first. One that is itself a change has its `entry`. */
export function nodesOf(entries) {
  const root = { children: new Map(), depth: -1, path: "" };
  for (const entry of entries) {
    const names = entry.label.split("/");
    let node = root;
    names.forEach((name, depth) => {
      // Two names that are not UTF-8 can read the same.
      const isTaken = depth === names.length - 1 && node.children.get(name)?.entry;
      const key = isTaken ? `${name}/${entry.index}` : name;
      if (!node.children.has(key)) {
        const child = { name, depth, path: `${node.path}/${key}`, parent: node, count: 0 };
        node.children.set(key, { ...child, children: new Map(), position: node.children.size + 1 });
      }
      node = node.children.get(key);
      node.count += entry.isDirectory ? 0 : 1;
      node.isFlagged ||= entry.concerns.length > 0;
    });
    node.entry = entry;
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

export function Tree({ nodes, selected, onSelect }) {
  const [folded, setFolded] = useState(new Set());
  const [top, setTop] = useState(0);
  const rows = useMemo(() => unfolded(nodes, folded), [nodes, folded]);
  const active = Math.max(rows.indexOf(selected), 0);
  const element = useRef();
  const activeId = useId();

  useLayoutEffect(() => {
    const { scrollTop, clientHeight } = element.current;
    const edge = active * ROW_HEIGHT;
    element.current.scrollTop = Math.min(
      Math.max(scrollTop, edge + ROW_HEIGHT - clientHeight),
      edge,
    );
  }, [selected]);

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
      End: () => move(rows.length - 1),
    }[event.key];
    if (action) event.preventDefault();
    action?.();
  }

  function drawRow(index) {
    const node = rows[index];
    const { children, entry } = node;
    const isFolder = children.size > 0;
    return html`
      <div
        key=${node.path}
        id=${index === active ? activeId : undefined}
        role="treeitem"
        class=${classes("tree-row", entry?.change.kind)}
        style=${{ top: `${index * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px`, paddingLeft: `${8 + node.depth * INDENT}px` }}
        aria-level=${node.depth + 1}
        aria-posinset=${node.position}
        aria-setsize=${node.parent.children.size}
        aria-expanded=${isFolder ? !folded.has(node.path) : undefined}
        aria-selected=${index === active}
        onClick=${() => (onSelect(node), isFolder && toggle(node))}
      >
        ${
          isFolder
            ? html`
                <${Icon} name="chevron" />
              `
            : html`
                <${KindMark} kind=${entry.change.kind} />
              `
        }
        <span class="name">${inertLine(node.name)}${(isFolder || entry.isDirectory) && "/"}</span>
        ${
          isFolder &&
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
      </div>
    `;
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
      role="tree"
      aria-label="Changed files"
      aria-activedescendant=${rows.length ? activeId : undefined}
      tabindex="0"
      autofocus
      onScroll=${(event) => setTop(event.currentTarget.scrollTop)}
      onKeyDown=${onKeyDown}
    >
      <div style=${{ height: `${rows.length * ROW_HEIGHT}px` }}>
        ${drawn.sort((a, b) => a - b).map(drawRow)}
      </div>
    </div>
  `;
}

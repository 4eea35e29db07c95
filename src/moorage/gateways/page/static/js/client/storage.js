import { Cell } from "./cell.js";

// A browser may refuse storage, or be full. The page then remembers things until it is closed.

function remembering(area) {
  const fallback = new Map();
  return {
    get(name) {
      if (fallback.has(name)) return fallback.get(name);
      try {
        return window[area].getItem(name);
      } catch {
        return null;
      }
    },
    set(name, value) {
      try {
        if (value) window[area].setItem(name, value);
        else window[area].removeItem(name);
        fallback.delete(name);
      } catch {
        fallback.set(name, value);
      }
    },
    clear() {
      fallback.clear();
      try {
        window[area].clear();
      } catch {
        // Then nothing was stored there.
      }
    },
  };
}

export const browserStore = remembering("localStorage");
export const tabStore = remembering("sessionStorage");

const cells = new Map();

/** The one cell of this name, whose value is kept in `store` as JSON. */
export function storedCell(store, name, initial) {
  if (!cells.has(name)) {
    const cell = new Cell(JSON.parse(store.get(name)) ?? initial);
    cell.watch((value) => cells.get(name) === cell && store.set(name, JSON.stringify(value)));
    cells.set(name, cell);
  }
  return cells.get(name);
}

// Another tab has written it.
addEventListener("storage", ({ key, newValue }) => {
  if (newValue) cells.get(key)?.set(JSON.parse(newValue));
});

/** Drop the key, the drafts and the comments. Only the theme stays. */
export function forgetEverything() {
  const theme = browserStore.get("theme");
  cells.clear();
  tabStore.clear();
  browserStore.clear();
  browserStore.set("theme", theme);
}

import { useLayoutEffect, useState } from "preact/hooks";

/** A value shared by the whole page, which components can watch. */
export class Cell {
  #watchers = new Set();

  constructor(value) {
    this.value = value;
  }

  set(value) {
    if (value === this.value) return;
    this.value = value;
    for (const watcher of [...this.#watchers]) watcher(value);
  }

  /** Returns the function that stops watching. */
  watch(watcher) {
    this.#watchers.add(watcher);
    return () => this.#watchers.delete(watcher);
  }
}

export function useCell(cell) {
  const [, rerender] = useState(cell.value);
  useLayoutEffect(() => {
    rerender(cell.value);
    return cell.watch(rerender);
  }, [cell]);
  return cell.value;
}

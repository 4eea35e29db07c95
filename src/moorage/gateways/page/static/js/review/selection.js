// Which files and hunks of a review are accepted. At first, all are.

const isWithin = (path, folder) => !folder || path === folder || path.startsWith(`${folder}/`);
const without = (map, folder) => new Map([...map].filter(([path]) => !isWithin(path, folder)));

/** It never changes. The choice nearest to a path holds for it, and "" stands for all. */
export class Selection {
  #paths;
  #hunks;

  /** `hunks` has `{ count, taken }` for each file that is accepted in part. */
  constructor(paths = new Map(), hunks = new Map()) {
    this.#paths = paths;
    this.#hunks = hunks;
  }

  get isWhole() {
    return this.stateOf("") === "accepted";
  }

  /** "accepted", "rejected" or "mixed". */
  stateOf(path) {
    const own = this.#accepts(path);
    const isMixed =
      [...this.#hunks.keys()].some((each) => isWithin(each, path)) ||
      [...this.#paths].some(([each, accepts]) => accepts !== own && isWithin(each, path));
    return isMixed ? "mixed" : own ? "accepted" : "rejected";
  }

  hasHunk(path, number) {
    return this.#hunks.get(path)?.taken.includes(number) ?? this.#accepts(path);
  }

  with(path, accepts) {
    const paths = without(this.#paths, path).set(path, accepts);
    return new Selection(paths, without(this.#hunks, path));
  }

  toggled(path) {
    return this.with(path, this.stateOf(path) !== "accepted");
  }

  withHunkToggled(path, number, count) {
    const numbers = Array.from({ length: count }, (_, index) => index + 1);
    const taken = numbers.filter((each) => this.hasHunk(path, each) !== (each === number));
    const next = this.with(path, taken.length > 0);
    if (taken.length > 0 && taken.length < count) next.#hunks.set(path, { count, taken });
    return next;
  }

  /** For a newer version of the changes, in which a hunk's number may mean another hunk. */
  withoutHunks() {
    return [...this.#hunks.keys()].reduce((all, path) => all.with(path, false), this);
  }

  /** As the server takes it. */
  get fields() {
    const hunks = [...this.#hunks].map(([path, { taken }]) => [path, taken]);
    return { paths: Object.fromEntries(this.#paths), hunks: Object.fromEntries(hunks) };
  }

  #accepts(path) {
    while (path && !this.#paths.has(path)) path = path.slice(0, Math.max(path.lastIndexOf("/"), 0));
    return this.#paths.get(path) ?? true;
  }
}

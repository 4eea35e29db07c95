// Reading a set of changes: the tree beside the diffs. The server lists them a page at a time.

import { useEffect, useLayoutEffect, useMemo, useState } from "preact/hooks";
import { useCell } from "../client/cell.js";
import { useResource } from "../client/resource.js";
import { browserStore, storedCell } from "../client/storage.js";
import { Button, IconButton, Prose, Unready } from "../ui/controls.js";
import { Dialog } from "../ui/dialog.js";
import { counted, listed, number } from "../ui/format.js";
import { html } from "../ui/html.js";
import { describeCounts } from "./changes.js";
import { SendComments } from "./comments.js";
import { Diffs } from "./diffs.js";
import { AcceptBox } from "./file-diff.js";
import { handleKey, KeysDialog } from "./keys.js";
import { see } from "./state.js";
import { nodesOf, Tree } from "./tree.js";

const FIRST_FILES = 240;
const MOST_FILES = 100_000;
const MAY_CHANGE = ["branch", "session", "turn"];
const THE_END = Symbol("The last file, once it is loaded");
const WIDE = matchMedia("(min-width: 700px)");

/**
 * `start` is the path to show first, and `parts` is what may be rejected: "hunks", "files" or
 * nothing. `foot` is given the server's listing, and returns the ways to answer.
 */
export function Review({ review, title, start, parts, foot, onClose }) {
  const [filter, setFilter] = useState({});
  const { listing, error, onMore, isStale, reload } = useListing(review, filter);
  const [isSplit, switchView] = useSplitView();
  const [hasHelp, setHelp] = useState(false);
  const selection = useCell(review.selection);
  const { nodes, files, selected, current, select, step } = useCursor(listing, start, onMore);
  const toggle = (path) => parts && review.selection.set(selection.toggled(path));
  const commands = {
    step,
    switchView,
    toggle: () => selected && toggle(selected.path),
    help: () => setHelp(true),
  };

  function loadMore(toTheEnd) {
    onMore(toTheEnd);
    if (toTheEnd) select({ path: THE_END });
  }

  const heading = html`
    <span class="muted summary">${listing && describeCounts(listing.counts)}</span>
    <${Button} tone="quiet view-switch" aria-pressed=${isSplit} onClick=${switchView}>
      Side by side
    <//>
    <${IconButton} icon="keyboard" tone="quiet keys-button" label="Keys" onClick=${commands.help} />
  `;
  const body = () => html`
    ${isStale &&
    html`
      <div class="callout warning stale" role="alert">
        <p>These changes have changed since you opened them.</p>
        <${Button} onClick=${reload}>Show the newest<//>
      </div>
    `}
    <div class="review-body">
      <div class="review-files">
        <${Filter} listing=${listing} filter=${filter} onChange=${setFilter}>
          ${parts &&
          html`
            <${AcceptBox} state=${selection.stateOf("")} onToggle=${() => toggle("")}>Accept all<//>
          `}
        <//>
        <${Tree}
          nodes=${nodes}
          selected=${selected}
          selection=${parts ? selection : undefined}
          onSelect=${select}
          onToggle=${toggle}
          onMore=${onMore && loadMore}
        />
      </div>
      <${Diffs}
        files=${files}
        total=${listing.total}
        current=${current}
        onStep=${step}
        review=${review}
        version=${listing.version}
        parts=${parts}
        isSplit=${isSplit}
      >
        <${Notes} listing=${listing} filter=${filter} onChange=${setFilter} />
      <//>
    </div>
    <div class="review-foot">
      ${foot?.(listing)}
      <${SendComments} review=${review} session=${listing.session} />
    </div>
  `;
  return html`
    <${Dialog}
      kind="review"
      title=${title}
      heading=${heading}
      onClose=${onClose}
      onKeyDown=${(event) => handleKey(event, commands)}
    >
      ${listing ? body() : html`<${Unready} error=${error} />`}
      ${hasHelp && html`<${KeysDialog} onClose=${() => setHelp(false)} />`}
    <//>
  `;
}

/** What is shown stays as it was first seen. If the changes move on, it `isStale` until `reload`. */
function useListing(review, filter) {
  const [limit, setLimit] = useState(FIRST_FILES);
  const [generation, setGeneration] = useState(0);
  const [adopted, setAdopted] = useState();
  // The fragment is not sent. It only makes this another resource.
  const path = `${review.url("", { ...filter, limit })}#${generation}`;
  const { value: listing, error, path: loaded } = useResource(path, { live: false, keep: true });
  const isWatched = listing && MAY_CHANGE.includes(review.subject.kind);
  const newest = useResource(isWatched && `${review.url("", { limit: 0 })}#${generation}`).value;
  const seen = useCell(review.seen);
  useLayoutEffect(() => {
    if (!listing || loaded !== path || adopted === generation) return;
    see(review, listing.version);
    setAdopted(generation);
  }, [listing, loaded]);

  const hasMore = listing && listing.files.length < Math.min(listing.total, MOST_FILES);
  const grow = (isAll) => setLimit(isAll ? MOST_FILES : Math.min(listing.files.length * 4, MOST_FILES));
  const hasMovedOn = [listing, newest].some((each) => each && each.version !== seen);
  return {
    listing,
    error,
    onMore: hasMore ? grow : undefined,
    isStale: adopted === generation && (hasMovedOn || seen === null),
    reload: () => setGeneration(generation + 1),
  };
}

/** The `selected` node of the tree, and the `current` file, which is the first from there on. */
function useCursor(listing, start, onMore) {
  const nodes = useMemo(() => nodesOf(listing?.files ?? []), [listing]);
  const files = useMemo(() => nodes.flatMap(({ file }) => file ?? []), [nodes]);
  const [path, setPath] = useState(start);
  const wanted = path ?? listing?.files[0]?.path;
  const selected =
    path === THE_END ? nodes.at(-1) : (nodes.find((node) => node.path === wanted) ?? nodes[0]);
  const current = nodes.slice(nodes.indexOf(selected)).find(({ file }) => file)?.file;
  const position = files.indexOf(current);
  useEffect(() => void (position > files.length - 30 && onMore?.(false)), [position, files]);
  return {
    nodes,
    files,
    selected,
    current,
    select: (node) => setPath(node.path),
    step: (by) => files[position + by] && setPath(files[position + by].path),
  };
}

/** A narrow screen has no room for two sides. */
function useSplitView() {
  const preference = storedCell(browserStore, "side-by-side", false);
  const [isWide, setWide] = useState(WIDE.matches);
  useEffect(() => {
    const update = () => setWide(WIDE.matches);
    WIDE.addEventListener("change", update);
    return () => WIDE.removeEventListener("change", update);
  }, []);
  function switchView() {
    // The line that has the focus is about to be replaced.
    document.activeElement.closest(".hunk, .file-diff")?.firstElementChild.focus();
    preference.set(!preference.value);
  }
  return [useCell(preference) && isWide, switchView];
}

const Filter = ({ listing, filter, onChange, children }) => html`
  <div class="review-filter">
    <input
      type="search"
      aria-label="Filter by path"
      placeholder="Filter by path"
      onInput=${({ currentTarget }) => onChange({ ...filter, match: currentTarget.value })}
    />
    ${(filter.flagged || (listing.flagged > 0 && listing.flagged < listing.total)) &&
    html`
      <label>
        <input
          type="checkbox"
          onChange=${({ currentTarget }) => onChange({ ...filter, flagged: currentTarget.checked })}
        />
        Flagged (${number(listing.flagged)})
      </label>
    `}
    ${children}
  </div>
`;

function Notes({ listing: { notes, folded, folds, total, counts }, filter, onChange }) {
  const nothing = describeCounts(counts) ? "No changed path matches the filter." : "Nothing differs.";
  return html`
    ${notes.map((note) => html`<p class="callout warning"><${Prose} text=${note} /></p>`)}
    ${folded > 0 &&
    html`
      <div class="callout folds">
        <p>
          ${`${counted(folded, "change")} to build output or git’s files, in ${listed(folds, 3)}.`}
        </p>
        <${Button} tone="small" onClick=${() => onChange({ ...filter, folded: !filter.folded })}>
          ${filter.folded ? "Fold away" : "Show them"}
        <//>
      </div>
    `}
    ${!total && html`<p class="loading">${nothing}</p>`}
  `;
}

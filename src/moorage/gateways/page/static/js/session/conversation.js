import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { useAction } from "../ui/action.js";
import { Button, Empty } from "../ui/controls.js";
import { html } from "../ui/html.js";
import { Spinner } from "../ui/icon.js";
import { VIEWS } from "./items.js";

const NEAR_THE_END = 60;

/**
 * `place` is `{ workspace, session }`. Each new `sought` scrolls to its `turn`, or to the end if it
 * names none.
 */
export function Conversation({ items, place, sought, isWorking, onEarlier }) {
  const scroller = useRef();
  const [isAtEnd, scrollToEnd] = useFollowing(scroller);
  const distanceFromEnd = useRef();
  const [readEarlier, isReading] = useAction(() => {
    distanceFromEnd.current = scroller.current.scrollHeight - scroller.current.scrollTop;
    return onEarlier();
  });

  // What the user was reading stays where it is when older items are put above it.
  useLayoutEffect(() => {
    if (distanceFromEnd.current)
      scroller.current.scrollTop = scroller.current.scrollHeight - distanceFromEnd.current;
    distanceFromEnd.current = undefined;
  }, [items[0]?.key]);

  useLayoutEffect(() => {
    const target =
      sought?.turn && scroller.current.querySelector(`[data-turn="${CSS.escape(sought.turn)}"]`);
    if (!target) return scrollToEnd();
    target.scrollIntoView();
    target.focus();
  }, [sought]);

  const last = items.at(-1);
  const isBusyInSight = last?.state === "streaming" || (last?.kind === "command" && !last.result);
  return html`
    <div ref=${scroller} class="conversation" role="region" aria-label="Conversation" tabindex="0">
      <div class="column">
        ${
          onEarlier &&
          html`
            <${Button} tone="quiet earlier" isBusy=${isReading} onClick=${readEarlier}>
              Show earlier
            <//>
          `
        }
        ${
          !items.length &&
          html`
            <${Empty} icon="message" title="Nothing here yet"><p>Describe a task below.</p><//>
          `
        }
        ${items.map(
          (item) => html`
            <${Item} key=${item.key} item=${item} place=${place} />
          `,
        )}
        ${
          isWorking &&
          !isBusyInSight &&
          html`
            <p class="working">
              <${Spinner} />
              Working…
            </p>
          `
        }
      </div>
    </div>
    ${
      !isAtEnd &&
      html`
        <div class="to-end"><${Button} onClick=${scrollToEnd}>Jump to the latest<//></div>
      `
    }
  `;
}

function Item({ item, place }) {
  return useMemo(
    () => html`
      <div class="item" data-turn=${item.turn} tabindex="-1">
        <${VIEWS[item.kind]} item=${item} place=${place} />
      </div>
    `,
    [item],
  );
}

/** Keep the end in view as content grows, until the user scrolls up. */
function useFollowing(scroller) {
  const [isAtEnd, setAtEnd] = useState(true);
  const isFollowing = useRef(true);
  const follow = (value) => setAtEnd((isFollowing.current = value));

  function scrollToEnd() {
    follow(true);
    scroller.current.scrollTop = scroller.current.scrollHeight;
  }

  useLayoutEffect(() => {
    const element = scroller.current;
    let lastTop = 0;
    function update() {
      const isNear = element.scrollHeight - element.scrollTop - element.clientHeight < NEAR_THE_END;
      if (isNear || element.scrollTop < lastTop) follow(isNear);
      lastTop = element.scrollTop;
    }
    element.addEventListener("scroll", update);
    const observer = new ResizeObserver(() => {
      if (isFollowing.current) scrollToEnd();
      lastTop = element.scrollTop;
    });
    observer.observe(element);
    observer.observe(element.firstElementChild);
    return () => observer.disconnect();
  }, []);
  return [isAtEnd, scrollToEnd];
}

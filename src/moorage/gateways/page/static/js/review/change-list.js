import { number } from "../ui/format.js";
import { html } from "../ui/html.js";
import { FileName, Flags, KindMark } from "./changes.js";

export const LISTED_CHANGES = 5;

/** A few `files` of `total`. `onOpen` is given the path of the one that is chosen. */
export const ChangeList = ({ files, total, onOpen }) => html`
  <ul class="change-list">
    ${files.map(
      (file) => html`
        <li>
          <button type="button" onClick=${() => onOpen(file.path)}>
            <${KindMark} kind=${file.kind} />
            <${FileName} file=${file} />
            <${Flags} file=${file} />
          </button>
        </li>
      `,
    )}
    ${total > files.length &&
    html`
      <li>
        <button type="button" class="more" onClick=${() => onOpen()}>
          and ${number(total - files.length)} more
        </button>
      </li>
    `}
  </ul>
`;

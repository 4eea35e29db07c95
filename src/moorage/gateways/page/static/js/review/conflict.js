import { useRights } from "../client/rights.js";
import { Prose } from "../ui/controls.js";
import { FormDialog } from "../ui/dialog.js";
import { inert, inertLine, number } from "../ui/format.js";
import { html } from "../ui/html.js";

const SHOWN_FILES = 20;
const CHOICES = {
  current: "Keep what the folder has now",
  incoming: "Take the incoming change",
  both: "Keep both, between conflict markers",
};

/** Both sides of the conflict in `error`. `onKeep` is given the side that the user chooses. */
export function ConflictDialog({ error: { files, message }, onKeep, onClose }) {
  const isAllText = files.every(({ sides }) => sides.every(({ line }) => line !== null));
  const mayOverwrite = useRights().approve && files.length > 0;
  const offered = { current: true, incoming: mayOverwrite, both: mayOverwrite && isAllText };
  const drawChoice = ([keep, words]) =>
    offered[keep] &&
    html`<label><input type="radio" name="keep" value=${keep} required />${words}</label>`;
  return html`
    <${FormDialog}
      title="Resolve the conflict"
      kind="wide"
      action="Resolve"
      onSubmit=${({ keep }) => onKeep(keep)}
      onClose=${onClose}
    >
      ${files.length
        ? html`
            <div class="conflicts" tabindex="0" role="group" aria-label="Both sides" autofocus>
              ${files.slice(0, SHOWN_FILES).map(drawFile)}
              ${files.length > SHOWN_FILES &&
              html`<p>And ${number(files.length - SHOWN_FILES)} more files.</p>`}
            </div>
          `
        : html`<p><${Prose} text=${message} /></p>`}
      <fieldset class="choices">
        <legend>Nothing has been changed yet. Where the two overlap:</legend>
        ${Object.entries(CHOICES).map(drawChoice)}
      </fieldset>
    <//>
  `;
}

const drawFile = ({ path, reason, sides }) => html`
  <h3><code>${inertLine(path)}</code>${` ${inertLine(reason)}`}</h3>
  ${sides.map(
    ({ line, current, incoming }) => html`
      <div class="sides">
        ${drawSide("current", line ? `In the folder, line ${line}` : "In the folder", current)}
        ${drawSide("incoming", "Incoming", incoming)}
      </div>
    `,
  )}
`;

const drawSide = (name, caption, text) => html`
  <figure class=${name}>
    <figcaption>${caption}</figcaption>
    <pre>${text ? inert(text) : html`<em>No lines</em>`}</pre>
  </figure>
`;

// Images that go with a message.

import { IconButton } from "../ui/controls.js";
import { inertLine } from "../ui/format.js";
import { html } from "../ui/html.js";
import { Picture } from "../ui/picture.js";

export const MOST_IMAGES = 10;
const LARGEST_BYTES = 3_750_000;
const LONGEST_SIDE = 2560;
const ACCEPTED = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/** A file as the server accepts it. A large photo is scaled down, and another format converted. */
export async function asAttachment(file) {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error(`${inertLine(file.name)} is not an image. To add a file, use Files.`);
  });
  if (ACCEPTED.includes(file.type) && file.size <= LARGEST_BYTES) return file;
  const scale = Math.min(LONGEST_SIDE / Math.max(bitmap.width, bitmap.height), 1);
  const size = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
  const context = new OffscreenCanvas(...size).getContext("2d");
  context.fillStyle = "white"; // JPEG has no transparency.
  context.fillRect(0, 0, ...size);
  context.drawImage(bitmap, 0, 0, ...size);
  const content = await context.canvas.convertToBlob({ type: "image/jpeg", quality: 0.8 });
  return new File([content], file.name, content);
}

export const base64Of = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.slice(reader.result.indexOf(",") + 1));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });

export const Attachments = ({ images, onChange }) =>
  images.length > 0 &&
  html`
    <ul class="attachments">
      ${images.map(
        (image) => html`
          <li>
            <${Picture} content=${image} alt=${inertLine(image.name)} />
            <${IconButton}
              icon="close"
              tone="quiet small"
              label="Remove ${inertLine(image.name)}"
              onClick=${() => onChange(images.filter((each) => each !== image))}
            />
          </li>
        `,
      )}
    </ul>
  `;

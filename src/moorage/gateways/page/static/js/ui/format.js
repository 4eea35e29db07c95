// Control characters, and the marks that reorder or hide text on screen.
const UNSEEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069]/g;

const spelledOut = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Text that cannot pass for something other than what it is. */
export const inert = (text) => text.replaceAll("\r\n", "\n").replace(UNSEEN, spelledOut);

export const inertLine = (text) =>
  inert(text.replaceAll("\r", "\\r").replaceAll("\n", "\\n").replaceAll("\t", "\\t"));

export const number = (value) => value.toLocaleString("en");

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** The first few names, and how many more there are. */
export function listed(names, limit = 10) {
  const shown = names.slice(0, limit).map(inertLine).join(", ");
  return names.length > limit ? `${shown} and ${number(names.length - limit)} more` : shown;
}

export const compact = (value) => value.toLocaleString("en", { notation: "compact" });

export function byteSize(size) {
  if (size < 1000) return counted(size, "byte");
  const power = Math.min(Math.floor(Math.log10(size) / 3), 4);
  return `${(size / 1000 ** power).toFixed(1)} ${["kB", "MB", "GB", "TB"][power - 1]}`;
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${Number(seconds.toFixed(1))} s`;
  return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}

const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

/** The time of day if that is today, and otherwise the date. */
export function when(time) {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? TIME : DATE).format(date);
}

export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

export const dollars = (cost) => (cost > 0 && cost < 0.01 ? "<$0.01" : `$${cost.toFixed(2)}`);

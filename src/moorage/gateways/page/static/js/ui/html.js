import htm from "htm";
import { h } from "preact";

/** Templates make elements, not markup: a value in one can only become text or an attribute. */
export const html = htm.bind(h);

export const classes = (...names) => names.filter(Boolean).join(" ");

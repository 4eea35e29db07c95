import { html } from "./html.js";

const RING = "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0";
const PATHS = {
  alert: "M12 4 2.5 20h19zM12 10v4m0 3v.01",
  bell: "M6 17v-6a6 6 0 0 1 12 0v6l1.5 1.5h-15zm4 4h4",
  branch: "M7 8v8m0 0a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5M7 3a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5m10 2a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5m0 5c0 4-10 1-10 6",
  check: "m5 12.5 4.5 4.5L19 7.5",
  chevron: "m9 6 6 6-6 6",
  clock: `${RING}M12 7v5l3 2`,
  close: "M6 6l12 12M18 6 6 18",
  copy: "M9 9h11v11H9zM15 9V4H4v11h5",
  device: "M8 3h8a2 2 0 0 1 2 2v14a2 2 0 0 1-2 2H8a2 2 0 0 1-2-2V5a2 2 0 0 1 2-2m3 14.5h2",
  diff: "M14 3H6v18h12V7zM9.5 10.5h5M12 8v5m-2.5 3.5h5",
  download: "M12 4v11m-5-5 5 5 5-5M5 20h14",
  edit: "M4 20h4L19.5 8.5l-4-4L4 16zM13.5 6.5l4 4",
  exit: "M10 4H5v16h5m5-12 4 4-4 4m4-4H9",
  file: "M14 3H6v18h12V7zm0 0v4h4",
  folder: "M3 6a1 1 0 0 1 1-1h5l2 3h9a1 1 0 0 1 1 1v9a1 1 0 0 1-1 1H4a1 1 0 0 1-1-1z",
  fork: "M9 18.5a2.5 2.5 0 1 1-2.5-2.5A2.5 2.5 0 0 1 9 18.5M6.5 16V3M20 6.5A2.5 2.5 0 1 1 17.5 4 2.5 2.5 0 0 1 20 6.5M17.5 9c0 6-4 9.5-8.5 9.5",
  globe: `${RING}M3 12h18M12 3c-5 5-5 13 0 18 5-5 5-13 0-18`,
  image: "M4 5h16v14H4zm0 11 5-5 4 4 2-2 5 5M15.5 9v.01",
  keyboard: "M3 6h18v12H3zm4 4v.01M12 10v.01M17 10v.01M8 14h8",
  link: "M10 14l4-4M8 11l-2.5 2.5a3.5 3.5 0 0 0 5 5L13 16m3-3 2.5-2.5a3.5 3.5 0 0 0-5-5L11 8",
  menu: "M4 7h16M4 12h16M4 17h16",
  message: "M4 5h16v11H10l-4 4v-4H4z",
  minus: "M6 12h12",
  pause: "M9 6v12m6-12v12",
  plus: "M12 5v14M5 12h14",
  redo: "m15 5 5 5-5 5m5-5H9a5 5 0 0 0 0 10h3",
  send: "M12 19V5m-6 6 6-6 6 6",
  shield: "M12 3 5 6v6c0 4 3 7.5 7 9 4-1.5 7-5 7-9V6zm0 5v4.5m0 3v.01",
  stop: `${RING}M9.5 9.5h5v5h-5z`,
  terminal: "m5 7 5 5-5 5m8 0h6",
  theme: `${RING}M12 3v18m0-14h7m-7 5h9m-9 5h7`,
  undo: "m9 5-5 5 5 5m-5-5h11a5 5 0 0 1 0 10h-3",
  upload: "M12 15V4M7 9l5-5 5 5M5 20h14",
};

export const Icon = ({ name }) => html`
  <svg class="icon" data-icon=${name} viewBox="0 0 24 24" aria-hidden="true">
    <path d=${PATHS[name]} />
  </svg>
`;

export const Spinner = () => html`
  <span class="spinner" aria-hidden="true" />
`;

export const Logo = ({ size, alt = "" }) => html`
  <img src=${import.meta.resolve("../../icon.svg")} alt=${alt} width=${size} height=${size} />
`;

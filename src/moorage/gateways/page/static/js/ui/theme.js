import { Cell } from "../client/cell.js";
import { browserStore } from "../client/storage.js";

const THEMES = ["system", "light", "dark"];

export const theme = new Cell(browserStore.get("theme") ?? "system");

export function applyTheme() {
  document.documentElement.dataset.theme = theme.value;
}

export function nextTheme() {
  theme.set(THEMES[(THEMES.indexOf(theme.value) + 1) % THEMES.length]);
  browserStore.set("theme", theme.value);
  applyTheme();
}

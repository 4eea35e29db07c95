import { render } from "preact";
import { signInFromLink } from "./client/sign-in.js";
import { ignoreDoubleClicks } from "./ui/action.js";
import { html } from "./ui/html.js";
import { applyTheme } from "./ui/theme.js";
import { App } from "./views/app.js";

applyTheme();
ignoreDoubleClicks();
await signInFromLink();
addEventListener("hashchange", signInFromLink);
render(
  html`
    <${App} />
  `,
  document.getElementById("app"),
);

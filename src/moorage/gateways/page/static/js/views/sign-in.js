import { useEffect } from "preact/hooks";
import { connection } from "../client/api.js";
import { useCell } from "../client/cell.js";
import { signIn, signInFailure } from "../client/sign-in.js";
import { Button, Prose } from "../ui/controls.js";
import { Field } from "../ui/dialog.js";
import { html } from "../ui/html.js";
import { Logo } from "../ui/icon.js";

export function SignIn() {
  const failure = useCell(signInFailure);
  useEffect(() => {
    document.title = "Sign in · Moorage";
    // Signing in in another tab counts for this one too.
    const check = ({ key, newValue }) => key === "key" && newValue && connection.set("online");
    addEventListener("storage", check);
    return () => removeEventListener("storage", check);
  }, []);
  function submit(event) {
    event.preventDefault();
    signIn(event.currentTarget.elements.token.value);
  }
  return html`
    <main class="alone">
      <form class="sign-in" onSubmit=${submit}>
        <${Logo} size="44" />
        <h1>Sign in to Moorage</h1>
        <p class="muted">
          <${Prose} text="Open the link that \`moorage serve\` printed, or paste its token here." />
        </p>
        <${Field} label="Token" name="token" type="password" required />
        ${
          failure &&
          html`
            <p class="callout danger" role="alert"><${Prose} text=${failure} /></p>
          `
        }
        <${Button} type="submit" tone="primary">Sign in<//>
      </form>
    </main>
  `;
}

import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { signIn, token, TOKEN_PATTERN } from "../api/access.ts";
import { Button } from "../ui/button.tsx";
import { Field } from "../ui/field.tsx";
import "./sign-in.css";

export function SignIn(): VNode {
  const input = useRef<HTMLInputElement>(null);
  const [error, setError] = useState(token.get() === null ? undefined : "The server did not accept that token.");
  useEffect(() => {
    document.title = "Sign in · Batchwright";
    input.current?.focus();
  }, []);

  const submit = (event: Event): void => {
    event.preventDefault();
    const typed = input.current?.value.trim() ?? "";
    if (TOKEN_PATTERN.test(typed)) signIn(typed);
    else setError(typed === "" ? "Enter the token." : "A token has only plain letters, digits and punctuation.");
  };

  return (
    <main class="sign-in">
      <form class="card stack" onSubmit={submit}>
        <div class="brand">
          <img src="icon.svg" alt="" width="22" height="22" />
          Batchwright
        </div>
        <div>
          <h1>This server needs a token</h1>
          <p class="faint">Whoever started it has the token. It is kept until you close this tab.</p>
        </div>
        <Field label="Token" error={error}>
          {(attributes) => (
            <input
              ref={input}
              class="input"
              type="password"
              autoComplete="current-password"
              onInput={() => setError(undefined)}
              {...attributes}
            />
          )}
        </Field>
        <Button kind="primary" submits>
          Sign in
        </Button>
      </form>
    </main>
  );
}

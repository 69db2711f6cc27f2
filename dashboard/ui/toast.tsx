import type { VNode } from "preact";
import type { RequestError } from "../api/client.ts";
import { route } from "../browser/route.ts";
import { store, useStore } from "../browser/store.ts";
import { Button } from "./button.tsx";
import { Refusal } from "./refusal.tsx";
import "./toast.css";

const shown = store<RequestError | null>(null);
route.subscribe(() => shown.set(null));

/** Tells why a button did nothing, until that is dismissed or the page is left. */
export const showError = shown.set;

export function Toast(): VNode | null {
  const error = useStore(shown);
  const dismiss = <Button kind="quiet" icon="close" label="Dismiss" onClick={() => shown.set(null)} />;
  return (
    error && (
      <div class="toast">
        <Refusal error={error} action={dismiss} />
      </div>
    )
  );
}

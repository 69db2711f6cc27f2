import type { VNode } from "preact";
import type { RequestError } from "../api/client.ts";
import { tasksBegun } from "../api/use-task.ts";
import { href, route } from "../browser/route.ts";
import { store, useStore } from "../browser/store.ts";
import { Button } from "./button.tsx";
import { Notice } from "./notice.tsx";
import { Refusal } from "./refusal.tsx";
import "./toast.css";

/** It stays until it is dismissed, the page is left, or something else is tried. */
const shown = store<VNode | null>(null);
const hide = (): void => shown.set(null);
route.subscribe(hide);
tasksBegun.subscribe(hide);

const dismiss = (): VNode => <Button kind="quiet" icon="close" label="Dismiss" onClick={hide} />;

/** Tells why a button did nothing. */
export function showError(error: RequestError): void {
  shown.set(<Refusal error={error} action={dismiss()} />);
}

export function showStarted(job: string, id: number): void {
  shown.set(
    <Notice tone="good" urgent action={dismiss()}>
      {job} has started. <a href={href(["executions", id])}>Open execution #{id}</a>
    </Notice>,
  );
}

export function Toast(): VNode | null {
  const notice = useStore(shown);
  return notice && <div class="toast">{notice}</div>;
}

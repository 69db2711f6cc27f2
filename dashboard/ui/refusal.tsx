import type { ComponentChildren, VNode } from "preact";
import type { RequestError } from "../api/client.ts";
import { href } from "../browser/route.ts";
import { Notice } from "./notice.tsx";

/** Why the server would not do something, with a link to the execution that stands in the way. */
export function Refusal({
  error,
  action,
}: {
  readonly error: RequestError;
  readonly action?: ComponentChildren;
}): VNode {
  const id = error.details?.executionId;
  return (
    <Notice tone="bad" urgent action={action}>
      {error.message} {typeof id === "number" && <a href={href(["executions", id])}>Open execution #{id}</a>}
    </Notice>
  );
}

import type { ComponentChildren, VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { RequestError } from "../api/client.ts";
import type { ExecutionSummary, Info } from "../api/types.ts";
import { PACE, useLive } from "../api/use-live.ts";
import { href } from "../browser/route.ts";
import { Notice } from "./notice.tsx";
import { isActive } from "./status.tsx";

interface RefusalProps {
  readonly error: RequestError;
  readonly action?: ComponentChildren;
}

/** Why the server would not do something, with a link to the execution that stands in the way. A cause that passes is watched. */
export function Refusal({ error, action }: RefusalProps): VNode {
  const [passed, setPassed] = useState<RequestError>();
  const id = error.details?.executionId;
  const cause = passingCause(error);
  const link = typeof id === "number" && <a href={href(["executions", id])}>Open execution #{id}</a>;
  if (cause && passed === error) {
    return (
      <Notice tone="neutral" action={action}>
        {cause.afterwards} {link}
      </Notice>
    );
  }
  return (
    <Notice tone="bad" urgent action={action}>
      {error.message} {link}
      {cause && <Watch cause={cause} onPassed={() => setPassed(error)} />}
    </Notice>
  );
}

interface PassingCause {
  readonly path: string;
  /** Given the answer for `path`. */
  hasPassed(answer: Partial<Info & ExecutionSummary>): boolean;
  readonly afterwards: string;
}

function passingCause({ status, details, isOutage }: RequestError): PassingCause | undefined {
  if (status === 401) {
    return { path: "info", hasPassed: () => true, afterwards: "Nothing was done, since you had to sign in again." };
  }
  if (details?.code === "READ_ONLY") {
    const afterwards = "Nothing was done, since the server was read-only. It no longer is.";
    return { path: "info", hasPassed: ({ readOnly }) => !readOnly, afterwards };
  }
  if (details?.code === "ALREADY_RUNNING" && details.executionId !== null) {
    const afterwards = "Nothing was started, since it was running. It no longer is.";
    return {
      path: `executions/${details.executionId}`,
      hasPassed: ({ state }) => !state || !isActive(state),
      afterwards,
    };
  }
  if (!isOutage || details?.code === "START_TIMEOUT") return undefined;
  const afterwards = "The server is back. It was away, so see whether this was done before you try again.";
  return { path: "executions?limit=1", hasPassed: () => true, afterwards };
}

function Watch({ cause, onPassed }: { readonly cause: PassingCause; readonly onPassed: () => void }): null {
  const { data } = useLive<Partial<Info & ExecutionSummary>>(cause.path, PACE.steady);
  const hasPassed = data !== undefined && cause.hasPassed(data);
  useEffect(() => {
    if (hasPassed) onPassed();
  }, [hasPassed, onPassed]);
  return null;
}

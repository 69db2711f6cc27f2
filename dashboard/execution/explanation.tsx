import type { VNode } from "preact";
import { useIsReadOnly } from "../api/info.ts";
import type { ExecutionDetail, ExecutionSummary } from "../api/types.ts";
import { href } from "../browser/route.ts";
import { counted } from "../format/numbers.ts";
import { Ago } from "../ui/time.tsx";

/** Why an execution is not going on, where no error says so. */
export function Explanation({ execution }: { readonly execution: ExecutionSummary }): VNode {
  const { state, owner, exitMessage } = execution;
  if (owner && (state === "CRASHED" || state === "SILENT")) {
    return (
      <>
        Process {owner.pid} on {owner.host} {state === "CRASHED" ? "has died" : "has gone silent"}. It was last heard of{" "}
        <Ago time={owner.lastSeen} />. A restart resumes from the last commit.
      </>
    );
  }
  if (exitMessage !== "") return <>{exitMessage}</>;
  return <>{state === "STOPPED" ? "It was stopped, and a restart goes on from there." : "No reason was recorded."}</>;
}

/** Leads to the errors other than the one that is shown. */
export function MoreErrors({ execution: { id, failures } }: { readonly execution: ExecutionDetail }): VNode | null {
  if (failures.length < 2) return null;
  return (
    <p>
      <a href={href(["executions", id], { tab: "errors" })}>{counted(failures.length - 1, "more error")}</a>
    </p>
  );
}

/** Tells why there is no button to restart with. */
export function RestartHint({
  execution: { id, actions, isLatest, state, parameters },
}: {
  readonly execution: ExecutionSummary;
}): VNode | null {
  const isReadOnly = useIsReadOnly();
  if (isReadOnly !== false || !isLatest || state === "ABANDONED" || actions.includes("restart")) return null;
  const unstored = parameters.find(({ type }) => type === "redacted");
  if (unstored) {
    return (
      <p class="faint">
        The secret in <code>{unstored.name}</code> was not stored. To resume, launch it again with the same parameters.
      </p>
    );
  }
  return (
    <p class="faint">
      This server cannot restart it. If the job is restartable, run <code>batchwright restart {id}</code> where its file
      is.
    </p>
  );
}

import type { VNode } from "preact";
import { useIsReadOnly } from "../api/info.ts";
import type { ExecutionDetail, ExecutionSummary, MainFailure } from "../api/types.ts";
import { href } from "../browser/route.ts";
import { ExecutionLink } from "../executions/links.tsx";
import { counted } from "../format/numbers.ts";
import { Notice } from "../ui/notice.tsx";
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

/** Says whose failure it is, if that is not the execution's own. */
export function FailureOrigin({
  failure,
  of,
}: {
  readonly failure: MainFailure;
  readonly of: ExecutionDetail;
}): VNode | null {
  const { job, executionId } = failure;
  if (executionId === of.id) return null;
  return (
    <p class="faint">
      {executionId < of.id ? (
        "In the earlier attempt"
      ) : (
        <>
          In the nested job <strong>{job}</strong>
        </>
      )}{" "}
      <ExecutionLink id={executionId} />
    </p>
  );
}

/** The nested jobs that have not completed, where no failure leads to them. */
export function UnfinishedNested({ execution: { steps } }: { readonly execution: ExecutionDetail }): VNode {
  return (
    <>
      {steps.map(
        ({ state, name, nestedJob, nestedExecutionId }) =>
          state !== "COMPLETED" &&
          nestedExecutionId !== null && (
            <span class="own-line faint">
              Step <strong>{name}</strong> was in the nested job <strong>{nestedJob}</strong>{" "}
              <ExecutionLink id={nestedExecutionId} />
            </span>
          ),
      )}
    </>
  );
}

const MOST_NAMED = 3;

/** Says which counts are only a lower bound. */
export function ProvisionalCounts({ execution }: { readonly execution: ExecutionDetail }): VNode | null {
  const steps = execution.provisional.map(({ step }) => step);
  if (steps.length === 0) return null;
  return (
    <Notice tone="warn">
      The counts of <strong>{steps.slice(0, MOST_NAMED).join(", ")}</strong>
      {steps.length > MOST_NAMED && " and others"} may be too low. The last commits are known only to the business
      database, and are counted here once a restart has asked it.
    </Notice>
  );
}

/** Leads to the errors other than those that are shown. */
export function MoreErrors({ execution }: { readonly execution: ExecutionDetail }): VNode | null {
  const { id, failures, mainFailures } = execution;
  // A nested job's failures are shown in the place of its step's.
  const more = failures.length - mainFailures.filter(({ executionId }) => executionId >= id).length;
  if (more < 1) return null;
  return (
    <p>
      <a href={href(["executions", id], { tab: "errors" })}>{counted(more, "more error")}</a>
    </p>
  );
}

/** Each lock that an execution waits for, and who holds it. */
export function AwaitedLocks({ execution: { waitsFor } }: { readonly execution: ExecutionSummary }): VNode {
  return (
    <>
      {waitsFor.map(({ resource, step, holders }) => (
        <span class="own-line">
          {step === null ? (
            "It"
          ) : (
            <>
              Step <strong>{step}</strong>
            </>
          )}{" "}
          waits for the lock{" "}
          <a href={href(["locks"])}>
            <code>{resource}</code>
          </a>
          {holders.map(({ job, executionId }, index) => (
            <>
              {index === 0 ? ", held by " : " and "}
              <strong>{job}</strong> <ExecutionLink id={executionId} />
            </>
          ))}
          .
        </span>
      ))}
    </>
  );
}

/** Tells why there is no button to restart with. */
export function RestartHint({
  execution: { id, actions, isLatest, state, parameters, outer },
}: {
  readonly execution: ExecutionSummary;
}): VNode | null {
  const isReadOnly = useIsReadOnly();
  if (isReadOnly !== false || !isLatest || state === "ABANDONED" || actions.includes("restart")) return null;
  if (outer && actions.length === 0) {
    return (
      <p class="faint">
        It is restarted or abandoned only with <strong>{outer.job}</strong> <ExecutionLink id={outer.executionId} />.
      </p>
    );
  }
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

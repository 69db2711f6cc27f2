import type { VNode } from "preact";
import type { ExecutionSummary, Run } from "../api/types.ts";
import { duration } from "../format/times.ts";
import { Badge, StatusBadge } from "../ui/status.tsx";
import type { Column } from "../ui/table.tsx";
import { Moment } from "../ui/time.tsx";
import { ExecutionLink } from "./links.tsx";

type Ended = Run & { readonly exitCode: string } & Partial<Pick<ExecutionSummary, "waitsFor">>;

/** The state, and the exit code or a wait for a lock where that says more. */
export function Outcome({ of: { state, status, exitCode, endTime, waitsFor = [] } }: { readonly of: Ended }): VNode {
  return (
    <>
      <StatusBadge status={state} />{" "}
      {endTime !== null && exitCode !== status && exitCode !== "" && <Badge>{exitCode}</Badge>}
      {waitsFor.length > 0 && (
        <Badge tone="warn" icon="waiting">
          Waits for a lock
        </Badge>
      )}
    </>
  );
}

export const NUMBER: Column<Run> = {
  title: "Execution",
  phone: "heading",
  cell: ({ id }) => <ExecutionLink id={id} leadsRow />,
};
export const OUTCOME: Column<Ended> = { title: "Status", phone: "heading", cell: (run) => <Outcome of={run} /> };
export const STARTED: Column<Run> = { title: "Started", cell: (run) => <Moment time={run.startTime} /> };
export const DURATION: Column<Run> = { title: "Duration", kind: "number", cell: (run) => duration(run.duration) };

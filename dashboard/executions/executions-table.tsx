import type { VNode } from "preact";
import type { ExecutionSummary, Page } from "../api/types.ts";
import { PACE } from "../api/use-live.ts";
import { isActive } from "../ui/status.tsx";
import { Table, type Column } from "../ui/table.tsx";
import { RunLink } from "./links.tsx";
import { ParameterChips } from "./parameter-chips.tsx";
import { DURATION, NUMBER, OUTCOME, STARTED } from "./run-columns.tsx";

const COLUMNS: readonly Column<ExecutionSummary>[] = [
  OUTCOME,
  {
    title: "Parameters",
    kind: "fill",
    phone: "line",
    cell: ({ parameters }) => <ParameterChips parameters={parameters} />,
  },
  STARTED,
  DURATION,
];

const NAMED: Column<ExecutionSummary> = {
  title: "Execution",
  phone: "heading",
  cell: ({ job, id }) => <RunLink job={job} id={id} />,
};

interface ExecutionsTableProps {
  readonly executions: readonly ExecutionSummary[];
  readonly ofOneJob?: boolean;
}

export function ExecutionsTable({ executions, ofOneJob }: ExecutionsTableProps): VNode {
  return (
    <Table
      label="Executions"
      columns={[ofOneJob ? NUMBER : NAMED, ...COLUMNS]}
      rows={executions}
      keyOf={({ id }) => id}
    />
  );
}

export function paceOfList({ items }: Page<ExecutionSummary>): number {
  return items.some(({ state }) => isActive(state)) ? PACE.quick : PACE.steady;
}

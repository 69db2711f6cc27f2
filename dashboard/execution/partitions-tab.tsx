import type { VNode } from "preact";
import type { ExecutionDetail, Partition, PartitionState, StepRun } from "../api/types.ts";
import { filterBy, href, route } from "../browser/route.ts";
import { useStore } from "../browser/store.ts";
import { ShareBar } from "../charts/share-bar.tsx";
import { ExecutionLink } from "../executions/links.tsx";
import { counted } from "../format/numbers.ts";
import { duration } from "../format/times.ts";
import { ProcessName } from "../resources/process-name.tsx";
import { Card } from "../ui/card.tsx";
import { Select } from "../ui/controls.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Empty } from "../ui/notice.tsx";
import { Pager } from "../ui/pager.tsx";
import { STATUS_LOOKS, StatusBadge } from "../ui/status.tsx";
import { Nothing, Table, type Column } from "../ui/table.tsx";
import { countColumns } from "./steps-table.tsx";
import { stepChoices, type TabProps } from "./tab.ts";
import { usePartitions } from "./use-partitions.ts";

const STATUSES: readonly PartitionState[] = [
  "COMPLETED",
  "FAILED",
  "CRASHED",
  "SILENT",
  "STOPPED",
  "STARTED",
  "WAITING",
  "PENDING",
];
const STATUS_CHOICES = [
  { value: "", label: "Any status" },
  ...STATUSES.map((value) => ({ value, label: STATUS_LOOKS[value].label })),
];

const COLUMNS: readonly Column<Partition>[] = [
  {
    title: "Partition",
    phone: "heading",
    cell: ({ name }) => (
      <span class="name" title={name}>
        {name}
      </span>
    ),
  },
  { title: "Status", phone: "heading", cell: ({ state }) => <StatusBadge status={state} /> },
  { title: "Values", kind: "fill", phone: "line", cell: (partition) => <ValuesAndCause partition={partition} /> },
  { title: "Process", phone: "hidden", cell: ({ owner }) => (owner ? <ProcessName process={owner} /> : <Nothing />) },
  ...countColumns((partition: Partition) => partition.totals).filter(
    ({ title }) => !["Commits", "Rollbacks"].includes(title),
  ),
  {
    title: "Last run",
    phone: "hidden",
    cell: ({ executionId }) => (executionId === null ? <Nothing /> : <ExecutionLink id={executionId} />),
  },
  { title: "Duration", kind: "number", cell: ({ run }) => (run ? duration(run.duration) : <Nothing />) },
];

function ValuesAndCause({ partition: { values, exitMessage, executionId } }: { readonly partition: Partition }): VNode {
  return (
    <>
      <code title={values}>{values}</code>
      {exitMessage !== "" && executionId !== null && (
        <p class="partition-cause">
          <a href={href(["executions", executionId], { tab: "errors" })}>{exitMessage}</a>
        </p>
      )}
    </>
  );
}

/** The last run of each partitioned step, in this attempt or one before it. */
export function partitionedSteps({ earlierSteps, steps }: ExecutionDetail): StepRun[] {
  const runs = [...earlierSteps, ...steps].filter(({ partitions }) => partitions !== null);
  return [...new Map(runs.map((run) => [run.name, run])).values()];
}

export function PartitionsTab({ execution }: TabProps): VNode {
  const { query } = useStore(route);
  const steps = partitionedSteps(execution);
  const step = steps.findLast(({ name }) => name === query.get("step")) ?? steps.at(-1);
  const status = query.get("status") ?? "";
  const live = usePartitions(execution, { step: step?.name, state: status, cursor: query.get("cursor") });
  const choices = stepChoices(steps.map(({ name }) => name));
  const tools = (
    <>
      {choices.length > 1 && (
        <Select
          aria-label="Step"
          choices={choices}
          value={step?.name ?? ""}
          onChange={(value) => filterBy({ step: value })}
        />
      )}
      <Select
        aria-label="Partition status"
        choices={STATUS_CHOICES}
        value={status}
        onChange={(value) => filterBy({ status: value })}
      />
    </>
  );
  return (
    <Loaded live={live}>
      {({ items, next }) => (
        <Card title={`Partitions of ${step?.name}`} note="Work of this attempt and those before it" tools={tools}>
          {step && <Tally step={step} />}
          {items.length > 0 ? (
            <>
              <Table label="Partitions" columns={COLUMNS} rows={items} keyOf={({ number }) => number} />
              <Pager
                shown={`${counted(items.length, "partition")}${next === null ? "" : " on this page"}`}
                next={next}
              />
            </>
          ) : (
            <Empty icon="search" title="No partition has that status" />
          )}
        </Card>
      )}
    </Loaded>
  );
}

function Tally({ step: { partitions } }: { readonly step: StepRun }): VNode {
  const shares = STATUSES.flatMap((status) => {
    const amount = partitions?.[status] ?? 0;
    const { tone, label } = STATUS_LOOKS[status];
    return amount > 0 ? [{ tone, label, amount }] : [];
  });
  return (
    <div class="card-body partition-tally">
      <ShareBar shares={shares} />
    </div>
  );
}

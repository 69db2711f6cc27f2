import type { VNode } from "preact";
import { useIsReadOnly } from "../api/info.ts";
import type { JobOverview, Run } from "../api/types.ts";
import { href } from "../browser/route.ts";
import { RunBars } from "../charts/run-bars.tsx";
import { JobLink } from "../executions/links.tsx";
import { count } from "../format/numbers.ts";
import { duration } from "../format/times.ts";
import { LinkButton } from "../ui/button.tsx";
import { StatusBadge } from "../ui/status.tsx";
import { Nothing, Table, type Column } from "../ui/table.tsx";
import { Ago } from "../ui/time.tsx";
import { durationTrend, typicalDuration } from "./durations.ts";

const COLUMNS: readonly Column<JobOverview>[] = [
  { title: "Job", phone: "heading", cell: ({ name }) => <JobLink name={name} leadsRow /> },
  {
    title: "Last run",
    phone: "heading",
    cell: ({ recent: [last] }) => <StatusBadge status={last?.state ?? "PENDING"} />,
  },
  { title: "Started", cell: ({ recent: [last] }) => <Ago time={last?.startTime ?? null} /> },
  { title: "Typical", kind: "number", cell: ({ recent }) => <Typical runs={recent} /> },
  { title: "Trend", kind: "number", cell: ({ recent }) => <Trend runs={recent} /> },
  { title: "Recent runs, by duration", kind: "chart", phone: "line", cell: ({ recent }) => <RunBars runs={recent} /> },
];

const LAUNCH: Column<JobOverview> = {
  title: "Launch",
  kind: "tools",
  cell: ({ name, registered }) =>
    registered && (
      <LinkButton icon="play" label={`Launch ${name}`} href={href(["jobs", name])}>
        Launch
      </LinkButton>
    ),
};

export function JobsTable({
  jobs,
  launches,
}: {
  readonly jobs: readonly JobOverview[];
  readonly launches?: boolean;
}): VNode {
  const columns = useIsReadOnly() === false && launches ? [...COLUMNS, LAUNCH] : COLUMNS;
  return <Table label="Jobs and their recent runs" columns={columns} rows={jobs} keyOf={({ name }) => name} />;
}

export function Typical({ runs }: { readonly runs: readonly Run[] }): VNode {
  const typical = typicalDuration(runs);
  return typical === undefined ? (
    <Nothing />
  ) : (
    <span title="The median of the recent completed runs">{duration(typical)}</span>
  );
}

/** A smaller change than this is noise. */
const STEADY = 0.2;

export function Trend({ runs }: { readonly runs: readonly Run[] }): VNode {
  const trend = durationTrend(runs);
  if (trend === undefined) return <Nothing />;
  const title = "The last three completed runs, against those before them";
  if (Math.abs(trend) < STEADY)
    return (
      <span class="faint" title={title}>
        steady
      </span>
    );
  return (
    <span class="toned" data-tone={trend > 0 ? "warn" : "good"} title={title}>
      {count(Math.abs(trend) * 100)}% {trend > 0 ? "longer" : "shorter"}
    </span>
  );
}

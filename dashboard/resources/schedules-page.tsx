import type { VNode } from "preact";
import type { Schedule } from "../api/types.ts";
import { useNow } from "../browser/clock.ts";
import { ExecutionLink, JobLink } from "../executions/links.tsx";
import { Empty } from "../ui/notice.tsx";
import { Badge, StatusIcon } from "../ui/status.tsx";
import { Nothing, type Column } from "../ui/table.tsx";
import { Ago, Moment } from "../ui/time.tsx";
import { ListPage } from "./list-page.tsx";

/** A time that has only just passed is being started, and is not overdue. */
const GRACE = 10_000;

function NextRun({ next }: { readonly next: string }): VNode {
  const isOverdue = Date.parse(next) < useNow() - GRACE;
  return (
    <>
      <Moment time={next} />{" "}
      {isOverdue ? (
        <Badge tone="warn">Overdue</Badge>
      ) : (
        <span class="faint">
          <Ago time={next} />
        </span>
      )}
    </>
  );
}

function LastRun({ schedule: { last, error } }: { readonly schedule: Schedule }): VNode {
  return (
    <>
      {last ? (
        <span class="row">
          {last.state && <StatusIcon status={last.state} />}
          <Moment time={last.time} />
          {last.executionId === null ? <span class="faint">not run</span> : <ExecutionLink id={last.executionId} />}
        </span>
      ) : (
        error === null && <span class="faint">Not yet due</span>
      )}
      {error !== null && (
        <p class="toned" data-tone="bad">
          {error}
        </p>
      )}
    </>
  );
}

const COLUMNS: readonly Column<Schedule>[] = [
  {
    title: "Job",
    phone: "heading",
    cell: ({ job, name, cron }) => (
      <>
        <JobLink name={job} leadsRow /> {name !== cron && <span class="faint">{name}</span>}
      </>
    ),
  },
  { title: "Cron", phone: "heading", cell: ({ cron }) => <code class="chip">{cron}</code> },
  { title: "Time zone", cell: ({ timeZone }) => timeZone },
  { title: "Next run", cell: ({ next }) => (next === null ? <Nothing /> : <NextRun next={next} />) },
  { title: "Last run", kind: "prose", cell: (schedule) => <LastRun schedule={schedule} /> },
];

export function SchedulesPage(): VNode {
  const { timeZone } = new Intl.DateTimeFormat().resolvedOptions();
  return (
    <ListPage
      title="Schedules"
      summary={`The jobs that start by themselves. Times are shown in ${timeZone}.`}
      path="schedules"
      columns={COLUMNS}
      keyOf={({ job, name }) => JSON.stringify([job, name])}
    >
      <Empty icon="calendar" title="No job has a schedule">
        <p>
          Give a job <code>schedules</code>, each with a cron pattern and a time zone, and give its file to{" "}
          <code>batchwright serve</code>.
        </p>
      </Empty>
    </ListPage>
  );
}

import type { VNode } from "preact";
import type { AlertDelivery } from "../api/types.ts";
import { JobLink, RunLink } from "../executions/links.tsx";
import { Empty } from "../ui/notice.tsx";
import { LookBadge, STATUS_LOOKS, type StatusLook } from "../ui/status.tsx";
import type { Column } from "../ui/table.tsx";
import { Ago } from "../ui/time.tsx";
import { ListPage } from "./list-page.tsx";

const LOOKS: Readonly<Record<AlertDelivery["state"], StatusLook>> = {
  WAITING: { ...STATUS_LOOKS.WAITING, tone: "warn" },
  SENT: { ...STATUS_LOOKS.COMPLETED, label: "Sent" },
  ABANDONED: STATUS_LOOKS.ABANDONED,
};

const COLUMNS: readonly Column<AlertDelivery>[] = [
  {
    title: "Job",
    phone: "heading",
    cell: ({ job, executionId }) =>
      executionId === null ? <JobLink name={job} leadsRow /> : <RunLink job={job} id={executionId} />,
  },
  { title: "State", phone: "heading", cell: ({ state }) => <LookBadge look={LOOKS[state]} /> },
  { title: "Happened", cell: ({ time }) => <Ago time={time} /> },
  { title: "Alert", kind: "prose", phone: "line", cell: ({ message }) => message },
  {
    title: "To",
    kind: "prose",
    phone: "line",
    cell: ({ receiver, error }) => (
      <>
        {receiver}
        {error !== null && (
          <p class="toned" data-tone="bad">
            {error}
          </p>
        )}
      </>
    ),
  },
];

export function AlertsPage(): VNode {
  return (
    <ListPage
      title="Alerts"
      summary="The latest alerts, and whether each has reached its receivers."
      path="alerts?limit=200"
      columns={COLUMNS}
      keyOf={({ id, receiver }) => `${id} ${receiver}`}
    >
      <Empty icon="alert" title="No alert has been raised">
        <p>
          Give a job <code>alerts</code>, and give its file to <code>batchwright serve</code> or{" "}
          <code>batchwright alerts</code>.
        </p>
      </Empty>
    </ListPage>
  );
}

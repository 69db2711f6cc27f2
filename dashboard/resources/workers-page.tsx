import type { VNode } from "preact";
import type { Worker } from "../api/types.ts";
import { Code } from "../ui/code.tsx";
import { Empty } from "../ui/notice.tsx";
import { Badge } from "../ui/status.tsx";
import type { Column } from "../ui/table.tsx";
import { Ago } from "../ui/time.tsx";
import { ListPage } from "./list-page.tsx";
import { ProcessName } from "./process-name.tsx";

function WorkerStatus({ worker: { status, busy } }: { readonly worker: Worker }): VNode {
  if (status === "silent")
    return (
      <Badge tone="bad" icon="alert">
        Silent
      </Badge>
    );
  if (status === "draining")
    return (
      <Badge tone="warn" icon="paused">
        Draining
      </Badge>
    );
  return busy > 0 ? (
    <Badge tone="busy" icon="spinner">
      Working
    </Badge>
  ) : (
    <Badge tone="good" icon="done">
      Idle
    </Badge>
  );
}

const COLUMNS: readonly Column<Worker>[] = [
  { title: "Worker", phone: "heading", cell: (worker) => <ProcessName process={worker} /> },
  { title: "Status", phone: "heading", cell: (worker) => <WorkerStatus worker={worker} /> },
  { title: "Pool", cell: ({ pool }) => pool },
  { title: "Slots in use", kind: "number", cell: ({ busy, slots }) => `${busy} of ${slots}` },
  { title: "Started", cell: ({ startTime }) => <Ago time={startTime} /> },
  { title: "Last seen", cell: ({ lastSeen }) => <Ago time={lastSeen} /> },
  { title: "Jobs", kind: "prose", phone: "line", cell: ({ jobs }) => jobs.join(", ") },
  { title: "Queue", phone: "line", cell: ({ queue }) => <code>{queue}</code> },
];

export function WorkersPage(): VNode {
  return (
    <ListPage
      title="Workers"
      summary="The processes that take work from a queue."
      path="workers"
      columns={COLUMNS}
      keyOf={({ id }) => id}
    >
      <Empty icon="server" title="No worker is running">
        <p>
          Only steps that hand their work to remote workers need one. Start it on any machine that has the job’s file.
        </p>
        <Code what="command" text="npx batchwright worker job.ts" />
      </Empty>
    </ListPage>
  );
}

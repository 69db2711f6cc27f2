import type { VNode } from "preact";
import type { Lock } from "../api/types.ts";
import { RunLink } from "../executions/links.tsx";
import { Empty } from "../ui/notice.tsx";
import { Badge } from "../ui/status.tsx";
import { Nothing, type Column } from "../ui/table.tsx";
import { Ago } from "../ui/time.tsx";
import { ListPage } from "./list-page.tsx";
import { ProcessName } from "./process-name.tsx";

function LockState({ lock: { state, owner } }: { readonly lock: Lock }): VNode {
  if (owner.state !== "alive")
    return (
      <Badge tone="bad" icon="alert">
        Owner is {owner.state}
      </Badge>
    );
  return state === "held" ? (
    <Badge tone="busy" icon="lock">
      Held
    </Badge>
  ) : (
    <Badge tone="warn" icon="waiting">
      Waiting
    </Badge>
  );
}

const COLUMNS: readonly Column<Lock>[] = [
  {
    title: "Resource",
    phone: "heading",
    cell: ({ resource }) => (
      <span class="name" title={resource}>
        {resource}
      </span>
    ),
  },
  { title: "State", phone: "heading", cell: (lock) => <LockState lock={lock} /> },
  { title: "Execution", phone: "line", cell: ({ job, executionId }) => <RunLink job={job} id={executionId} /> },
  { title: "Step", cell: ({ step }) => step ?? <Nothing /> },
  { title: "Mode", cell: ({ mode }) => mode },
  { title: "Since", cell: ({ since }) => <Ago time={since} /> },
  { title: "Process", phone: "line", cell: ({ owner }) => <ProcessName process={owner} /> },
];

export function LocksPage(): VNode {
  return (
    <ListPage
      title="Locks"
      summary="What running jobs hold and wait for. A dead or silent owner loses its lock to the next job that asks."
      path="locks"
      columns={COLUMNS}
      keyOf={({ resource, executionId, step }) => JSON.stringify([resource, executionId, step])}
    >
      <Empty icon="lock" title="No lock is held">
        <p>
          A job or step that names resources in <code>locks</code> appears here while it holds them or waits for them.
        </p>
      </Empty>
    </ListPage>
  );
}

import type { VNode } from "preact";
import type { ExecutionSummary, Page } from "../api/types.ts";
import { useLive } from "../api/use-live.ts";
import { address, route } from "../browser/route.ts";
import { useStore } from "../browser/store.ts";
import { paceOfList } from "../executions/executions-table.tsx";
import { DURATION, NUMBER, OUTCOME, STARTED } from "../executions/run-columns.tsx";
import { counted } from "../format/numbers.ts";
import { Card } from "../ui/card.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Pager } from "../ui/pager.tsx";
import { Table, type Column } from "../ui/table.tsx";
import type { TabProps } from "./tab.ts";

const COLUMNS: readonly Column<ExecutionSummary>[] = [
  NUMBER,
  OUTCOME,
  {
    title: "Message",
    kind: "fill",
    phone: "line",
    cell: ({ exitMessage }) => exitMessage && <span title={exitMessage}>{exitMessage}</span>,
  },
  STARTED,
  DURATION,
];

export function AttemptsTab({ execution: { id, instanceId } }: TabProps): VNode {
  const cursor = useStore(route).query.get("cursor");
  const live = useLive<Page<ExecutionSummary>>(address(["executions"], { instance: instanceId, cursor }), paceOfList);
  return (
    <Loaded live={live}>
      {({ items, next }) => (
        <Card title={`Attempts at instance ${instanceId}`} note="Each resumes where the one before it ended">
          <Table
            label="Attempts"
            columns={COLUMNS}
            rows={items}
            keyOf={(each) => each.id}
            isCurrent={(each) => each.id === id}
          />
          <Pager shown={counted(items.length, "attempt")} next={next} />
        </Card>
      )}
    </Loaded>
  );
}

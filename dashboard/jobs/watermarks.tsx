import type { VNode } from "preact";
import type { Items, Watermark } from "../api/types.ts";
import { useLive } from "../api/use-live.ts";
import { address } from "../browser/route.ts";
import { ExecutionLink } from "../executions/links.tsx";
import { Card } from "../ui/card.tsx";
import { Nothing, Table, type Column } from "../ui/table.tsx";
import { Ago } from "../ui/time.tsx";

const COLUMNS: readonly Column<Watermark>[] = [
  { title: "Name", phone: "heading", cell: ({ name }) => <span class="name">{name}</span> },
  { title: "Column", cell: ({ table, column }) => `${table}.${column}` },
  { title: "Read up to", phone: "line", cell: ({ value }) => value ?? <Nothing /> },
  {
    title: "Execution",
    cell: ({ executionId }) => (executionId === null ? <Nothing /> : <ExecutionLink id={executionId} />),
  },
  { title: "Chosen", cell: ({ time }) => <Ago time={time} /> },
  { title: "Held back by", kind: "prose", phone: "line", cell: ({ heldBy }) => heldBy ?? <Nothing /> },
];

/** How far a job has read its tables. It shows nothing for a job without a watermark. */
export function Watermarks({ job }: { readonly job: string }): VNode | null {
  const { data } = useLive<Items<Watermark>>(address(["watermarks"], { job }));
  if (!data?.items.length) return null;
  return (
    <Card title="Watermarks">
      <Table
        label="Watermarks"
        columns={COLUMNS}
        rows={data.items}
        keyOf={({ name, table, column }) => JSON.stringify([name, table, column])}
      />
    </Card>
  );
}

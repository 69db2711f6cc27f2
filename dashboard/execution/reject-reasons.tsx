import type { VNode } from "preact";
import type { RejectReason, RejectReasons } from "../api/types.ts";
import { withQuery } from "../browser/route.ts";
import { count } from "../format/numbers.ts";
import { LinkButton } from "../ui/button.tsx";
import { Card } from "../ui/card.tsx";
import { Table, type Column } from "../ui/table.tsx";

const COLUMNS: readonly Column<RejectReason>[] = [
  {
    title: "Reason",
    kind: "prose",
    phone: "heading",
    cell: ({ key, reason }) => (
      <a class="row-link reject" href={withQuery({ reason: key, cursor: null })}>
        {reason ?? "Rejected by an earlier release, which did not group them"}
      </a>
    ),
  },
  { title: "Records", kind: "number", cell: (row) => count(row.count) },
];

/** How many records were rejected for each reason. Choosing one narrows the list below. */
export function Reasons({ of, chosen }: { readonly of: RejectReasons; readonly chosen: string }): VNode {
  const note = of.hasMore ? `The ${of.items.length} commonest` : "The commonest first";
  const all = chosen !== "" && <LinkButton href={withQuery({ reason: null, cursor: null })}>All reasons</LinkButton>;
  return (
    <Card title="Reasons" note={note} tools={all}>
      <Table
        label="Rejects by reason"
        columns={COLUMNS}
        rows={of.items}
        keyOf={({ key }) => key}
        isCurrent={({ key }) => key === chosen}
      />
    </Card>
  );
}

import type { VNode } from "preact";
import type { Items } from "../api/types.ts";
import { useLive } from "../api/use-live.ts";
import { Card } from "../ui/card.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Page } from "../ui/page.tsx";
import { Table, type Column } from "../ui/table.tsx";

interface ListPageProps<Row> {
  readonly title: string;
  readonly summary: string;
  readonly path: string;
  readonly columns: readonly Column<Row>[];
  readonly keyOf: (row: Row) => string;
  /** What to show when there are no rows. */
  readonly children: VNode;
}

/** A page that is one live table. */
export function ListPage<Row>({ title, summary, path, columns, keyOf, children }: ListPageProps<Row>): VNode {
  const live = useLive<Items<Row>>(path);
  return (
    <Page title={title} summary={summary}>
      <Loaded live={live}>
        {({ items }) => (
          <Card>
            {items.length > 0 ? <Table label={title} columns={columns} rows={items} keyOf={keyOf} /> : children}
          </Card>
        )}
      </Loaded>
    </Page>
  );
}

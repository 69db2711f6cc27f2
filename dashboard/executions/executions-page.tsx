import type { VNode } from "preact";
import { useLive } from "../api/use-live.ts";
import { route } from "../browser/route.ts";
import { useStore } from "../browser/store.ts";
import { counted } from "../format/numbers.ts";
import { Card } from "../ui/card.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Empty } from "../ui/notice.tsx";
import { Page } from "../ui/page.tsx";
import { Pager } from "../ui/pager.tsx";
import { ExecutionsTable, paceOfList } from "./executions-table.tsx";
import { Filters } from "./filters.tsx";
import { NothingHasRun } from "./nothing-has-run.tsx";
import { searchPath } from "./search.ts";

export function ExecutionsPage(): VNode {
  const { query } = useStore(route);
  const live = useLive(searchPath(query), paceOfList);
  return (
    <Page title="Executions" summary="Every attempt at every job, newest first.">
      <Filters query={query} />
      <Loaded live={live}>
        {({ items, next }) => (
          <Card>
            {items.length > 0 ? (
              <>
                <ExecutionsTable executions={items} />
                <Pager
                  shown={`${counted(items.length, "execution")}${next === null ? "" : " on this page"}`}
                  next={next}
                />
              </>
            ) : query.size > 0 ? (
              <Empty icon="search" title="No execution matches">
                <p>Widen the dates or remove a filter. A parameter must match its whole value.</p>
              </Empty>
            ) : (
              <NothingHasRun />
            )}
          </Card>
        )}
      </Loaded>
    </Page>
  );
}

import type { VNode } from "preact";
import type { Arrival, Arrivals, Inbox } from "../api/types.ts";
import { useLive } from "../api/use-live.ts";
import { address, filterBy, route } from "../browser/route.ts";
import { useStore } from "../browser/store.ts";
import { ExecutionLink, JobLink } from "../executions/links.tsx";
import { count, counted } from "../format/numbers.ts";
import { Card } from "../ui/card.tsx";
import { Segments } from "../ui/controls.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Empty } from "../ui/notice.tsx";
import { Page } from "../ui/page.tsx";
import { Pager } from "../ui/pager.tsx";
import { LookBadge, STATUS_LOOKS, type StatusLook } from "../ui/status.tsx";
import { Nothing, Table, type Column } from "../ui/table.tsx";
import { Ago } from "../ui/time.tsx";

const LOOKS: Readonly<Record<Arrival["state"], StatusLook>> = {
  ...STATUS_LOOKS,
  RUNNING: STATUS_LOOKS.STARTED,
  LOADED: { ...STATUS_LOOKS.COMPLETED, label: "Loaded" },
  DUPLICATE: { label: "Duplicate", tone: "warn", icon: "copy" },
};

const INBOX_COLUMNS: readonly Column<Inbox>[] = [
  { title: "Job", phone: "heading", cell: ({ job }) => <JobLink name={job} leadsRow /> },
  { title: "Files", kind: "prose", cell: ({ files }) => <code>{files}</code> },
  {
    title: "Last polled",
    kind: "prose",
    cell: ({ polled, error }) => (
      <>
        <Ago time={polled} />
        {error !== null && (
          <p class="toned" data-tone="bad">
            {error}
          </p>
        )}
      </>
    ),
  },
];

const FILE_COLUMNS: readonly Column<Arrival>[] = [
  {
    title: "File",
    phone: "heading",
    cell: ({ file }) => (
      <span class="name" title={file}>
        {file.split(/[\\/]/).at(-1)}
      </span>
    ),
  },
  { title: "State", phone: "heading", cell: ({ state }) => <LookBadge look={LOOKS[state]} /> },
  { title: "Job", cell: ({ job }) => <JobLink name={job} /> },
  { title: "Arrived", cell: ({ seen }) => <Ago time={seen} /> },
  { title: "Bytes", kind: "number", cell: ({ size }) => count(size) },
  {
    title: "Execution",
    cell: ({ executionId }) => (executionId === null ? <Nothing /> : <ExecutionLink id={executionId} />),
  },
  { title: "Reason", kind: "prose", phone: "line", cell: ({ reason }) => reason ?? <Nothing /> },
];

const VIEWS = [
  { value: "", label: "All" },
  { value: "true", label: "Unfinished" },
];

function Files({ items, next, unfinished }: Arrivals & { readonly unfinished: string }): VNode {
  const views = (
    <Segments
      aria-label="Show"
      choices={VIEWS}
      value={unfinished}
      onChange={(value) => filterBy({ unfinished: value })}
    />
  );
  return (
    <Card title="Files" note="newest first" tools={views}>
      {items.length > 0 ? (
        <>
          <Table label="Files that have arrived" columns={FILE_COLUMNS} rows={items} keyOf={({ id }) => id} />
          <Pager shown={`${counted(items.length, "file")}${next === null ? "" : " on this page"}`} next={next} />
        </>
      ) : (
        <Empty icon="file" title={unfinished ? "No file waits" : "No file has arrived"} />
      )}
    </Card>
  );
}

export function InboxesPage(): VNode {
  const { query } = useStore(route);
  const unfinished = query.get("unfinished") ?? "";
  const live = useLive<Arrivals>(address(["arrivals"], { unfinished, cursor: query.get("cursor") }));
  return (
    <Page title="Inboxes" summary="The files that have arrived, what became of each, and why one waits.">
      <Loaded live={live}>
        {(arrivals) =>
          arrivals.inboxes.length + arrivals.items.length > 0 || query.size > 0 ? (
            <>
              {arrivals.inboxes.length > 0 && (
                <Card>
                  <Table label="Inboxes" columns={INBOX_COLUMNS} rows={arrivals.inboxes} keyOf={({ job }) => job} />
                </Card>
              )}
              <Files {...arrivals} unfinished={unfinished} />
            </>
          ) : (
            <Card>
              <Empty icon="download" title="No inbox has been polled">
                <p>
                  Give a job an <code>inbox</code>, and give its file to <code>batchwright serve</code> or{" "}
                  <code>batchwright poll</code>.
                </p>
              </Empty>
            </Card>
          )
        }
      </Loaded>
    </Page>
  );
}

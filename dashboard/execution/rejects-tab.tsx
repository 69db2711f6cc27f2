import type { VNode } from "preact";
import { download } from "../api/client.ts";
import type { Page, Reject } from "../api/types.ts";
import { useLive } from "../api/use-live.ts";
import { useTask } from "../api/use-task.ts";
import { address, filterBy, route } from "../browser/route.ts";
import { useStore } from "../browser/store.ts";
import { count, counted } from "../format/numbers.ts";
import { Button } from "../ui/button.tsx";
import { Card } from "../ui/card.tsx";
import { Select } from "../ui/controls.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Empty } from "../ui/notice.tsx";
import { Pager } from "../ui/pager.tsx";
import { Table, type Column } from "../ui/table.tsx";
import { showError } from "../ui/toast.tsx";
import { PHASE_WORDS } from "./failure.tsx";
import { stepChoices, type TabProps } from "./tab.ts";

const COLUMNS: readonly Column<Reject>[] = [
  {
    title: "Where",
    phone: "line",
    cell: ({ source, line, step, phase }) => (
      <div class="reject-place">
        <p>
          {line !== null && <strong class="figure">Line {line}</strong>} {source}
        </p>
        <p class="faint">
          In step {step}, while {PHASE_WORDS[phase]}
        </p>
      </div>
    ),
  },
  {
    title: "Why, and the record",
    kind: "fill",
    phone: "line",
    cell: ({ error, raw, item }) => (
      <div class="reject">
        <p class="toned" data-tone="bad">
          {error}
        </p>
        {(raw ?? item) !== null && <pre>{raw ?? item}</pre>}
      </div>
    ),
  },
];

export function RejectsTab({ execution: { id, rejects, steps, earlierSteps } }: TabProps): VNode {
  const { query } = useStore(route);
  const step = query.get("step") ?? "";
  const live = useLive<Page<Reject>>(address(["executions", id, "rejects"], { step, cursor: query.get("cursor") }));
  const [isSaving, save] = useTask(
    () => download(address(["executions", id, "rejects.csv"], { step }), `rejects-${id}.csv`),
    showError,
  );
  const choices = stepChoices(["", ...[...earlierSteps, ...steps].map(({ name }) => name), step]);
  const tools = rejects > 0 && (
    <>
      {choices.length > 2 && (
        <Select aria-label="Step" choices={choices} value={step} onChange={(value) => filterBy({ step: value })} />
      )}
      <Button icon="download" busy={isSaving} onClick={save}>
        Download CSV
      </Button>
    </>
  );
  return (
    <Loaded live={live}>
      {({ items, next }) => (
        <Card title="Rejects" note="Records skipped in any attempt" tools={tools}>
          {items.length > 0 ? (
            <div class="rejects">
              <Table label="Rejected records" columns={COLUMNS} rows={items} keyOf={(reject) => reject.id} />
              <Pager
                shown={
                  items.length < rejects
                    ? `${count(items.length)} of ${counted(rejects, "reject")}`
                    : counted(items.length, "reject")
                }
                next={next}
              />
            </div>
          ) : (
            <Empty icon="done" title={step === "" ? "No record was rejected" : "This step rejected no record"}>
              <p>
                A step with a <code>skip</code> limit keeps each bad record here, with its line and the reason.
              </p>
            </Empty>
          )}
        </Card>
      )}
    </Loaded>
  );
}

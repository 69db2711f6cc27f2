import type { VNode } from "preact";
import { download } from "../api/client.ts";
import type { Reject, RejectPage, RejectReasons } from "../api/types.ts";
import { PACE, useLive } from "../api/use-live.ts";
import { useTask } from "../api/use-task.ts";
import { address, filterBy, href, route } from "../browser/route.ts";
import { useStore } from "../browser/store.ts";
import { count, counted } from "../format/numbers.ts";
import { Button } from "../ui/button.tsx";
import { Card } from "../ui/card.tsx";
import { Select } from "../ui/controls.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Empty, Notice } from "../ui/notice.tsx";
import { Pager } from "../ui/pager.tsx";
import { isActive } from "../ui/status.tsx";
import { Table, type Column } from "../ui/table.tsx";
import { showError } from "../ui/toast.tsx";
import { PHASE_WORDS } from "./failure.tsx";
import { Reasons } from "./reject-reasons.tsx";
import { ReplayButton, ReplayOutcome } from "./replay.tsx";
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
    cell: ({ error, raw, item, replay }) => (
      <div class="reject">
        <p class="toned" data-tone={replay?.state === "resolved" ? "neutral" : "bad"}>
          {error}
        </p>
        {(raw ?? item) !== null && <pre>{raw ?? item}</pre>}
        {replay && <ReplayOutcome replay={replay} />}
      </div>
    ),
  },
];

function replayColumn(executionId: number): Column<Reject> {
  const isOpen = ({ replay }: Reject): boolean => replay?.state !== "resolved";
  return {
    title: "Replay",
    kind: "tools",
    cell: (reject) => isOpen(reject) && <ReplayButton {...{ executionId, reject }} />,
  };
}

const SHOWN_REASONS = 10;

export function RejectsTab({ execution: { id, state, rejects, steps, earlierSteps } }: TabProps): VNode {
  const { query } = useStore(route);
  const [step, reason] = [query.get("step") ?? "", query.get("reason") ?? ""];
  // Each answer counts all the rejects, of which there may be millions.
  const pace = isActive(state) ? PACE.steady : 4 * PACE.slow;
  const page = address(["executions", id, "rejects"], { step, reason, cursor: query.get("cursor") });
  const live = useLive<RejectPage>(page, ({ items }) =>
    items.some(({ replay }) => replay?.state === "waiting") ? PACE.quick : pace,
  );
  const reasons = useLive<RejectReasons>(
    address(["executions", id, "reject-reasons"], { step, limit: SHOWN_REASONS }),
    pace,
  ).data;
  const [isSaving, save] = useTask(
    () => download(address(["executions", id, "rejects.csv"], { step, reason }), `rejects-${id}.csv`),
    showError,
  );
  const choices = stepChoices(["", ...[...earlierSteps, ...steps].map(({ name }) => name), step]);
  const tools = rejects > 0 && (
    <>
      {choices.length > 2 && (
        <Select
          aria-label="Step"
          choices={choices}
          value={step}
          onChange={(value) => filterBy({ step: value, reason: null })}
        />
      )}
      {live.data?.mayReplay && <ReplayButton executionId={id} step={step} />}
      <Button icon="download" busy={isSaving} onClick={save}>
        Download CSV
      </Button>
    </>
  );
  return (
    <>
      {live.data?.originalId && (
        <Notice tone="neutral">
          This is a replay.{" "}
          <a href={href(["executions", live.data.originalId], { tab: "rejects" })}>
            Correct these records where they were first rejected
          </a>
        </Notice>
      )}
      {reasons && reasons.items.length > 0 && <Reasons of={reasons} chosen={reason} />}
      <Loaded live={live}>
        {({ items, next, previous, offset, total, mayReplay }) => (
          <Card title="Rejects" note="Records skipped in any attempt" tools={tools}>
            {items.length > 0 ? (
              <div class="rejects">
                <Table
                  label="Rejected records"
                  columns={mayReplay ? [...COLUMNS, replayColumn(id)] : COLUMNS}
                  rows={items}
                  keyOf={(reject) => reject.id}
                />
                <Pager
                  shown={
                    items.length < total
                      ? `${count(offset + 1)}–${count(offset + items.length)} of ${counted(total, "reject")}`
                      : counted(total, "reject")
                  }
                  next={next}
                  previous={previous}
                />
              </div>
            ) : (
              <Empty
                icon="done"
                title={
                  rejects === 0
                    ? "No record was rejected"
                    : step && !reason
                      ? "This step rejected no record"
                      : "No reject matches"
                }
              >
                <p>
                  A step with a <code>skip</code> limit keeps each bad record here, with its line and the reason.
                </p>
              </Empty>
            )}
          </Card>
        )}
      </Loaded>
    </>
  );
}

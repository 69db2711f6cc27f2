import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { ExecutionDetail, ExecutionSummary, Overview, Schedule } from "../api/types.ts";
import { PACE, useLive } from "../api/use-live.ts";
import { href } from "../browser/route.ts";
import { Explanation, FailureOrigin, MoreErrors, RestartHint, UnfinishedNested } from "../execution/explanation.tsx";
import { FailureView } from "../execution/failure.tsx";
import { JobLink } from "../executions/links.tsx";
import { Button } from "../ui/button.tsx";
import { Card } from "../ui/card.tsx";
import { FAILED_STATES } from "../executions/search.ts";
import { StatusIcon } from "../ui/status.tsx";
import { Ago } from "../ui/time.tsx";
import { Entry } from "./entry.tsx";

/** So many are shown at first, which leaves the running jobs in sight. */
const FIRST = 3;
const MORE = 10;

/** How many need attention, as far as is known. */
export function attentionCount({ failures, hasMoreFailures, stuckSchedules }: Overview): string {
  return `${failures.length + stuckSchedules.length}${hasMoreFailures ? "+" : ""}`;
}

export function Attention({ overview }: { readonly overview: Overview }): VNode {
  const [limit, setLimit] = useState(FIRST);
  // What went wrong comes before what someone stopped.
  const sorted = overview.failures.toSorted((a, b) => Number(a.state === "STOPPED") - Number(b.state === "STOPPED"));
  const rest = sorted.slice(limit);
  return (
    <Card
      title="Needs attention"
      note={
        <span class="tally" data-tone="bad">
          {attentionCount(overview)}
        </span>
      }
    >
      <ul class="divided">
        {overview.stuckSchedules.map((schedule) => (
          <StuckSchedule key={JSON.stringify([schedule.job, schedule.name])} schedule={schedule} />
        ))}
        {sorted.slice(0, limit).map((execution) => (
          <Entry
            key={execution.id}
            execution={execution}
            when={<Ago time={execution.endTime ?? execution.owner?.lastSeen ?? execution.startTime} />}
          >
            <Reason execution={execution} />
            <RestartHint execution={execution} />
          </Entry>
        ))}
      </ul>
      {rest.length === 0 && overview.hasMoreFailures && (
        <p class="card-footer">
          <a href={href(["executions"], { status: FAILED_STATES })}>There are more. Search the failures</a>
        </p>
      )}
      {rest.length > 0 && (
        <div class="card-footer attention-rest">
          <span class="faint truncate">
            {rest.length}
            {overview.hasMoreFailures && "+"} more: {[...new Set(rest.map(({ job }) => job))].join(", ")}
          </span>
          <Button icon="down" onClick={() => setLimit(limit + MORE)}>
            Show more
          </Button>
        </div>
      )}
    </Card>
  );
}

function StuckSchedule({ schedule: { job, name, error } }: { readonly schedule: Schedule }): VNode {
  return (
    <li class="entry" data-tone="bad">
      <StatusIcon status="FAILED" />
      <div class="row entry-heading">
        <h3>
          <JobLink name={job} />
        </h3>
        <span class="faint">does not start on its schedule</span>
        <code class="chip">{name}</code>
      </div>
      <p class="entry-body">{error}</p>
    </li>
  );
}

function Reason({ execution }: { readonly execution: ExecutionSummary }): VNode {
  const { data } = useLive<ExecutionDetail>(`executions/${execution.id}`, 20 * PACE.slow);
  if (data && data.mainFailures.length > 0) {
    return (
      <>
        {data.mainFailures.map((failure) => (
          <FailureView failure={failure} brief>
            <FailureOrigin failure={failure} of={data} />
          </FailureView>
        ))}
        <MoreErrors execution={data} />
      </>
    );
  }
  return (
    <p>
      <Explanation execution={execution} />
      {data && <UnfinishedNested execution={data} />}
    </p>
  );
}

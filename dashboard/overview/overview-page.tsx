import type { VNode } from "preact";
import type { Overview } from "../api/types.ts";
import { PACE, useLive } from "../api/use-live.ts";
import { NothingHasRun } from "../executions/nothing-has-run.tsx";
import { count, counted } from "../format/numbers.ts";
import { JobsTable } from "../jobs/jobs-table.tsx";
import { Card } from "../ui/card.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Notice } from "../ui/notice.tsx";
import { Page } from "../ui/page.tsx";
import { Attention, attentionCount } from "./attention.tsx";
import { Running } from "./running.tsx";
import "./overview.css";

export function OverviewPage(): VNode {
  const live = useLive<Overview>("overview", ({ running }) => (running.length > 0 ? PACE.quick : PACE.steady));
  return (
    <Page title="Overview" summary={<span role="status">{live.data ? summarize(live.data) : "\u00A0"}</span>}>
      <Loaded live={live}>
        {({ failures, running, jobs }) => (
          <>
            {failures.length > 0 && <Attention executions={failures} />}
            {failures.length === 0 && jobs.some(({ recent }) => recent.length > 0) && (
              <Notice tone="good" icon="done">
                <strong>Nothing needs attention.</strong> No execution is waiting to be restarted.
              </Notice>
            )}
            {running.length > 0 && <Running executions={running} />}
            <Card title="Jobs">{jobs.length > 0 ? <JobsTable jobs={jobs} /> : <NothingHasRun />}</Card>
          </>
        )}
      </Loaded>
    </Page>
  );
}

function summarize({ failures, running, jobs }: Overview): string {
  const attention = `${attentionCount(failures)} ${failures.length === 1 ? "needs" : "need"} attention`;
  return `${attention} · ${count(running.length)} running · ${counted(jobs.length, "job")}`;
}
